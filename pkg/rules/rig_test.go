package rules

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/admission"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

var settings = Settings{NodeTimeout: 10 * state.Second, MaxLiveSteps: 1000, KeepEnded: state.Minute, KeepEndedSteps: 1000}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// bench is a dispatcher with its log, and a test's hand on every other part.
type bench struct {
	*Rules
	t   failer
	now state.Time
	log []*pb.Event
}

func newBench(t failer, nodes ...string) *bench {
	b := &bench{t: t, now: 1_000_000}
	b.failOver(false)
	for _, node := range nodes {
		b.join(node, "first")
	}
	b.commit()
	return b
}

// failOver drops what was not committed, and starts another dispatcher from the log or from a snapshot of it.
func (b *bench) failOver(fromSnapshot bool) {
	s := b.replay()
	if fromSnapshot {
		s = b.restored(s)
	}
	b.Rules = TakeOver(s, settings, b.now, &pb.DispatcherStarted{Cluster: "c", Operator: "boss"})
	b.commit()
}

func (b *bench) replay() *state.State {
	s := state.New(state.Options{KeepBlobs: true})
	for _, event := range b.log {
		b.must(s.Apply(proto.CloneOf(event)))
	}
	return s
}

func (b *bench) restored(s *state.State) *state.State {
	head, jobs := s.Snapshot()
	restored, err := state.Restore(state.Options{KeepBlobs: true}, proto.CloneOf(head), func() (job *pb.SnapshotJob, _ error) {
		job, jobs = proto.CloneOf(jobs[0]), jobs[1:]
		return job, nil
	})
	b.must(err)
	return restored
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("%v", err)
	}
}

func (b *bench) commit() Effects {
	effects := b.Take()
	for _, event := range effects.Events {
		b.log = append(b.log, proto.CloneOf(event))
	}
	return effects
}

func nodeSpec(name string) *pb.NodeSpec { return &pb.NodeSpec{Name: name, Cpus: 2, MemoryMb: 1000} }

func (b *bench) join(node, journal string, held ...*pb.Attempt) *pb.RegisterResponse {
	b.t.Helper()
	request := &pb.RegisterRequest{Node: nodeSpec(node), Journal: journal, Held: held}
	if known := b.state.Node(node); known != nil {
		request.Replaces = known.Registration
	}
	response, err := b.Register(b.now, request)
	b.must(err)
	return response
}

func (b *bench) trySubmit(user, key string, job *pb.JobSpec) (uint64, error) {
	job.SubmitDir, job.Script = "/", "secret script"
	b.must(admission.Check(job))
	for _, step := range job.GetSteps() {
		step.Request.WallLimitS = 100
	}
	result, err := b.Command(b.now, &pb.Command{User: user, Request: &pb.Command_Submit{Submit: &pb.SubmitRequest{Job: job, IdempotencyKey: key}}})
	return result.GetJob(), err
}

func (b *bench) submit(steps ...*pb.StepSpec) uint64 {
	b.t.Helper()
	job, err := b.trySubmit("ann", "", &pb.JobSpec{Name: "j", Steps: steps})
	b.must(err)
	return job
}

func (b *bench) step(job uint64, step uint32) *state.Step {
	return b.state.Step(state.StepID{Job: state.JobID(job), Step: step})
}

func (b *bench) tryStart(step *state.Step, nodes ...string) bool {
	start := &pb.StepStarted{Job: uint64(step.Job.ID), Step: step.Index}
	for _, node := range nodes {
		start.Shares = append(start.Shares, &pb.Share{Node: node, Tasks: 1, Cpus: 1, MemoryMb: 400})
	}
	return b.Propose(b.now, &pb.Proposals{Proposals: []*pb.Proposal{{Revision: step.Revision, Action: &pb.Proposal_Start{Start: start}}}}) == 0
}

func (b *bench) run(job uint64, step uint32, nodes ...string) {
	b.t.Helper()
	if !b.tryStart(b.step(job, step), nodes...) {
		b.t.Fatalf("step %d.%d was not started: %s", job, step, b.summary(job))
	}
}

func exited(code int32) *pb.Result {
	if code == 0 {
		return &pb.Result{Outcome: pb.Outcome_OUTCOME_COMPLETED, ExitCode: &code}
	}
	return &pb.Result{Outcome: pb.Outcome_OUTCOME_FAILED, ExitCode: &code}
}

func (b *bench) report(job uint64, step uint32, node string, result *pb.Result) {
	b.Report(b.now, &pb.ReportRequest{Node: node, Reports: []*pb.Report{{Attempt: attemptOf(b.step(job, step)), Result: result}}})
}

func (b *bench) tryControl(user string, job uint64, request *pb.ControlRequest) error {
	request.Selection = &pb.Selection{Jobs: []*pb.JobRef{{Job: job}}}
	_, err := b.Command(b.now, &pb.Command{User: user, Request: &pb.Command_Control{Control: request}})
	return err
}

func cancel() *pb.ControlRequest {
	return &pb.ControlRequest{Action: &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}}
}

func (b *bench) setNode(node string, mode pb.NodeMode) {
	_, err := b.Command(b.now, &pb.Command{User: "boss", Request: &pb.Command_Admin{Admin: &pb.AdminRequest{
		Action: &pb.AdminRequest_SetNodes{SetNodes: &pb.SetNodes{Names: []string{node}, Mode: mode}},
	}}})
	b.must(err)
}

// pass lets time go by, with only some nodes heard from.
func (b *bench) pass(time state.Duration, alive ...string) {
	for end := b.now.Add(time); b.now < end; {
		b.now = b.now.Add(TickEvery)
		for _, node := range alive {
			b.Heartbeat(b.now, &pb.HeartbeatRequest{Node: node, Registration: b.state.Node(node).Registration})
		}
		b.Tick(b.now)
	}
}

// summary has a word for each of a job's steps.
func (b *bench) summary(job uint64) string {
	var words []string
	for _, step := range b.state.Job(state.JobID(job)).Steps {
		var word fmt.Stringer = step.State()
		if step.Phase == state.Ended {
			word = step.Result.GetOutcome()
		}
		text := strings.ToLower(strings.TrimPrefix(strings.TrimPrefix(word.String(), "STEP_STATE_"), "OUTCOME_"))
		if step.Phase == state.Waiting && step.AwaitsDependency {
			text = "dependent"
		}
		words = append(words, text)
	}
	return strings.Join(words, " ")
}

func (b *bench) expect(job uint64, want string) {
	b.t.Helper()
	if got := b.summary(job); got != want {
		b.t.Fatalf("job %d is %q, want %q", job, got, want)
	}
}

func expectCode(t *testing.T, what string, err error, want pb.ErrorCode) {
	t.Helper()
	if err == nil || pb.AsError(err).GetCode() != want {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}
