package matcher

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/reason"
	"github.com/ballast-sched/ballast/pkg/state"
)

var stories = flag.Int("stories", 150, "how many random stories to check")

// story is a random life of a random cluster, which follows from its seed.
type story struct {
	*site
	*rand.Rand
	// calm stories have nothing that could rightly delay a booking: no node closes, no step is late, no proposal is refused.
	calm bool
	// limited stories have limits, of which the twin knows nothing.
	limited bool
	// promised is the start last booked for each step.
	promised  map[*state.Step]state.Time
	proposals []*pb.Proposal
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newStory(t *testing.T, seed uint64) *story {
	r := rand.New(rand.NewPCG(seed, 0))
	s := &story{Rand: r, calm: r.IntN(2) == 0, promised: map[*state.Step]state.Time{}}
	rules := fmt.Sprintf(`time_zone = 'UTC'
		default_class = 'all'
		licences = {seat = 3}
		classes = {all = {}, few = {nodes = 'node0[0-2]'}, urgent = {}}
		[scheduler]
		order = %q
		backfill = %q
		reservation_depth = %q
		reservation_policy = %q
		node_match = %q
		node_allocation = %q
		`, oneOf(r, "arrival", "priority"), oneOf(r, "FIRSTFIT", "FIRSTFIT", "BESTFIT", "GREEDY", "NONE"), oneOf(r, "0", "1", "1", "1", "3", "all"),
		oneOf(r, "CURRENTHIGHEST", "HIGHEST"), oneOf(r, "EXACTNODE", "EXACTNODE", "AUTO"),
		oneOf(r, "MINRESOURCE", "FIRSTAVAILABLE", "LASTAVAILABLE", "CPULOAD", "CONTIGUOUS"))
	rules += oneOf(r, "", "", "[[maintenance]]\nnodes = 'node0[1-3]'\nevery = 'day'\nat = '02:00'\nduration = '1h'\n")
	if !s.calm && r.IntN(3) == 0 {
		rules += fmt.Sprintf("[[preemption.rules]]\nclass = 'urgent'\nvictim_classes = ['all']\nmode = %q\n", oneOf(r, "requeue", "cancel", "suspend"))
		rules += fmt.Sprintf("[[preemption.rules]]\nclass = 'urgent'\nvictim_classes = ['few']\nmode = %q\n", oneOf(r, "requeue", "suspend"))
	}
	s.limited = !s.calm && r.IntN(4) == 0
	if s.limited {
		rules += oneOf(r, "[limits.each_user]\nrunning_jobs = 2\n", "[limits.class.all.total]\nrunning_jobs = 3\n", "[limits.each_user]\ncpus = 60\nwaiting_jobs = 4\n[limits]\nover_queue_limit = 'park'\n")
	}
	specs, domains := nodes(1+r.IntN(7), 0), oneOf(r, 1, 1, 1, 2, 3)
	for i, spec := range specs {
		spec.Cpus, spec.MemoryMb, spec.Gpus = oneOf[uint32](r, 2, 4, 8), oneOf[uint64](r, 4000, 16000), oneOf[uint32](r, 0, 2)
		spec.Domain, spec.Resources = fmt.Sprint(i%domains), oneOf(r, nil, []*pb.Amount{{Name: "disk", Count: 3}})
	}
	s.site = newSite(t, rules, specs...)
	return s
}

func (s *story) request() *pb.Request {
	small := func(most int) uint32 { return uint32(1 + s.IntN(most)) }
	r := &pb.Request{CpusPerTask: oneOf[uint32](s.Rand, 1, 1, 1, 2), WallLimitS: 600 * int64(small(12)), Class: oneOf(s.Rand, "all", "all", "few", "urgent")}
	switch s.IntN(5) {
	case 0, 1:
		r.MinNodes, r.TasksPerNode = small(3), small(4)
		r.MaxNodes = r.MinNodes + oneOf[uint32](s.Rand, 0, 0, 2)
	case 2:
		r.MinNodes = small(3)
		r.MaxNodes, r.TotalTasks = r.MinNodes, r.MinNodes+small(6)
	case 3:
		r.TotalTasks, r.Blocking = small(12), small(4)-1
	default:
		r.NodeTasks = []uint32{small(2), small(4), small(3)}[:small(3)]
	}
	switch s.IntN(16) {
	case 0, 1, 2, 3:
		r.MemoryPerTaskMb = 300 * uint64(small(5))
	case 4:
		r.MemoryPerNodeMb = 3000
	case 5:
		r.GpusPerTask = 1
	case 6:
		r.GpusPerNode = 1
	case 7:
		r.Resources = []*pb.Amount{{Name: "disk", Count: 1, Per: pb.Per_PER_TASK}}
	case 8, 9:
		r.Resources = []*pb.Amount{{Name: "seat", Count: uint64(small(3))}}
	case 10:
		r.Requirements = `Machine != "node01"`
	case 11:
		r.Preferences = "Memory > 8000"
	}
	r.Sharing = oneOf[pb.Sharing](s.Rand, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2)
	return r
}

// happen makes one thing happen.
func (s *story) happen() {
	live := slices.Collect(s.Live())
	switch kind := s.IntN(20); {
	case kind < 9 || len(live) == 0:
		spec := &pb.StepSpec{Request: s.request(), Count: oneOf[uint32](s.Rand, 1, 1, 1, 3)}
		if s.IntN(10) == 0 {
			spec.StartAfterMs = int64(s.now.Add(20 * state.Minute))
		}
		if _, err := Admit(s.State, "anyone", spec.GetRequest()); err == nil {
			s.submitJob(oneOf(s.Rand, "ada", "bob", "cy"), &pb.JobSpec{Steps: []*pb.StepSpec{spec}})
		}
	case kind < 12:
		s.end(oneOf(s.Rand, live...))
	case kind < 17:
		s.now = min(s.next(), s.now.Add(30*state.Minute))
		s.endDue()
	case kind == 17:
		step := oneOf(s.Rand, live...)
		delete(s.promised, step)
		s.control(step, &pb.Controls{UserHold: s.IntN(3) == 0, UserPriority: oneOf[uint32](s.Rand, 10, 50, 90), Favored: !s.calm && s.IntN(4) == 0})
	case !s.calm && kind == 18:
		s.setMode(oneOf(s.Rand, s.Nodes...).Name, oneOf(s.Rand, 0, 0, pb.NodeMode_NODE_MODE_DRAINED))
	case s.IntN(4) == 0:
		s.apply(&pb.Event{Fact: &pb.Event_SchedulingPaused{SchedulingPaused: &pb.SchedulingPaused{Class: "unused", Paused: true}}})
	case !s.calm && s.IntN(3) == 0:
		s.apply(&pb.Event{Fact: &pb.Event_UserFavored{UserFavored: &pb.UserFavored{User: "cy", Favored: s.IntN(2) == 0}}})
	case !s.calm:
		s.now = min(s.next(), s.now.Add(state.Hour)).Add(oneOf(s.Rand, 1, 5*state.Second, 2*state.Minute))
	}
}

// plan settles as site.settle does, but checks each proposal and may refuse some.
func (s *story) plan() {
	for rounds, again := 0, true; again; rounds++ {
		if again, s.wake = false, never; rounds > 200 {
			s.t.Fatalf("the plans never end")
		}
		for _, m := range s.shards {
			plan := m.Plan(s.now)
			if plan.Wake != 0 {
				s.wake = min(s.wake, plan.Wake)
			}
			for _, proposal := range plan.Proposals {
				if again = true; !s.calm && s.IntN(12) == 0 {
					break
				}
				s.checkStart(m, proposal.GetStart())
				s.carryOut(proposal)
				s.checkNodes()
				s.proposals = append(s.proposals, proposal)
			}
		}
	}
}

func (s *story) checkStart(m *Matcher, start *pb.StepStarted) {
	if start == nil {
		return
	}
	step, w := s.Step(state.StepIDOf(start)), &twin{site: s.site, domain: m.domain}
	if promised, ok := s.promised[step]; !step.Ready() || step.Eligible > s.now || ok && s.now > promised {
		s.t.Fatalf("step %v starts at %d; eligible at %d, promised for %d", step.ID(), s.now, step.Eligible, promised)
	}
	if refusal := m.ledger.Check(m.state.Step(step.ID()), limits.DemandOf(start.GetShares()), s.now); refusal != nil {
		s.t.Fatalf("step %v starts over a limit: %v", step.ID(), refusal)
	}
	r := step.Shape.Request
	groups, stack := w.groupsOf(r)
	var tasks []int64
	var missing int64
	for _, share := range start.GetShares() {
		node := s.Node(share.GetNode())
		if !w.mayUse(step, node, s.now, s.now.Add(step.WallLimit())) {
			s.t.Fatalf("step %v may not use %s", step.ID(), node.Name)
		}
		if want := w.needs(r, node.Spec, int64(share.GetTasks())); fmt.Sprint(heldIn(share)) != fmt.Sprint(want) {
			s.t.Fatalf("step %v holds %v, want %v", step.ID(), share, want)
		}
		tasks, missing = append(tasks, int64(share.GetTasks())), missing-int64(share.GetTasks())
	}
	for _, group := range groups {
		missing += group
	}
	extra := int64(r.GetMaxNodes()-r.GetMinNodes()) * int64(r.GetTasksPerNode())
	if missing > 0 || -missing > extra || !stack && !slices.Equal(tasks[:len(groups)], groups) {
		s.t.Fatalf("step %v has tasks %v for %v", step.ID(), tasks, r)
	}
}

// checkNodes checks that nothing is given out twice.
func (s *story) checkNodes() {
	for _, node := range s.Nodes {
		if used := node.Used; used.CPUs > node.Spec.GetCpus() || used.GPUs > node.Spec.GetGpus() || used.MemoryMB > node.Spec.GetMemoryMb() ||
			int64(used.Resources["disk"]) > offeredBy(node.Spec)["disk"] || s.Licences["seat"] > 3 {
			s.t.Fatalf("%s is oversubscribed: %+v, licences %v", node.Name, used, s.Licences)
		}
		for _, a := range node.Parts {
			if singleUser(a.Step) && slices.ContainsFunc(node.Parts, func(b *state.Part) bool { return a.Step.Job.User != b.Step.Job.User }) {
				s.t.Fatalf("step %v shares %s with another user", a.Step.ID(), node.Name)
			}
		}
	}
}

// checkQueue checks what has not started against the twin.
func (s *story) checkQueue(m *Matcher) {
	w, settings := newTwin(s.site, m), s.Policy.Scheduler
	anySingleUser := slices.ContainsFunc(slices.Collect(s.Live()), singleUser)
	for step := range s.Live() {
		e := m.entryOf(m.state.Step(step.ID()))
		if !step.Ready() || step.Eligible > s.now {
			continue
		}
		if e == nil && s.limited {
			continue
		}
		why := s.why(step)
		if reason.Text(why) == "" || why.GetCode() == pb.ReasonCode_REASON_CODE_STARTING && s.calm && len(s.shards) == 1 {
			s.t.Fatalf("step %v waits, and its reason is %v", step.ID(), why)
		}
		if e.status == queued && !s.limited && settings.Backfill != policy.NoBackfill && s.now.Sub(step.Eligible) >= homeHeadStart && w.fits(step, s.now) {
			s.t.Fatalf("step %v could start now in domain %s: %v", step.ID(), m.domain, step.Shape.Request)
		}
		if e.status != booked || !s.calm || len(s.shards) > 1 {
			continue
		}
		if first := w.earliest(step, e.claim.start); !anySingleUser && (!w.fits(step, e.claim.start) || settings.ReservationDepth == 1 && first != e.claim.start) {
			s.t.Fatalf("step %v is booked for %d, and first fits at %d: %v", step.ID(), e.claim.start, first, step.Shape.Request)
		}
		if promised, ok := s.promised[step]; ok && e.claim.start > promised {
			s.t.Fatalf("step %v was booked for %d, and is now for %d", step.ID(), promised, e.claim.start)
		} else if m.keepsBookings() {
			s.promised[step] = e.claim.start
		}
	}
}

func (s *story) tell(check bool) {
	for range 80 {
		s.happen()
		s.plan()
		for _, m := range s.shards {
			if check {
				s.checkQueue(m)
			}
		}
	}
}

// finish checks that, left alone, every step runs.
func (s *story) finish() {
	for _, node := range s.Nodes {
		s.setMode(node.Name, 0)
	}
	for step := range s.Live() {
		if step.Held() {
			s.control(step, &pb.Controls{})
		}
	}
	for s.plan(); s.LiveSteps > 0; s.plan() {
		if s.now = s.next(); s.now > monday.Add(60*24*state.Hour) {
			step := slices.Collect(s.Live())[0]
			s.t.Fatalf("step %v never ends: phase %d, %v", step.ID(), step.Phase, step.Shape.Request)
		}
		s.endDue()
	}
}

func TestRandomStoriesAgainstTheTwin(t *testing.T) {
	for seed := range uint64(*stories) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := newStory(t, seed)
			s.tell(true)
			s.finish()
		})
	}
}

// Only one of the two is asked for reasons, which must change nothing.
func TestTheSameInputGivesTheSamePlans(t *testing.T) {
	for seed := range uint64(*stories / 5) {
		first, second := newStory(t, seed), newStory(t, seed)
		first.tell(true)
		second.tell(false)
		if !slices.EqualFunc(first.proposals, second.proposals, func(a, b *pb.Proposal) bool { return proto.Equal(a, b) }) {
			t.Fatalf("story %d gave two different plans", seed)
		}
	}
}
