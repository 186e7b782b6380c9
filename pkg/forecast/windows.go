package forecast

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/simulator"
	"github.com/ballast-sched/ballast/pkg/state"
)

// yearS is the wall limit with which a window that has no end is tried.
const yearS = 365 * 24 * 3600

// Windows lists how many tasks a user could start now, and for how long, by domain and widest first.
// The task is an admitted request for one. While the budget lasts, each window is tried, which brings in the user's limits.
func (s *Scene) Windows(spent Budget, user string, task *pb.Request) ([]*pb.Window, error) {
	w, err := s.fork()
	if err != nil || w.State.IsPaused(task.GetClass()) {
		return nil, err
	}
	w.Settle()
	class := cmp.Or(w.State.Policy.Classes[task.GetClass()], &policy.Class{})
	var windows []*pb.Window
	w.Matchers(func(domain string, m *matcher.Matcher, _ *state.State) {
		var longer *pb.Window
		first := len(windows)
		for _, window := range s.windowsIn(m.Gaps(task), task, class) {
			if window.Domain = domain; s.narrow(spent, user, task, window) && window.GetTasks() > longer.GetTasks() {
				windows, longer = append(windows, window), window
			}
		}
		slices.Reverse(windows[first:])
	})
	return windows, nil
}

// windowsIn adds the nodes' gaps up, longest first, within the bounds of the class.
func (s *Scene) windowsIn(gaps []matcher.Gap, task *pb.Request, class *policy.Class) []*pb.Window {
	latest := simulator.Never
	if class.MaxWallLimit > 0 {
		latest = s.now.Add(state.Seconds(class.MaxWallLimit.Seconds()))
	}
	// gained is what a job that ends by a time has over one that ends later.
	gained := map[state.Time]*pb.Window{}
	var node *state.Node
	var before uint32
	for _, gap := range slices.Backward(gaps) {
		if gap.Node != node {
			node, before = gap.Node, 0
		}
		tasks, until := tasksIn(gap, task), min(cmp.Or(gap.Until, latest), latest)
		if tasks <= before || until.Sub(s.now) < state.Second {
			continue
		}
		gained[until] = cmp.Or(gained[until], &pb.Window{})
		if gained[until].Tasks += tasks - before; before == 0 {
			gained[until].Nodes++
		}
		before = tasks
	}
	most := min(cmp.Or(class.MaxTasks, math.MaxUint32), cmp.Or(class.MaxCPUs, math.MaxUint32)/task.GetCpusPerTask())
	var windows []*pb.Window
	var tasks, nodes uint32
	for _, until := range slices.Backward(slices.Sorted(maps.Keys(gained))) {
		tasks, nodes = tasks+gained[until].GetTasks(), nodes+gained[until].GetNodes()
		window := &pb.Window{Tasks: min(tasks, most), Nodes: min(nodes, most, cmp.Or(class.MaxNodes, nodes))}
		if until != simulator.Never {
			window.LengthS = int64(until.Sub(s.now) / state.Second)
		}
		windows = append(windows, window)
	}
	return windows
}

func tasksIn(gap matcher.Gap, task *pb.Request) uint32 {
	spec := gap.Node.Spec
	tasks := uint64(gap.CPUs / task.GetCpusPerTask())
	if memory := cmp.Or(task.GetMemoryPerTaskMb(), spec.GetMemoryMb()/uint64(spec.GetCpus())*uint64(task.GetCpusPerTask())); memory > 0 {
		tasks = min(tasks, gap.MemoryMB/memory)
	}
	if task.GetGpusPerTask() > 0 {
		tasks = min(tasks, uint64(gap.GPUs/task.GetGpusPerTask()))
	}
	if task.GetSharing() == pb.Sharing_SHARING_EXCLUSIVE && gap.CPUs < spec.GetCpus() {
		return 0
	}
	return uint32(tasks)
}

// narrow cuts a window down to what a job of the user's is seen to get, and says whether anything is left.
func (s *Scene) narrow(spent Budget, user string, task *pb.Request, window *pb.Window) bool {
	starts := func(tasks, seconds int64) bool {
		if spent() {
			return false
		}
		request := proto.CloneOf(task)
		request.TotalTasks, request.WallLimitS = uint32(tasks), seconds
		id, event := s.submission(user, &pb.JobSpec{Steps: []*pb.StepSpec{{Request: request}}})
		w, err := s.fork(event)
		return err == nil && w.started(state.StepID{Job: id}) != nil
	}
	tasks, length := int64(window.GetTasks()), cmp.Or(window.GetLengthS(), yearS)
	if starts(tasks, length) || spent() {
		return true
	}
	// A limit may be on the size, or on size times length.
	tasks = greatestBelow(tasks+1, func(tasks int64) bool { return starts(tasks, min(length, 60)) })
	if tasks > 0 && !starts(tasks, length) {
		window.LengthS = min(length, 60*max(greatestBelow(length/60+1, func(minutes int64) bool { return starts(tasks, 60*minutes) }), 1))
	}
	window.Tasks, window.Nodes = uint32(tasks), min(window.GetNodes(), uint32(tasks))
	return tasks > 0
}
