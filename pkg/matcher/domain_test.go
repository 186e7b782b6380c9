package matcher

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func inDomains(domains int, specs []*pb.NodeSpec) []*pb.NodeSpec {
	for i, spec := range specs {
		spec.Domain = fmt.Sprint("d", i*domains/len(specs))
	}
	return specs
}

func TestNoJobSpansTwoDomains(t *testing.T) {
	s := newSite(t, byArrival, inDomains(2, nodes(4, 1))...)
	for _, name := range []string{"node00", "node02"} {
		s.run("ada", with(cpus(1, 10), func(r *pb.Request) { r.Requirements = fmt.Sprintf("Machine == %q", name) }))
	}
	step := s.run("bob", cpus(2, 10))
	s.wantWhy(step, "needs 2 CPUs, and 1 is free in domain d")
	s.wait(state.Hour)
	s.wantStarts([]*state.Step{step}, 10)
}

func TestAJobDoesNotWaitInOneDomainWhileAnotherCouldRunIt(t *testing.T) {
	s := newSite(t, byArrival, inDomains(2, nodes(2, 8))...)
	s.run("ada", with(cpus(4, 60), func(r *pb.Request) { r.Requirements = `Machine == "node00"` }))
	s.run("ada", with(cpus(8, 60), func(r *pb.Request) { r.Requirements = `Machine == "node00"` }))
	job := s.submitJob("bob", &pb.JobSpec{Steps: []*pb.StepSpec{{Request: cpus(1, 600), Count: 8}}})
	if s.wait(homeHeadStart); job.Active != 8 {
		t.Fatalf("%d of 8 steps run, though only a reservation keeps them out of one domain", job.Active)
	}
}

func TestADrainedDomainIsNobodysHome(t *testing.T) {
	s := newSite(t, byArrival+"reservation_depth = 'all'", inDomains(2, nodes(2, 1))...)
	steps := s.submitAll("ada", cpus(1, 10), cpus(1, 10), cpus(1, 10), cpus(1, 10), cpus(1, 10), cpus(1, 10))
	s.settle()
	s.setMode("node00", pb.NodeMode_NODE_MODE_DRAINED)
	s.settle()
	for _, step := range steps {
		if step.Phase == state.Waiting && !s.why(step).GetReserved() {
			t.Errorf("step %v holds no reservation", step.ID())
		}
	}
}

// All the shards plan on the same state before any proposal is checked, which is the worst that timing can do.
func TestFewProposalsCollideInABurst(t *testing.T) {
	for _, test := range []struct{ domains, shapes, busy int }{{2, 1, 0}, {2, 500, 0}, {4, 1, 1}, {8, 1, 0}, {8, 500, 0}, {8, 500, 2}} {
		s, r := newSite(t, "", inDomains(test.domains, nodes(16, 8))...), rand.New(rand.NewPCG(1, 1))
		for i := range test.busy * 16 / test.domains {
			s.run("cy", with(cpus(8, 1000), func(r *pb.Request) { r.Requirements = fmt.Sprintf(`Machine == "node%02d"`, i) }))
		}
		for range 2000 {
			s.submit("ada", cpus(1, 10+r.Int64N(int64(test.shapes))))
		}
		proposed, lost := burst(s, r, 2000)
		if t.Logf("%+v: %d of %d lost", test, lost, proposed); lost*20 >= proposed {
			t.Errorf("%+v: %d of %d proposals lost, want under 5%%", test, lost, proposed)
		}
	}
}

func burst(s *site, r *rand.Rand, steps int) (proposed, lost int) {
	var running []*state.Step
	for proposed-lost < steps {
		var proposals []*pb.Proposal
		for _, m := range s.shards {
			proposals = append(proposals, m.Plan(s.now).Proposals...)
		}
		for _, proposal := range proposals {
			if step := s.Step(state.StepIDOf(proposal.GetStart())); step.Phase == state.Waiting {
				s.carryOut(proposal)
				running = append(running, step)
			} else {
				lost++
			}
		}
		proposed, s.now = proposed+len(proposals), s.now+10
		r.Shuffle(len(running), func(i, j int) { running[i], running[j] = running[j], running[i] })
		for range (len(running) + 3) / 4 {
			s.end(running[0])
			running = running[1:]
		}
	}
	return proposed, lost
}
