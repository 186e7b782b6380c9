package limits

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// FillAccount gives a request that names no account the user's default one.
func FillAccount(s *state.State, user string, request *pb.Request) {
	if memberships := s.Accounts.Of(user); request.GetAccount() == "" && len(memberships) > 0 {
		request.Account = memberships[0].Account.Name
	}
}

// Screen checks a request whose layout and wall limit have been filled in, and narrows what its
// author left open to what the limits allow. askedWallS is the wall limit as it was written.
func Screen(s *state.State, user string, request *pb.Request, askedWallS int64) error {
	if err := checkAccount(s, user, request.GetAccount()); err != nil {
		return err
	}
	if err := checkQOS(s, user, request); err != nil {
		return err
	}
	rules := &s.Policy.Admission
	if rules.RequireWallLimit && askedWallS == 0 {
		return pb.Invalid.Errorf("this site requires a wall limit: add one, as in `# @ wall_clock_limit = 1:00:00` or --time=1:00:00")
	}
	if s.Policy.Limits.Used() == 0 && len(rules.WallLimits) == 0 {
		return nil
	}
	all, least := boundsOf(s, accounts.OwnerOf(user, request)), Least(request)
	if err := fitBands(rules.WallLimits, request, least, askedWallS); err != nil {
		return err
	}
	for _, b := range all.job {
		if b.enforced.Has(policy.Wall) {
			if err := fitWall(request, askedWallS, b.caps.Value[policy.Wall], b.scope); err != nil {
				return err
			}
		}
	}
	for _, b := range slices.Concat(all.job, all.shared) {
		if err := b.everAdmits(request, least, s.Policy.UsageFactor(request.GetQos())); err != nil {
			return err
		}
	}
	return nil
}

// checkAccount lets users outside all accounts name any that is not defined, unless the site
// requires a valid one. Members may not: an invented name would escape their accounts' shares and limits.
func checkAccount(s *state.State, user, name string) error {
	account, memberships := s.Accounts.Account(name), s.Accounts.Of(user)
	if account != nil && account.Members[user] != nil || account == nil && len(memberships) == 0 && !s.Policy.Admission.RequireAccount {
		return nil
	}
	if len(memberships) == 0 && account == nil {
		return pb.Denied.Errorf("this site requires a valid account, and %s is a member of none: ask an admin to add you to one", user)
	}
	if len(memberships) == 0 {
		return pb.Denied.Errorf("%s is not a member of account %s: ask an admin to add you, or name no account", user, name)
	}
	var names []string
	for _, member := range memberships {
		names = append(names, member.Account.Name)
	}
	return pb.Denied.Errorf("%.70q is not an account of %s: choose from %s", name, user, strings.Join(names, ", "))
}

func checkQOS(s *state.State, user string, request *pb.Request) error {
	defined, name := s.Policy.QOS, request.GetQos()
	if len(defined) == 0 || name == "" {
		return nil
	}
	qos := defined[name]
	if qos == nil {
		return pb.Invalid.Errorf("there is no qos %.70q: choose from %s", name, strings.Join(slices.Sorted(maps.Keys(defined)), ", "))
	}
	allowed := len(qos.Users)+len(qos.Accounts) == 0 || slices.Contains(qos.Users, user)
	for account := range s.Accounts.Account(request.GetAccount()).Upward() {
		allowed = allowed || slices.Contains(qos.Accounts, account.Name)
	}
	if !allowed {
		return pb.Denied.Errorf("qos %s is not open to %s with this account: choose another, or ask an admin", name, user)
	}
	return nil
}

func fitBands(bands []*policy.SizeBand, request *pb.Request, least Demand, askedWallS int64) error {
	if len(bands) == 0 {
		return nil
	}
	found := slices.IndexFunc(bands, func(band *policy.SizeBand) bool { return band.Holds(least.Nodes, least.CPUs) })
	if found < 0 {
		return pb.OverLimit.Errorf("%d nodes and %d CPUs are more than this site admits for one job: ask for fewer, or ask an admin", least.Nodes, least.CPUs)
	}
	narrowNodes(request, bands[len(bands)-1].Nodes)
	return fitWall(request, askedWallS, bands[found].Wall.Seconds(), "a job of this size")
}

func narrowNodes(request *pb.Request, most int64) {
	if most > 0 && int64(request.GetMaxNodes()) > most {
		request.MaxNodes = uint32(most)
	}
}

func fitWall(request *pb.Request, askedS, longestS int64, scope string) error {
	if askedS > longestS {
		return pb.OverLimit.Errorf("a wall limit of %v is over the %v allowed for %s: ask for less time, or ask an admin",
			time.Duration(askedS)*time.Second, time.Duration(longestS)*time.Second, scope)
	}
	request.WallLimitS = min(request.GetWallLimitS(), longestS)
	return nil
}

// everAdmits refuses a step that would be over a limit even with nothing else running.
func (b *bound) everAdmits(request *pb.Request, least Demand, usageFactor float64) error {
	reason := b.checkAmounts(b.enforced, [resources]int64{}, least)
	if reason == nil {
		reason = new(runMinutes).check(b, b.enforced, weigh(least, usageFactor), state.Seconds(request.GetWallLimitS()), 0)
	}
	if reason != nil {
		return pb.OverLimit.Errorf("the job could never start: %s; ask for less, or ask an admin", accounts.Explain(reason))
	}
	if b.enforced.Has(policy.NodeCount) {
		narrowNodes(request, b.caps.Value[policy.NodeCount])
	}
	return nil
}

// Admit refuses a screened job that would pass a queue limit, at a site that does not park such jobs.
func (l *Ledger) Admit(user string, job *pb.JobSpec) error {
	if set := &l.state.Policy.Limits; set.Used()&policy.QueueLimits == 0 || set.OverQueueLimit == policy.Park {
		return nil
	}
	added := map[*counter]int64{}
	for _, spec := range job.GetSteps() {
		b := l.bind(accounts.OwnerOf(user, spec.GetRequest()))
		for i, count := range b.counters {
			added[count] += int64(job.StepsOf(spec))
			for _, use := range [...]struct {
				limit   policy.Limit
				present int64
			}{{policy.QueuedJobs, count.waiting + count.running}, {policy.WaitingJobs, count.waiting}} {
				if shared := b.shared[i]; shared.enforced.Has(use.limit) && use.present+added[count] > shared.caps.Value[use.limit] {
					return pb.OverLimit.Errorf("%s has %d jobs, and %d more would pass its %s limit of %d: submit again when some have ended",
						shared.scope, use.present, added[count], use.limit, shared.caps.Value[use.limit])
				}
			}
		}
	}
	return nil
}

// CheckName refuses a name that is not that of a limit which a step can be exempted from.
func CheckName(name string) error {
	if policy.IsLimitName(name) {
		return nil
	}
	return pb.Invalid.Errorf("there is no limit %.70q: choose from %s, %s, %s or %s",
		name, strings.Join(policy.LimitNames[:policy.Wall], ", "), policy.Overdrawn, policy.Suspended, policy.AllLimits)
}
