package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// allocation is a running job, as the command called program sees it.
type allocation struct {
	program string
	client  *client.Client
	attempt *pb.Attempt
	// first is the node that places tasks.
	first string
	// names fills in the names of files.
	names pattern.Values
	array bool
	// inside says that this process is one of the job's own.
	inside bool
	// variables describe a job that this process asked for. Any other has none.
	variables []string
	silent    sync.Once
}

func newAllocation(program string) *allocation {
	const connections = 256
	a := &allocation{program: program, client: client.Default()}
	a.client.KeepConnections(connections)
	return a
}

// current returns the job that id names or, with no id, the one that this process is in. It is nil if there is neither.
func current(ctx context.Context, program, id string) (*allocation, error) {
	a, own := newAllocation(program), os.Getenv("BALLAST_JOB_ID")
	if id = cmp.Or(id, os.Getenv("SLURM_JOB_ID"), own); id == "" {
		return nil, nil
	}
	ref, err := cli.JobRef(id)
	if err != nil {
		return nil, err
	}
	if a.first = os.Getenv("BALLAST_FIRST_NODE"); (id == own || id == own+"_"+os.Getenv("BALLAST_ARRAY_INDEX")) && a.first != "" {
		number := func(name string) uint32 {
			n, _ := strconv.ParseUint(os.Getenv(name), 10, 32) // the node refuses an attempt that it does not have
			return uint32(n)
		}
		a.attempt = &pb.Attempt{Job: ref.GetJob(), Step: number("BALLAST_STEP"), Attempt: number("BALLAST_RESTART_COUNT") + 1}
		a.inside, a.array = os.Getenv("BALLAST_NODE") != "", os.Getenv("BALLAST_ARRAY_INDEX") != ""
		a.names = pattern.Values{
			Job: ref.GetJob(), ArrayIndex: number("BALLAST_ARRAY_INDEX"), User: os.Getenv("BALLAST_USER"), JobName: pattern.Quote(os.Getenv("SLURM_JOB_NAME")),
		}
		return a, nil
	}
	step, err := runningStep(ctx, a.client, ref)
	if err == nil {
		a.adopt(step)
	}
	return a, err
}

func runningSteps(ctx context.Context, c *client.Client, ref *pb.JobRef) (steps []client.Step, err error) {
	active := []pb.StepState{pb.StepState_STEP_STATE_RUNNING, pb.StepState_STEP_STATE_SUSPENDED, pb.StepState_STEP_STATE_STOPPING}
	for step, err := range c.Steps(ctx, &pb.JobsRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{ref}, States: active}}) {
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	if len(steps) == 0 {
		return nil, pb.NotFound.Errorf("job %d is not running: `ballast jobs --all %[1]d` shows its state", ref.GetJob())
	}
	return steps, nil
}

func runningStep(ctx context.Context, c *client.Client, ref *pb.JobRef) (client.Step, error) {
	steps, err := runningSteps(ctx, c, ref)
	if err != nil {
		return client.Step{}, err
	}
	if len(steps) > 1 {
		return client.Step{}, fmt.Errorf("job %d has %d steps running: name one, as in %[1]d.%[3]d", ref.GetJob(), len(steps), steps[0].GetStep())
	}
	return steps[0], nil
}

func attemptOf(step client.Step) *pb.Attempt {
	return &pb.Attempt{Job: step.Job.GetId(), Step: step.GetStep(), Attempt: step.GetAttempt()}
}

func (a *allocation) adopt(step client.Step) {
	a.attempt, a.first, a.array = attemptOf(step), step.GetShares()[0].GetNode(), step.Job.GetArray() != nil
	a.names = pattern.Values{Job: step.Job.GetId(), ArrayIndex: step.GetArrayIndex(), User: step.Job.GetUser(), JobName: pattern.Quote(step.Job.GetName())}
}

func (a *allocation) ref() *pb.JobRef {
	return &pb.JobRef{Job: a.attempt.GetJob(), Step: new(a.attempt.GetStep())}
}

// patience says how to wait for an allocation.
type patience struct {
	// limit is zero for as long as it takes.
	limit time.Duration
	quiet bool
}

