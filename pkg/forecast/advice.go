package forecast

import (
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/reason"
	"github.com/ballast-sched/ballast/pkg/state"
)

// A dial is an amount in a request that its owner could turn down, as far as 1.
type dial struct {
	amount int64
	set    func(*pb.Request, int64)
	say    func(int64) string
}

// wallDial turns in minutes: the seconds would be out of date by the time they were read.
func wallDial(r *pb.Request) dial {
	return dial{
		amount: (r.GetWallLimitS() + 59) / 60,
		set:    func(r *pb.Request, minutes int64) { r.WallLimitS = 60 * minutes },
		say:    func(minutes int64) string { return "a wall limit of " + reason.Length(60*minutes) + " or less" },
	}
}

// sizeDials are those that apply to the form of a request.
func sizeDials(asked *pb.Request) []dial {
	var dials []dial
	add := func(amount uint64, resource, per string, set func(*pb.Request, int64)) {
		say := func(n int64) string { return "at most " + reason.Amount(n, resource) + per }
		if amount > 1 {
			dials = append(dials, dial{int64(amount), set, say})
		}
	}
	nodes, tasks := asked.GetMinNodes(), asked.GetTotalTasks()
	if len(asked.GetNodeTasks()) == 0 {
		add(uint64(nodes), "nodes", "", func(r *pb.Request, n int64) {
			r.MinNodes, r.MaxNodes, r.TotalTasks = uint32(n), uint32(n), uint32(int64(tasks)*n/int64(nodes))
		})
	}
	if nodes <= 1 {
		add(uint64(tasks), "tasks", "", func(r *pb.Request, n int64) {
			r.TotalTasks, r.Blocking = uint32(n), min(r.GetBlocking(), uint32(n))
		})
	}
	add(uint64(asked.GetTasksPerNode()), "tasks", " on each node", func(r *pb.Request, n int64) { r.TasksPerNode = uint32(n) })
	add(uint64(asked.GetCpusPerTask()), "cpus", " for each task", func(r *pb.Request, n int64) { r.CpusPerTask = uint32(n) })
	add(asked.GetMemoryPerTaskMb(), "memory_mb", " for each task", func(r *pb.Request, n int64) { r.MemoryPerTaskMb = uint64(n) })
	add(asked.GetMemoryPerNodeMb(), "memory_mb", " on each node", func(r *pb.Request, n int64) { r.MemoryPerNodeMb = uint64(n) })
	add(uint64(asked.GetGpusPerTask()), "gpus", " for each task", func(r *pb.Request, n int64) { r.GpusPerTask = uint32(n) })
	add(uint64(asked.GetGpusPerNode()), "gpus", " on each node", func(r *pb.Request, n int64) { r.GpusPerNode = uint32(n) })
	return dials
}

func (d dial) turned(r *pb.Request, amount int64) *pb.Request {
	r = proto.CloneOf(r)
	d.set(r, amount)
	return r
}

// adviser tries changes to one step, each in a world of its own.
type adviser struct {
	scene  *Scene
	id     state.StepID
	spec   *pb.StepSpec
	advice []*pb.Advice
}

// Advise finds changes to a waiting step's request with which it would start now. Each has been tried, and
// is the mildest of its kind unless the budget ran out. A shorter limit is left out if the step's reason gives one.
func (s *Scene) Advise(spent Budget, id state.StepID) ([]*pb.Advice, error) {
	w, err := s.fork()
	if err != nil {
		return nil, err
	}
	step := w.State.Step(id)
	if step == nil || !step.Ready() || w.started(id) != nil {
		return nil, nil
	}
	inReason := false
	w.Matchers(func(_ string, m *matcher.Matcher, replica *state.State) {
		inReason = inReason || m.Reason(replica.Step(id)).GetLongestNowS() > 0
	})
	a, asked := &adviser{scene: s, id: id, spec: step.Spec}, step.Shape.Request
	wall, sizes := wallDial(asked), sizeDials(asked)
	if !inReason {
		a.turn(spent, asked, "", wall)
	}
	for _, size := range sizes {
		a.turn(spent, asked, "", size)
	}
	if class := w.State.Policy.Classes[asked.GetClass()]; asked.GetSharing() != 0 && (class == nil || class.Sharing == 0) {
		shared := proto.CloneOf(asked)
		if shared.Sharing = pb.Sharing_SHARING_UNSPECIFIED; a.starts(spent, shared) {
			a.advice = append(a.advice, &pb.Advice{Text: "if it shared its nodes", Request: shared})
		}
	}
	// No one change will do, so it may take a job both smaller and shorter.
	for i := 0; i < len(sizes) && len(a.advice) == 0 && !inReason; i++ {
		if amount := a.greatest(spent, wall.turned(asked, 1), sizes[i]); amount > 0 {
			a.turn(spent, sizes[i].turned(asked, amount), sizes[i].say(amount)+" and ", wall)
		}
	}
	return a.advice, nil
}

// turn adds the advice, if there is any, of turning one dial down.
func (a *adviser) turn(spent Budget, from *pb.Request, given string, d dial) {
	if amount := a.greatest(spent, from, d); amount > 0 {
		a.advice = append(a.advice, &pb.Advice{Text: "with " + given + d.say(amount), Request: d.turned(from, amount)})
	}
}

func (a *adviser) greatest(spent Budget, from *pb.Request, d dial) int64 {
	return greatestBelow(d.amount, func(amount int64) bool { return a.starts(spent, d.turned(from, amount)) })
}

func (a *adviser) starts(spent Budget, request *pb.Request) bool {
	if spent() {
		return false
	}
	spec := proto.CloneOf(a.spec)
	spec.Request = request
	w, err := a.scene.fork(&pb.Event{Fact: &pb.Event_StepEdited{StepEdited: &pb.StepEdited{Job: uint64(a.id.Job), Step: a.id.Step, Spec: spec}}})
	return err == nil && w.started(a.id) != nil
}

// greatestBelow bisects for the greatest amount from 1 that holds. What it returns has been seen to, or is zero.
func greatestBelow(bound int64, holds func(int64) bool) int64 {
	if bound <= 1 || !holds(1) {
		return 0
	}
	good := int64(1)
	for bound-good > 1 {
		if middle := good + (bound-good)/2; holds(middle) {
			good = middle
		} else {
			bound = middle
		}
	}
	return good
}
