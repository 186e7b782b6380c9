package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// twin answers the matcher's questions slowly, from the state and a list of bookings, with no index or memory.
type twin struct {
	*site
	domain string
	uses   []use
}

// use is something held on a node, or with no node in the cluster, for a span of time.
type use struct {
	step       *state.Step
	node, what string
	count      int64
	start, end state.Time
	booked     bool
}

func newTwin(s *site, m *Matcher) *twin {
	w := &twin{site: s, domain: m.domain}
	add := func(step *state.Step, start *pb.StepStarted, from, until state.Time, booked bool) {
		for _, share := range start.GetShares() {
			for what, count := range heldIn(share) {
				w.uses = append(w.uses, use{step, share.GetNode(), what, count, from, until, booked})
			}
		}
		for _, licence := range start.GetLicences() {
			w.uses = append(w.uses, use{step, "", licence.GetName(), int64(licence.GetCount()), from, until, booked})
		}
	}
	for step := range s.Live() {
		if step.Phase.Active() {
			add(step, step.Run.Start, 0, max(s.expectedEnd(step), s.now+1), false)
		}
	}
	for _, e := range m.bookings {
		var spots []spot
		for _, p := range e.claim.parts {
			spots = append(spots, p.spot)
		}
		start := startOf(e, spots, false).GetStart()
		for i, p := range e.claim.parts {
			start.Shares[i].Cpus = uint32(p.cpus)
		}
		add(s.Step(e.step.ID()), start, e.claim.start, e.claim.end, true)
	}
	return w
}

func heldIn(share *pb.Share) map[string]int64 {
	held := map[string]int64{"cpus": int64(share.GetCpus()), "memory": int64(share.GetMemoryMb()), "gpus": int64(share.GetGpus())}
	for _, amount := range share.GetResources() {
		held[amount.GetName()] += int64(amount.GetCount())
	}
	return held
}

func offeredBy(spec *pb.NodeSpec) map[string]int64 {
	return heldIn(&pb.Share{Cpus: spec.GetCpus(), MemoryMb: spec.GetMemoryMb(), Gpus: spec.GetGpus(), Resources: spec.GetResources()})
}

// needs is what some tasks of a request hold on a node.
func (w *twin) needs(r *pb.Request, spec *pb.NodeSpec, tasks int64) map[string]int64 {
	need := map[string]int64{
		"cpus":   tasks * int64(r.GetCpusPerTask()),
		"memory": tasks*int64(r.GetMemoryPerTaskMb()) + int64(r.GetMemoryPerNodeMb()),
		"gpus":   tasks*int64(r.GetGpusPerTask()) + int64(r.GetGpusPerNode()),
	}
	if need["memory"] == 0 {
		need["memory"] = int64(spec.GetMemoryMb()) / int64(spec.GetCpus()) * need["cpus"]
	}
	if r.GetSharing() == pb.Sharing_SHARING_EXCLUSIVE {
		need["cpus"], need["memory"] = max(need["cpus"], int64(spec.GetCpus())), max(need["memory"], int64(spec.GetMemoryMb()))
	}
	for _, amount := range r.GetResources() {
		if _, licence := w.Policy.Licences[amount.GetName()]; !licence && amount.GetPer() == pb.Per_PER_TASK {
			need[amount.GetName()] = int64(amount.GetCount()) * tasks
		} else if !licence {
			need[amount.GetName()] = int64(amount.GetCount())
		}
	}
	return need
}

// peak is the most that other steps hold at any moment of a span.
func (w *twin) peak(step *state.Step, node, what string, start, end state.Time) (peak int64) {
	uses := slices.DeleteFunc(slices.Clone(w.uses), func(u use) bool { return u.step == step || u.node != node || u.what != what })
	for _, begins := range uses {
		var held int64
		for _, u := range uses {
			if at := max(begins.start, start); at < end && u.start <= at && at < u.end {
				held += u.count
			}
		}
		peak = max(peak, held)
	}
	return peak
}

func singleUser(step *state.Step) bool {
	return step.Shape.Request.GetSharing() == pb.Sharing_SHARING_SINGLE_USER
}