// allocate queues an interactive job and waits until all its nodes are ready. It is cancelled if this process ends without releasing it.
func allocate(ctx context.Context, program string, job *jobfile.Job, wait patience) (*allocation, error) {
	launch := job.Spec.GetSteps()[0].GetLaunch()
	launch.Interactive, launch.InheritEnvironment, launch.Environment = true, false, nil
	if err := cli.Fill(job); err != nil {
		return nil, err
	}
	cli.Warn(program, job)
	a := newAllocation(program)
	waiting, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	queued, err := a.client.Submit(ctx, job.Spec)
	if err != nil {
		return nil, err
	}
	for _, note := range queued.GetNotes() {
		if !wait.quiet {
			cli.Notef(program, "%s", note)
		}
	}
	ref := &pb.JobRef{Job: queued.GetJob()}
	cancel := &pb.ControlRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{ref}}, Action: &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}}
	a.client.Leave(ctx, client.Bequest(api.Control, cancel))
	if wait.limit > 0 {
		waiting, stop = context.WithTimeoutCause(waiting, wait.limit, fmt.Errorf("it did not start within %v", wait.limit))
		defer stop()
	}
	renewEvery, err := a.awaitStart(waiting, ref, wait.quiet)
	if err != nil && waiting.Err() != nil {
		_, err = a.client.Control(ctx, cancel)
		return nil, errors.Join(fmt.Errorf("job %d is cancelled: %w", ref.GetJob(), context.Cause(waiting)), err)
	}
	if err != nil {
		return nil, cmp.Or(a.whyEnded(ctx, ref), err)
	}
	go func() {
		for err := error(nil); err == nil; _, err = a.call(ctx, a.first, joinRequest()) {
			time.Sleep(renewEvery)
		}
	}()
	return a, nil
}

func joinRequest() *pb.TasksRequest {
	return &pb.TasksRequest{Call: &pb.TasksRequest_Join{Join: &pb.TaskJoin{}}}
}

func (a *allocation) awaitStart(ctx context.Context, ref *pb.JobRef, quiet bool) (renewEvery time.Duration, err error) {
	const noticeAfter = time.Second / 2
	notice := time.AfterFunc(noticeAfter, func() {
		for step, err := range a.client.Steps(ctx, &pb.JobsRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{ref}}, Reasons: true}) {
			if err == nil && !quiet && step.Reason != nil {
				cli.Notef(a.program, "job %d queued and waiting for resources: %s", ref.GetJob(), cli.Why(step))
			}
		}
	})
	_, err = a.client.Wait(ctx, &pb.WaitRequest{Jobs: []*pb.JobRef{ref}, UntilStarted: true})
	if notice.Stop(); err != nil {
		return 0, err
	}
	step, err := runningStep(ctx, a.client, ref)
	if err != nil {
		return 0, err
	}
	a.adopt(step)
	joined, err := a.complete(ctx, a.first, joinRequest())
	a.variables = joined.GetEnvironment()
	return time.Duration(joined.GetRenewMs()) * time.Millisecond, err
}

// whyEnded waits briefly for a job to end, and returns the cause if that was not its own exit.
func (a *allocation) whyEnded(ctx context.Context, ref *pb.JobRef) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	ended, _ := a.client.Wait(ctx, &pb.WaitRequest{Jobs: []*pb.JobRef{ref}}) // then there is no cause to tell
	if result := ended.GetFirstResult(); result.GetMessage() != "" {
		return fmt.Errorf("job %d has ended: %s", ref.GetJob(), result.GetMessage())
	}
	return nil
}

// release ends a job that this process asked for as its work ended, and returns that error.
func (a *allocation) release(ctx context.Context, outcome error) error {
	if a.variables == nil {
		return outcome
	}
	status, exited := errors.AsType[cli.Exit](outcome)
	if outcome != nil && !exited {
		status = 1
	}
	call, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// If this fails, the job has ended or the gateway is about to cancel it.
	_, _ = a.call(call, a.first, &pb.TasksRequest{Call: &pb.TasksRequest_Release{Release: &pb.TaskRelease{ExitCode: int32(status)}}})
	if cause := a.whyEnded(ctx, a.ref()); cause != nil {
		cli.Notef(a.program, "%v", cause)
		return cmp.Or(outcome, error(cli.Exit(1)))
	}
	return outcome
}

// call asks one of the job's nodes, for as long as the cluster is away: the job runs on meanwhile.
func (a *allocation) call(ctx context.Context, node string, request *pb.TasksRequest) (*pb.TasksResponse, error) {
	request.Attempt = a.attempt
	for {
		response, err := client.Call(ctx, a.client, api.Tasks(node), request)
		if err == nil || ctx.Err() != nil || pb.AsError(err).GetCode() != pb.Unavailable {
			return response, err
		}
		a.silent.Do(func() { cli.Notef(a.program, "%s does not answer (%v); still trying", node, err) })
		time.Sleep(time.Second / 4)
	}
}

// complete repeats a call until it is done.
func (a *allocation) complete(ctx context.Context, node string, request *pb.TasksRequest) (*pb.TasksResponse, error) {
	for {
		if response, err := a.call(ctx, node, request); err != nil || response.GetDone() {
			return response, err
		}
	}
}

// awaitDoom returns once there is no point in waiting for a node that does not answer.
func (a *allocation) awaitDoom(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		if !a.inside {
			if _, err := a.client.Wait(ctx, &pb.WaitRequest{Jobs: []*pb.JobRef{a.ref()}}); err == nil {
				return
			}
		} else if step, err := runningStep(ctx, a.client, a.ref()); err == nil && step.GetNodeLost() {
			return
		}
	}
}
