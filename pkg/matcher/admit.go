package matcher

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/reason"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	defaultWallS = 24 * 3600
	yearS        = 365 * defaultWallS
	maxWallS     = 100 * yearS
)

// Admit fills in a request's class and defaults, and refuses it if the policy does or if no domain
// could ever run it. The groups are the user's. It only reads the state, and needs no matcher.
func Admit(s *state.State, user string, r *pb.Request, groups ...string) (notes []string, err error) {
	rules := s.Policy
	class, err := admitClass(rules, user, r, groups)
	if err != nil {
		return nil, err
	}
	if r.GetWallLimitS() == 0 {
		r.WallLimitS = cmp.Or(class.DefaultWallLimit.Seconds(), min(cmp.Or(class.MaxWallLimit.Seconds(), defaultWallS), defaultWallS))
		notes = append(notes, "no wall limit was given, so it is "+reason.Length(r.GetWallLimitS()))
	} else if r.GetWallLimitS() < 0 {
		r.WallLimitS = cmp.Or(class.MaxWallLimit.Seconds(), yearS)
	}
	if r.GetMemoryPerTaskMb() == 0 && r.GetMemoryPerNodeMb() == 0 {
		r.MemoryPerTaskMb = uint64(class.DefaultMemoryPerTask)
	}
	r.Sharing = max(r.GetSharing(), pb.Sharing(class.Sharing))
	if err := admitSize(class, r, rules); err != nil {
		return nil, err
	}
	if err := admitReservation(rules, user, r, groups); err != nil {
		return nil, err
	}
	if _, err := parseExpression(r.GetPreferences(), rules); err != nil {
		return nil, pb.Invalid.Errorf("preferences: %v", err)
	}
	filter, err := nodeSetKeyOf(r).compile(rules)
	if err != nil {
		return nil, pb.Invalid.Errorf("requirements: %v", err)
	}
	trial := admission{state: s, request: r, filter: filter, layout: layoutOf(r, rules)}
	return notes, trial.check()
}

func admitClass(rules *policy.Policy, user string, r *pb.Request, groups []string) (*policy.Class, error) {
	if r.GetClass() == "" || r.GetClass() == policy.NoClass && rules.Classes[policy.NoClass] == nil {
		r.Class = rules.DefaultClassName()
	}
	class := rules.Classes[r.GetClass()]
	switch {
	case len(rules.Classes) == 0:
		return &policy.Class{}, nil
	case r.GetClass() == "":
		return nil, pb.Invalid.Errorf("this cluster has no default class: name one of %s", rules.ClassNames())
	case class == nil:
		return nil, pb.Invalid.Errorf("there is no class %q: name one of %s", r.GetClass(), rules.ClassNames())
	case !class.Admits(user, r.GetAccount(), groups...):
		return nil, pb.Denied.Errorf("user %s may not use class %s: choose another, or ask an administrator", user, class.Name)
	}
	return class, nil
}

func admitSize(class *policy.Class, r *pb.Request, rules *policy.Policy) error {
	if longest := cmp.Or(class.MaxWallLimit.Seconds(), maxWallS); r.GetWallLimitS() > longest {
		return pb.Invalid.Errorf("the wall limit of %s is over the %s that class %s allows: lower it or choose another class",
			reason.Length(r.GetWallLimitS()), reason.Length(longest), r.GetClass())
	}
	l := layoutOf(r, rules)
	for _, size := range []struct {
		name       string
		need, most int64
	}{
		{"nodes", max(int64(r.GetMinNodes()), int64(len(r.GetNodeTasks()))), cmp.Or(int64(class.MaxNodes), maxNodes)},
		{"tasks", l.tasks, cmp.Or(int64(class.MaxTasks), math.MaxInt32-1)},
		{"CPUs", l.cpus(), cmp.Or(int64(class.MaxCPUs), math.MaxInt32-1)},
	} {
		if size.need > size.most {
			return pb.Invalid.Errorf("the job needs %d %s, and class %s allows %d: ask for fewer or choose another class", size.need, size.name, r.GetClass(), size.most)
		}
		if r.GetTasksPerNode() > 0 && r.GetMaxNodes() > r.GetMinNodes() {
			r.MaxNodes = uint32(min(int64(r.GetMaxNodes()), size.most/max(size.need/l.units, 1)))
		}
	}
	for _, need := range l.licences {
		if total := need.total(l.tasks, l.nodes()); uint64(total) > rules.Licences[need.name] {
			return pb.Invalid.Errorf("the job needs %d of %s, and the cluster has %d: ask for fewer", total, need.name, rules.Licences[need.name])
		}
	}
	return nil
}

func admitReservation(rules *policy.Policy, user string, r *pb.Request, groups []string) error {
	switch reservation := rules.Reservations[r.GetReservation()]; {
	case r.GetReservation() == "":
	case reservation == nil:
		return pb.Invalid.Errorf("there is no reservation %q: check its name, or leave it out", r.GetReservation())
	case !reservation.Admits(user, r.GetAccount(), groups...):
		return pb.Denied.Errorf("user %s may not use reservation %s: ask an administrator", user, r.GetReservation())
	}
	return nil
}

// admission tries a request on the idle cluster.
type admission struct {
	state   *state.State
	request *pb.Request
	filter  filter
	layout  layout
}

