package limits

import (
	"cmp"
	"slices"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// level is the limits of one class, QOS, user, group or account, or with no kind of the whole site.
type level struct {
	*policy.Level
	kind, name string
}

// levelsOf returns the levels that an owner's steps fall under, the one that wins first.
func levelsOf(s *state.State, owner accounts.Owner) []level {
	set := &s.Policy.Limits
	var levels []level
	add := func(kind, name string, tables map[string]*policy.Level) {
		if found := cmp.Or(tables[name], tables["*"]); found != nil && name != "" {
			levels = append(levels, level{found, kind, name})
		}
	}
	add("class", owner.Class, set.Class)
	add("qos", owner.QOS, set.QOS)
	if qos := s.Policy.QOS[owner.QOS]; qos != nil && qos.OverClass {
		slices.Reverse(levels)
	}
	add("user", owner.User, set.User)
	add("group", owner.Group, set.Group)
	add("account", owner.Account, set.Account)
	if account := s.Accounts.Account(owner.Account); account != nil {
		for above := range account.Parent.Upward() {
			if found := set.Account[above.Name]; found != nil {
				levels = append(levels, level{found, "account", above.Name})
			}
		}
	}
	return append(levels, level{Level: &set.Level})
}

// scope names, for a reason, the part of a level's steps that a limit is on. An empty part is all of them.
func (l level) scope(part string) string {
	switch {
	case l.kind == "" || l.kind == "user":
		return cmp.Or(part, "the cluster")
	case part == "":
		return l.kind + " " + l.name
	}
	return part + " in " + l.kind + " " + l.name
}

// bound is a set of limits that are in force for a step.
type bound struct {
	caps     *policy.Caps
	enforced policy.LimitSet
	scope    string
	// overdrawn marks the limit that a project's standing brings.
	overdrawn bool
}

// bounds are all the limits on an owner's steps.
type bounds struct {
	job []bound
	// shared also lists those that count the steps without binding them, because another level won.
	shared []bound
	// suspended names the project that may start nothing.
	suspended string
}

func boundsOf(s *state.State, owner accounts.Owner) bounds {
	var all bounds
	var jobDecided, userDecided policy.LimitSet
	levels := levelsOf(s, owner)
	for _, level := range levels {
		if wins := level.Job.Set &^ jobDecided; wins != 0 {
			all.job = append(all.job, bound{caps: &level.Job, enforced: finite(&level.Job, wins), scope: level.scope("one job")})
		}
		if level.EachUser.Set != 0 {
			enforced := finite(&level.EachUser, level.EachUser.Set&^userDecided)
			all.shared = append(all.shared, bound{caps: &level.EachUser, enforced: enforced, scope: level.scope("user " + owner.User)})
		}
		jobDecided, userDecided = jobDecided|level.Job.Set, userDecided|level.EachUser.Set
	}
	// The narrowest totals come first, so that a step parked by one takes no place in the wider ones.
	for _, kind := range [...]string{"account", "group", "qos", "class", ""} {
		for _, level := range levels {
			if level.kind == kind && level.Total.Set != 0 {
				all.shared = append(all.shared, bound{caps: &level.Total, enforced: finite(&level.Total, level.Total.Set), scope: level.scope("")})
			}
		}
	}
	all.addStanding(s, owner)
	return all
}

func (b *bounds) addStanding(s *state.State, owner accounts.Owner) {
	for project := range s.Accounts.Account(owner.Account).Upward() {
		if project.Standing == pb.Standing_STANDING_SUSPENDED {
			b.suspended = "account " + project.Name
		}
		if most := s.Policy.Allocations.OverdrawnRunningJobs; project.Standing != pb.Standing_STANDING_UNSPECIFIED && most != policy.Unlimited {
			caps := &policy.Caps{Set: 1 << policy.RunningJobs}
			caps.Value[policy.RunningJobs] = most
			scope := level{kind: "account", name: project.Name}.scope("user " + owner.User)
			b.shared = append(b.shared, bound{caps: caps, enforced: caps.Set, scope: scope, overdrawn: true})
		}
	}
}

// finite leaves out of a set the limits that are lifted.
func finite(caps *policy.Caps, set policy.LimitSet) policy.LimitSet {
	for limit := range policy.LimitCount {
		if caps.Value[limit] == policy.Unlimited {
			set &^= 1 << limit
		}
	}
	return set
}

func (b *bound) reason(limit policy.Limit, need, free int64) *pb.Reason {
	name := limit.String()
	if b.overdrawn {
		name = policy.Overdrawn
	}
	return &pb.Reason{Code: pb.ReasonCode_REASON_CODE_LIMIT, Resource: name, Scope: b.scope, Need: need, Free: max(free, 0)}
}

// exempt says whether an admin has lifted a limit for a step.
func exempt(step *state.Step, name string) bool {
	from := step.Controls.GetExemptFrom()
	return len(from) > 0 && (slices.Contains(from, name) || slices.Contains(from, policy.AllLimits))
}

// binding returns those of the enforced limits that a step is not exempt from.
func (b *bound) binding(step *state.Step) policy.LimitSet {
	if len(step.Controls.GetExemptFrom()) == 0 {
		return b.enforced
	}
	set := b.enforced
	for limit := range policy.LimitCount {
		if exempt(step, limit.String()) || b.overdrawn && exempt(step, policy.Overdrawn) {
			set &^= 1 << limit
		}
	}
	return set
}
