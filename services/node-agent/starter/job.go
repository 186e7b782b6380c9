package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
	"github.com/ballast-sched/ballast/services/node-agent/internal/jobenv"
	"github.com/ballast-sched/ballast/services/node-agent/internal/spawn"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// job is this node's part of one attempt. One goroutine, run, takes it from order to result.
type job struct {
	jobenv.Step
	node     *node
	settings *wire.Settings
	source   []byte
	accepted time.Time

	// ctx ends when the job is told to stop, which gives up whatever is being started.
	ctx    context.Context
	cancel context.CancelFunc
	// mail says that inbox or killed has changed.
	mail   chan struct{}
	mu     monitor
	inbox  []*pb.Order
	killed bool
	door   door

	// rollCall is set while the job waits for its other nodes. The node's lock guards it.
	rollCall *wire.RollCall

	// The rest belongs to run.
	limits contain.Limits
	files  []*sharedFile
	box    contain.Box
	script *spawn.Process
	// hooked is set once the prolog has had its turn, so that the epilog gets one.
	hooked    bool
	clock     clock
	wallLimit time.Duration
	alarms    alarms
	// stop is why the job is being ended, if it did not end by itself.
	stop *pb.Stop
}

func newJob(n *node, settings *wire.Settings, id wire.ID, start *pb.Start, blobs map[string][]byte) *job {
	j := &job{node: n, settings: settings, source: blobs[string(start.GetScriptHash())], accepted: time.Now(), mail: make(chan struct{}, 1)}
	j.Step = jobenv.Step{
		ID: id, Start: start, Tag: n.tag(id), Socket: settings.GetSocket(), Commands: settings.GetCommands(),
		NodeIndex: slices.IndexFunc(start.GetShares(), func(share *pb.Share) bool { return share.GetNode() == settings.GetNode() }),
		Inherited: blobs[string(start.GetEnvironmentHash())],
		Requested: blobs[string(start.GetStep().GetLaunch().GetEnvironmentHash())],
	}
	j.wallLimit = seconds(start.GetStep().GetRequest().GetWallLimitS())
	j.ctx, j.cancel = context.WithCancel(context.Background())
	return j
}

// seconds keeps a user's number from overflowing.
func seconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(max(n, 0), century)) * time.Second
}

// post hands over an order without waiting.
func (j *job) post(order *pb.Order) {
	j.mu.Lock()
	j.inbox = append(j.inbox, order)
	j.mu.Unlock()
	if order.GetStop() != nil {
		j.cancel()
	}
	nudge(j.mail)
}

// kill ends the job with no grace.
func (j *job) kill() {
	j.mu.Lock()
	j.killed = true
	j.mu.Unlock()
	j.post(&pb.Order{Action: &pb.Order_Stop{Stop: &pb.Stop{Outcome: pb.Outcome_OUTCOME_LOST, Message: "the cluster had written it off"}}})
}

// nodeFault is a failure that is not the job's doing. It drains the node.
type nodeFault struct{ error }

func (f nodeFault) Unwrap() error { return f.error }

func (j *job) run(accepted *batch) {
	err := j.launch(accepted)
	if err == nil {
		j.supervise()
	} else if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		j.readMail()
		if j.released() == nil {
			j.end(pb.Outcome_OUTCOME_TIMEOUT, "it could not be started within its wall limit: a file system that it needs may be hung")
		}
		err = nil
	}
	j.shut()
	var usage contain.Usage
	if j.box != nil {
		j.empty()
		usage = j.box.Usage()
	}
	result := j.result(err, usage)
	fault := j.clearUp(result)
	if result.GetOutcome() == pb.Outcome_OUTCOME_NODE_FAILED && err != nil {
		fault = errors.Join(err, fault)
	}
	j.node.linger(j)
	<-accepted.written // its end must follow it in the journal
	j.node.finish(j, result, fault)
}

func (j *job) result(launchErr error, usage contain.Usage) *pb.Result {
	result := &pb.Result{Usage: usageProto(usage), ExitCode: j.released()}
	if j.script != nil {
		code, signal := j.script.ExitCode()
		result.ExitCode, result.Signal = &code, uint32(signal)
	}
	_, nodeFailed := errors.AsType[nodeFault](launchErr)
	switch {
	case usage.OutOfMemory:
		result.Outcome = pb.Outcome_OUTCOME_OUT_OF_MEMORY
		result.Message = fmt.Sprintf("out of memory on %s: the limit is %d MB and the peak was %d MB; ask for more",
			j.settings.GetNode(), j.limits.MemoryBytes>>20, (usage.PeakBytes+1<<19)>>20)
	case nodeFailed || errors.Is(launchErr, spawn.ErrNode):
		result.Outcome, result.Message = pb.Outcome_OUTCOME_NODE_FAILED, fmt.Sprintf("%s: %v", j.settings.GetNode(), launchErr)
	case launchErr != nil:
		result.Outcome, result.Message = pb.Outcome_OUTCOME_FAILED, launchErr.Error()
	case j.stop != nil:
		result.Outcome, result.Message = j.stop.GetOutcome(), j.stop.GetMessage()
	case result.GetSignal() != 0:
		result.Outcome, result.Message = pb.Outcome_OUTCOME_FAILED, fmt.Sprintf("ended by signal %d (%v)", result.GetSignal(), j.script.Status.Signal())
	case result.GetExitCode() != 0:
		result.Outcome = pb.Outcome_OUTCOME_FAILED
	default:
		result.Outcome = pb.Outcome_OUTCOME_COMPLETED
	}
	return result
}

func usageProto(usage contain.Usage) *pb.Usage {
	return &pb.Usage{UserCpuUs: usage.User.Microseconds(), SystemCpuUs: usage.System.Microseconds(), PeakMemoryKb: usage.PeakBytes >> 10}
}

// clearUp gives back all that the job was given. An error means that the node is not fit for another.
func (j *job) clearUp(result *pb.Result) error {
	var errs error
	if j.box != nil {
		errs = j.box.Release()
	}
	if j.hooked && j.settings.GetEpilog() != "" {
		errs = errors.Join(errs, j.hook(context.Background(), "epilog", j.settings.GetEpilog(), resultVariables(result)...))
	}
	if j.TmpDir != "" {
		errs = errors.Join(errs, removeTree(j.TmpDir))
	}
	for _, file := range j.files {
		j.node.scratch.giveBack(file)
	}
	if !j.clock.paused {
		j.node.cpus.add(j.limits.CPUs, -1)
	}
	j.node.gpus.add(j.GPUs, -1)
	if errs != nil {
		return fmt.Errorf("cannot clean up after job %d: %w", j.ID.Job, errs)
	}
	return nil
}