func (a *admission) check() error {
	calendars, wall := newCalendars(a.state.Policy), state.Seconds(a.request.GetWallLimitS())
	var closed *calendar
	if _, fits := a.mostRoom(func(node *pb.NodeSpec) bool {
		calendar := calendars.of(node.GetName(), a.request.GetReservation())
		if calendar.firstFit(a.state.Now, wall) < never {
			return true
		}
		closed = calendar
		return false
	}); fits {
		return nil
	}
	var nodes []*pb.NodeSpec
	for _, node := range a.state.Nodes {
		if !node.Removed {
			nodes = append(nodes, node.Spec)
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	have, fits := a.mostRoom(func(*pb.NodeSpec) bool { return true })
	if fits {
		return pb.Invalid.Errorf("the job can never run: its wall limit of %s does not fit %s; lower it", reason.Length(a.request.GetWallLimitS()), closed.gaps())
	}
	cause := a.noNode(&nodes)
	if cause == "" {
		cause = a.tooLarge(nodes, have)
	}
	return pb.Invalid.Errorf("the job can never run: %s", cause)
}

func (c *calendar) gaps() string {
	switch rule := c.rules[len(c.rules)-1]; rule.code {
	case pb.ReasonCode_REASON_CODE_OWN_RESERVATION:
		return "in what is left of reservation " + rule.name
	case pb.ReasonCode_REASON_CODE_CLOSED_HOURS:
		return "in the hours that its nodes are open"
	}
	return "between the maintenance periods and reservations of its nodes"
}

// mostRoom returns the most units that any domain holds, stopping as soon as one holds enough.
func (a *admission) mostRoom(usable func(*pb.NodeSpec) bool) (most int64, enough bool) {
	domains := map[string]*tally{}
	for _, node := range a.state.Nodes {
		size := sizeOf(node.Spec)
		tasks := a.layout.tasksWhenIdle(&size, node.Spec)
		if node.Removed || a.layout.unitsIn(tasks) == 0 || !a.filter.admits(node.Spec) || !usable(node.Spec) {
			continue
		}
		room := domains[node.Spec.GetDomain()]
		if room == nil {
			room = &tally{}
			room.reset(&a.layout)
			domains[node.Spec.GetDomain()] = room
		}
		if room.add(tasks, 1); room.enough() {
			return room.have(), true
		}
		most = max(most, room.have())
	}
	return most, false
}

// noNode narrows the nodes to those that the request may have, and says what left none.
func (a *admission) noNode(nodes *[]*pb.NodeSpec) string {
	r, sample := a.request, (*nodes)[0]
	unmet := fmt.Sprintf("no node meets its requirements, %.200s", r.GetRequirements())
	if platforms := a.filter.requirements.platforms; len(platforms) > 0 {
		unmet += fmt.Sprintf("; nodes here have Arch %q and OpSys %q, so remove any test for another platform, such as AIX, from an old file", sample.GetArch(), sample.GetOs())
	}
	for _, stage := range []struct {
		keep  test
		cause string
	}{
		{a.filter.class.Has, fmt.Sprintf("class %s has no nodes; choose another", r.GetClass())},
		{a.filter.inReservation, fmt.Sprintf("reservation %s has no nodes in class %s", r.GetReservation(), r.GetClass())},
		{a.filter.hasArch, fmt.Sprintf("no node has the architecture of the submitting host, %s; name another in the requirements, as in Arch == %q", r.GetArch(), sample.GetArch())},
		{a.filter.requirements.holds, unmet},
	} {
		if *nodes = slices.DeleteFunc(*nodes, func(node *pb.NodeSpec) bool { return !stage.keep(node) }); len(*nodes) == 0 {
			return stage.cause
		}
	}
	return ""
}

// tooLarge says what the nodes that a request may have are short of.
func (a *admission) tooLarge(nodes []*pb.NodeSpec, have int64) string {
	l, tasks := &a.layout, int64(a.layout.chunk)
	if len(l.groups) > 0 {
		tasks = int64(slices.Max(l.groups))
	}
	type lane struct {
		what string
		need int64
		of   func(*pb.NodeSpec) int64
	}
	lanes := []lane{
		{"CPUs", tasks * int64(l.perTask.cpus), func(n *pb.NodeSpec) int64 { return int64(n.GetCpus()) }},
		{"MB of memory", tasks*l.perTask.memory + l.perNode.memory, func(n *pb.NodeSpec) int64 { return int64(n.GetMemoryMb()) }},
		{"GPUs", tasks*int64(l.perTask.gpus) + int64(l.perNode.gpus), func(n *pb.NodeSpec) int64 { return int64(n.GetGpus()) }},
	}
	for _, need := range l.counters {
		lanes = append(lanes, lane{"of resource " + need.name, need.total(tasks, 1), func(n *pb.NodeSpec) int64 { return countOf(n.GetResources(), need.name) }})
	}
	where := "the cluster"
	if slices.ContainsFunc(nodes, func(n *pb.NodeSpec) bool { return n.GetDomain() != nodes[0].GetDomain() }) {
		where = "any one network domain"
	}
	for _, lane := range lanes {
		var most int64
		for _, node := range nodes {
			most = max(most, lane.of(node))
		}
		if most < lane.need {
			return fmt.Sprintf("it needs %d %s on one node, and the largest node it may use has %d; ask for less%s", lane.need, lane.what, most, a.licenceHint(lane.what))
		}
	}
	if l.stack {
		return fmt.Sprintf("it needs room for %d tasks (%d CPUs), and %s has room for %d; ask for fewer", l.tasks, l.cpus(), where, min(max(have, 0)*int64(l.chunk), l.tasks-1))
	}
	return fmt.Sprintf("it needs %s, and %s has %d that could run it; ask for less", reason.Amount(l.units, "nodes"), where, max(have, 0))
}

func (a *admission) licenceHint(what string) string {
	if licences := a.state.Policy.Licences; strings.HasPrefix(what, "of resource") && len(licences) > 0 {
		return " (the cluster's licences are " + strings.Join(slices.Sorted(maps.Keys(licences)), ", ") + ")"
	}
	return ""
}
