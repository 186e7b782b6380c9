// Package policies tests each rule of each example site, on the production admission, limits and matcher in virtual time.
package policies

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ballast-sched/ballast/pkg/accountfile"
	"github.com/ballast-sched/ballast/pkg/admission"
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/simulator"
	"github.com/ballast-sched/ballast/pkg/state"
)

type site struct {
	*testing.T
	*simulator.Engine
	ledger *limits.Ledger
	meter  *fairshare.Meter
}

// hardware is alike nodes, shared out among domains.
type hardware struct {
	nodes, domains int
	cpus, gpus     uint32
}

// open starts a site, with the example accounts, at noon UTC on Monday 1 March 2027.
func open(t *testing.T, file string, machine hardware) *site {
	s := &site{T: t}
	now, cluster := state.At(time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)), state.New(state.Options{})
	text, err := os.ReadFile(file)
	s.must(err)
	s.must(cluster.Apply(&pb.Event{TimeMs: int64(now), Fact: &pb.Event_PolicyApplied{PolicyApplied: &pb.PolicyApplied{Toml: string(text)}}}))
	for i := range machine.nodes {
		node := &pb.NodeSpec{Name: fmt.Sprintf("node%03d", i), Domain: fmt.Sprint(i * max(machine.domains, 1) / machine.nodes), Cpus: machine.cpus, Gpus: machine.gpus, MemoryMb: 32 << 10}
		s.must(cluster.Apply(&pb.Event{TimeMs: int64(now), Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{Node: node}}}))
	}
	s.ledger, s.meter = limits.NewLedger(cluster), fairshare.NewMeter(cluster)
	s.Engine, err = simulator.NewEngine(cluster)
	s.must(err)
	s.Begin(now)
	example, err := os.Open("accounts.csv")
	s.must(err)
	defer example.Close()
	changes, err := accountfile.Read("accounts.csv", example, &pb.AccountsResponse{Period: 202610, PeriodMonths: 6})
	s.must(err)
	if file != "pik.toml" {
		s.must(s.change("root", changes...))
	}
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) refused(err error, text string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		s.Errorf("got %v, want a refusal that says %q", err, text)
	}
}

func (s *site) change(by string, changes ...*pb.AccountChange) error {
	fact, err := s.State.Accounts.Decide(s.State.Policy, by == "root", by, &pb.AccountChanged{Changes: changes}, int64(s.Now()))
	if err == nil {
		s.must(s.Apply(&pb.Event{Fact: &pb.Event_AccountChanged{AccountChanged: fact}}))
		s.Settle()
	}
	return err
}

// nodes asks for whole nodes' worth of tasks, and tasks for single ones anywhere.
func nodes(count, tasksEach uint32, hours float64) *pb.Request {
	return &pb.Request{MinNodes: count, MaxNodes: count, TasksPerNode: tasksEach, CpusPerTask: 1, WallLimitS: int64(hours * 3600)}
}

func tasks(count uint32, hours float64) *pb.Request {
	return &pb.Request{TotalTasks: count, CpusPerTask: 1, WallLimitS: int64(hours * 3600)}
}

func with(request *pb.Request, change func(*pb.Request)) *pb.Request {
	change(request)
	return request
}

// try submits a job of alike steps, and lets the schedulers have a pass.
func (s *site) try(user string, request *pb.Request, steps uint32) ([]state.Step, error) {
	spec := &pb.JobSpec{Name: "job", Steps: []*pb.StepSpec{{Request: request, Count: steps}}}
	_, err := admission.Admit(s.State, admission.Owner{Name: user}, spec)
	if err = cmp.Or(err, s.ledger.Admit(user, spec)); err != nil {
		return nil, err
	}
	id := s.State.LastJob + 1
	s.must(s.Apply(&pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: &pb.JobRecord{Id: uint64(id), User: user, Spec: spec}}}}))
	s.Settle()
	return s.State.Job(id).Steps, nil
}

func (s *site) submitMany(user string, request *pb.Request, steps uint32) []state.Step {
	s.Helper()
	submitted, err := s.try(user, request, steps)
	s.must(err)
	return submitted
}

func (s *site) submit(user string, request *pb.Request) *state.Step {
	s.Helper()
	return &s.submitMany(user, request, 1)[0]
}

func (s *site) rejects(user string, request *pb.Request, text string) {
	s.Helper()
	_, err := s.try(user, request, 1)
	s.refused(err, text)
}

// pass lets time go by. Steps run to their wall limits.
func (s *site) pass(hours float64) {
	for end := s.Now().Add(state.Duration(hours * float64(state.Hour))); s.Now() < end; s.Settle() {
		s.Advance(min(s.Next(), end))
		s.SetStandings(s.meter.Standings(s.Now()))
	}
}

func (s *site) adjust(step *state.Step, controls *pb.Controls) {
	s.must(s.Apply(&pb.Event{Fact: &pb.Event_StepAdjusted{StepAdjusted: &pb.StepAdjusted{Job: uint64(step.Job.ID), Step: step.Index, Controls: controls}}}))
	s.Settle()
}

func (s *site) expect(phase state.Phase, steps ...*state.Step) {
	s.Helper()
	for _, step := range steps {
		if step.Phase != phase {
			s.Errorf("step %v is in phase %d, want %d", step.ID(), step.Phase, phase)
		}
	}
}

func (s *site) expectRunning(steps []state.Step, want int32) {
	s.Helper()
	if got := steps[0].Job.Active; got != want {
		s.Errorf("%d steps of job %d run, want %d", got, steps[0].Job.ID, want)
	}
}

func (s *site) expectLimit(step *state.Step, limit string) {
	s.Helper()
	var reason *pb.Reason
	s.Matchers(func(_ string, m *matcher.Matcher, replica *state.State) { reason = m.Reason(replica.Step(step.ID())) })
	if step.Phase != state.Waiting || reason.GetResource() != limit {
		s.Errorf("step %v, in phase %d, has the reason %v, want the limit %s", step.ID(), step.Phase, reason, limit)
	}
}

// expectOrder lets the steps run, and checks that each started before the next.
func (s *site) expectOrder(steps ...*state.Step) {
	s.Helper()
	s.pass(100)
	for i, step := range steps {
		if step.Run == nil || i > 0 && step.Run.Started <= steps[i-1].Run.Started {
			s.Fatalf("step %v did not start in place %d", step.ID(), i+1)
		}
	}
}

// rules runs each as a test on a fresh site.
func rules(t *testing.T, file string, machine hardware, each map[string]func(*site)) {
	for name, rule := range each {
		t.Run(name, func(t *testing.T) { rule(open(t, file, machine)) })
	}
}

// backfills is the same at every site that does: with half of the machine busy for 6 hours and a job waiting for all
// of it, only a job that ends in time may use the other half.
func backfills(user string, allNodes, cpusEach uint32) func(*site) {
	return func(s *site) {
		s.submit(user, nodes(allNodes/2, cpusEach, 6))
		wide := s.submit(user, nodes(allNodes, cpusEach, 1))
		s.adjust(wide, &pb.Controls{Favored: true})
		long, short := s.submit(user, nodes(1, cpusEach, 7)), s.submit(user, nodes(1, cpusEach, 6))
		s.expect(state.Running, short)
		s.expect(state.Waiting, wide, long)
		s.pass(6)
		s.expect(state.Running, wide)
	}
}
