package policy

import (
	"maps"
	"math"
	"path/filepath"
	"slices"
	"time"
)

// Fairness is the part of the policy about usage, shares and limits: see docs/fairshare.md.
type Fairness struct {
	Fairshare Fairshare `toml:"fairshare"`
	Priority  Priority  `toml:"priority"`
	// QOS is empty at a site that accepts any name for a quality of service.
	QOS         map[string]*QOS `toml:"qos"`
	Limits      Limits          `toml:"limits"`
	Admission   Admission       `toml:"admission"`
	Allocations Allocations     `toml:"allocations"`
}

func defaultFairness() Fairness {
	return Fairness{
		Fairshare:   Fairshare{HalfLife: Duration(7 * 24 * time.Hour), Refresh: Duration(5 * time.Second)},
		Priority:    defaultPriority(),
		Allocations: Allocations{PeriodMonths: 12, FirstMonth: 1, OverdrawnLevel: 5, OverdrawnRunningJobs: 1, SuspendAtPercent: 100},
	}
}

// Fairshare says how usage is charged and forgotten.
type Fairshare struct {
	// HalfLife is zero for usage that never decays.
	HalfLife Duration `toml:"half_life"`
	// Refresh is the least time between two sets of standings.
	Refresh Duration `toml:"refresh"`
	Billing Billing  `toml:"billing"`
	// ClassBilling replaces Billing in a class.
	ClassBilling map[string]*Billing `toml:"class_billing"`
}

// Billing gives the billing units that each resource is worth.
type Billing struct {
	// CPU defaults to 1.
	CPU      *float64 `toml:"cpu"`
	MemoryGB float64  `toml:"memory_gb"`
	GPU      float64  `toml:"gpu"`
	Node     float64  `toml:"node"`
	// Resources are licences and the nodes' named resources.
	Resources map[string]float64 `toml:"resources"`
	Combine   Combine            `toml:"combine"`
}

// Combine is how the weighted amounts make one price. Licences are always added.
type Combine uint8

// The ways to combine.
const (
	Sum Combine = iota
	// Max takes the largest of what is on the nodes.
	Max
	// MaxPlusGPUs adds GPUs and named resources to the largest of CPUs, memory and nodes.
	MaxPlusGPUs
)

// UnmarshalText reads the name.
func (c *Combine) UnmarshalText(text []byte) error {
	return choose(c, text, "sum", "max", "max_plus_gpus")
}

// QOS is a quality of service that a job may ask for.
type QOS struct {
	// Priority feeds the qos term of [priority]. Larger is sooner.
	Priority int64 `toml:"priority"`
	// UsageFactor scales the charge and the run minutes. It defaults to 1.
	UsageFactor *float64 `toml:"usage_factor"`
	// OverClass puts its limits before those of the class.
	OverClass bool `toml:"over_class"`
	// With neither Users nor Accounts, anyone may ask for it.
	Users    []string `toml:"users"`
	Accounts []string `toml:"accounts"`
}

// UsageFactor scales what a step of this quality of service is charged.
func (f *Fairness) UsageFactor(qos string) float64 {
	if known := f.QOS[qos]; known != nil && known.UsageFactor != nil {
		return *known.UsageFactor
	}
	return 1
}

// Admission is what a job must satisfy to be queued.
type Admission struct {
	RequireAccount   bool `toml:"require_account"`
	RequireWallLimit bool `toml:"require_wall_limit"`
	// WallLimits go from the smallest jobs up. A job that fits none is refused.
	WallLimits []*SizeBand `toml:"wall_limits"`
	// Filter is a program, with its arguments, that may refuse or change each job.
	Filter []string `toml:"filter"`
}

// SizeBand is the longest wall limit for jobs up to a size. A count of zero bounds nothing.
type SizeBand struct {
	Nodes int64    `toml:"nodes"`
	CPUs  int64    `toml:"cpus"`
	Wall  Duration `toml:"wall"`
}

// Allocations are the rules for projects: accounts that have been granted hours.
type Allocations struct {
	// Periods are PeriodMonths long, and one of them starts in FirstMonth.
	PeriodMonths int `toml:"period_months"`
	FirstMonth   int `toml:"first_month"`

	// DefaultLevel is that of an account with none, and of a user in no account.
	DefaultLevel   int32 `toml:"default_level"`
	OverdrawnLevel int32 `toml:"overdrawn_level"`
	// OverdrawnRunningJobs is for each user in an overdrawn project; -1 is no limit.
	OverdrawnRunningJobs int64 `toml:"overdrawn_running_jobs"`
	// A project is suspended at the first of these overdrafts. Zero leaves one out.
	SuspendAtPercent float64 `toml:"suspend_at_percent"`
	SuspendAtHours   float64 `toml:"suspend_at_hours"`

	// Staff and admins approve ledger entries. Where there is a Committee, only it approves large ones.
	Staff           []string `toml:"staff"`
	Committee       []string `toml:"committee"`
	StaffMoveUpTo   float64  `toml:"staff_move_up_to_hours"`
	StaffGrantUnder float64  `toml:"staff_grant_under_hours"`
}