func (w *twin) mayUse(step *state.Step, node *state.Node, start, end state.Time) bool {
	r := step.Shape.Request
	requirements, _ := parseExpression(r.GetRequirements(), w.Policy)
	if !node.Open() || node.Spec.GetDomain() != w.domain || !w.Policy.Classes[r.GetClass()].Has(node.Spec) || !requirements.holds(node.Spec) {
		return false
	}
	for _, maintenance := range w.Policy.Maintenance {
		if closes, _, ok := maintenance.Next(start.Std(), w.Policy.Location()); ok && maintenance.Nodes.Match(node.Name) && state.At(closes) < end {
			return false
		}
	}
	return !slices.ContainsFunc(w.uses, func(u use) bool {
		if u.step == step || u.node != node.Name || u.start >= end || u.end <= start {
			return false
		}
		return u.booked && singleUser(step) || !u.booked && u.step.Job.User != step.Job.User && (singleUser(step) || singleUser(u.step))
	})
}

// tasksOn is how many of a step's tasks a node has room for.
func (w *twin) tasksOn(step *state.Step, node *state.Node, start state.Time) (tasks int64) {
	end := start.Add(step.WallLimit())
	if !w.mayUse(step, node, start, end) {
		return 0
	}
	free := offeredBy(node.Spec)
	for what := range free {
		free[what] -= w.peak(step, node.Name, what, start, end)
	}
	for ; ; tasks++ {
		for what, need := range w.needs(step.Shape.Request, node.Spec, tasks+1) {
			if need > free[what] {
				return tasks
			}
		}
	}
}

// groupsOf lists the tasks that must be on one node each, and says whether groups may share a node.
func (w *twin) groupsOf(r *pb.Request) (groups []int64, stack bool) {
	total, nodes, block := int64(r.GetTotalTasks()), int64(r.GetMinNodes()), int64(max(r.GetBlocking(), 1))
	for _, tasks := range r.GetNodeTasks() {
		groups = append(groups, int64(tasks))
	}
	for left := total; nodes == 0 && left > 0; left -= block {
		groups, stack = append(groups, min(left, block)), true
	}
	for i := range nodes {
		groups = append(groups, int64(r.GetTasksPerNode())+(total+nodes-1-i)/nodes)
	}
	if nodes > 0 && groups[0] == groups[nodes-1] && w.Policy.Scheduler.NodeMatch == policy.Auto {
		stack = r.GetMemoryPerNodeMb() == 0 && r.GetGpusPerNode() == 0 && r.GetSharing() != pb.Sharing_SHARING_EXCLUSIVE
	}
	return groups, stack
}

// fits says whether a step could start at a time, by placing its largest group first on the roomiest node.
func (w *twin) fits(step *state.Step, start state.Time) bool {
	r := step.Shape.Request
	for _, amount := range r.GetResources() {
		total, licence := w.Policy.Licences[amount.GetName()]
		if licence && int64(amount.GetCount())+w.peak(step, "", amount.GetName(), start, start.Add(step.WallLimit())) > int64(total) {
			return false
		}
	}
	var rooms []int64
	for _, node := range w.Nodes {
		rooms = append(rooms, w.tasksOn(step, node, start))
	}
	groups, stack := w.groupsOf(r)
	slices.Sort(groups)
	for _, group := range slices.Backward(groups) {
		roomiest := slices.Index(rooms, slices.Max(rooms))
		if rooms[roomiest] -= group; rooms[roomiest] < 0 {
			return false
		} else if !stack {
			rooms[roomiest] = 0
		}
	}
	return true
}

// earliest tries every time at which anything ends.
func (w *twin) earliest(step *state.Step, before state.Time) state.Time {
	var times []state.Time
	for _, u := range w.uses {
		if u.step != step {
			times = append(times, u.end)
		}
	}
	for _, maintenance := range w.Policy.Maintenance {
		for at, ok := w.now.Std(), true; ok && state.At(at) < before; {
			_, at, ok = maintenance.Next(at, w.Policy.Location())
			times = append(times, state.At(at))
		}
	}
	slices.Sort(times)
	for _, at := range slices.Compact(times) {
		if at > w.now && w.fits(step, at) {
			return at
		}
	}
	return never
}