// IsStaff says whether a user is on the staff or the committee.
func (a *Allocations) IsStaff(user string) bool {
	return slices.Contains(a.Staff, user) || slices.Contains(a.Committee, user)
}

// maxWeight keeps prices and priorities far from overflowing.
const maxWeight = 1e9

func (c *checker) amount(key string, value, most float64) {
	if math.IsNaN(value) || value < 0 || value > most {
		c.fail(key, "%v is out of range: write a number from 0 to %.0f", value, most)
	}
}

func (p *Policy) checkFairness(c *checker) {
	if p.Fairshare.Refresh.Std() < 100*time.Millisecond {
		c.fail("fairshare.refresh", "it must be at least \"100ms\"")
	}
	p.Fairshare.Billing.check(c, "fairshare.billing")
	for name, billing := range filled(p.Fairshare.ClassBilling) {
		p.checkClassName(c, "fairshare.class_billing."+name, name)
		billing.check(c, "fairshare.class_billing."+name)
	}
	for name, qos := range filled(p.QOS) {
		c.amount("qos."+name+".priority", float64(qos.Priority), maxWeight)
		c.amount("qos."+name+".usage_factor", p.UsageFactor(name), 1000)
	}
	p.Priority.check(c)
	p.checkLimits(c)
	p.Admission.check(c)
	p.Allocations.check(c)
}

// filled yields a map's tables in order of name, having made those that the file left empty.
func filled[T any](tables map[string]*T) func(func(string, *T) bool) {
	return func(yield func(string, *T) bool) {
		for _, name := range slices.Sorted(maps.Keys(tables)) {
			if tables[name] == nil {
				tables[name] = new(T)
			}
			if !yield(name, tables[name]) {
				return
			}
		}
	}
}

func (b *Billing) check(c *checker, key string) {
	const most = 1e6
	if b.CPU != nil {
		c.amount(key+".cpu", *b.CPU, most)
	}
	c.amount(key+".memory_gb", b.MemoryGB, most)
	c.amount(key+".gpu", b.GPU, most)
	c.amount(key+".node", b.Node, most)
	for _, name := range slices.Sorted(maps.Keys(b.Resources)) {
		c.amount(key+".resources."+name, b.Resources[name], most)
	}
}

func (a *Admission) check(c *checker) {
	const key = "admission.wall_limits"
	for i, band := range a.WallLimits {
		if band.Wall.Seconds() == 0 || band.Nodes < 0 || band.CPUs < 0 {
			c.fail(key, "entry %d needs a wall, and counts of nodes or cpus above zero", i+1)
		}
		if i > 0 && a.WallLimits[i-1].Holds(unbounded(band.Nodes), unbounded(band.CPUs)) {
			c.fail(key, "entry %d is for no larger jobs than the one before: list the smallest first", i+1)
		}
	}
	if len(a.Filter) > 0 && !filepath.IsAbs(a.Filter[0]) {
		c.fail("admission.filter", "%q must be an absolute path", a.Filter[0])
	}
}

func unbounded(count int64) int64 {
	if count == 0 {
		return math.MaxInt64
	}
	return count
}

// Holds says whether a job of this size is within the band.
func (b *SizeBand) Holds(nodes, cpus int64) bool {
	return nodes <= unbounded(b.Nodes) && cpus <= unbounded(b.CPUs)
}

func (a *Allocations) check(c *checker) {
	if a.PeriodMonths < 1 || 12%a.PeriodMonths != 0 {
		c.fail("allocations.period_months", "it must be 1, 2, 3, 4, 6 or 12")
	}
	if a.FirstMonth < 1 || a.FirstMonth > 12 {
		c.fail("allocations.first_month", "it must be from 1 (January) to 12")
	}
	if a.OverdrawnRunningJobs < Unlimited {
		c.fail("allocations.overdrawn_running_jobs", "write a count, or -1 for no limit")
	}
	if len(a.Committee) > 0 && len(a.Staff) > 0 && a.StaffMoveUpTo+a.StaffGrantUnder == 0 {
		c.fail("allocations.committee", "say what the staff may approve without it, in staff_move_up_to_hours and staff_grant_under_hours")
	}
	c.amount("allocations.default_level", float64(a.DefaultLevel), maxWeight)
	c.amount("allocations.overdrawn_level", float64(a.OverdrawnLevel), maxWeight)
	c.amount("allocations.suspend_at_percent", a.SuspendAtPercent, maxWeight)
	c.amount("allocations.suspend_at_hours", a.SuspendAtHours, maxWeight)
	c.amount("allocations.staff_move_up_to_hours", a.StaffMoveUpTo, maxWeight)
	c.amount("allocations.staff_grant_under_hours", a.StaffGrantUnder, maxWeight)
}
