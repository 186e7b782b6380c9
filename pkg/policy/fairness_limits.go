package policy

import "slices"

// Limits are set at levels. Of the Job and EachUser limits, the first level that sets one wins, even
// if it is looser: class, QOS, user, group, the account and those above it, the whole site. Every Total holds.
// In each map the name "*" stands for any that has no table of its own.
type Limits struct {
	Level
	// OverQueueLimit is what happens to a job past queued_jobs or waiting_jobs.
	OverQueueLimit Overflow          `toml:"over_queue_limit"`
	Class          map[string]*Level `toml:"class"`
	QOS            map[string]*Level `toml:"qos"`
	User           map[string]*Level `toml:"user"`
	Group          map[string]*Level `toml:"group"`
	Account        map[string]*Level `toml:"account"`

	used LimitSet
}

// Used holds the limits that are set at any level.
func (l *Limits) Used() LimitSet { return l.used }

// Level is the limits on the steps of one class, QOS, user, group or account, or on all.
type Level struct {
	Job      Caps `toml:"job"`
	EachUser Caps `toml:"each_user"`
	Total    Caps `toml:"total"`
}

// Overflow is the fate of a job past a queue limit.
type Overflow uint8

// The fates.
const (
	Refuse Overflow = iota
	// Park accepts the job, and keeps it from the scheduler until there is room.
	Park
)

// UnmarshalText reads the name.
func (o *Overflow) UnmarshalText(text []byte) error { return choose(o, text, "refuse", "park") }

// Unlimited as the value of a limit lifts the one that a later level sets.
const Unlimited = -1

// Caps are the values of limits. Each step of a job counts as a job.
type Caps struct {
	RunningJobs *int64 `toml:"running_jobs"`
	// QueuedJobs counts the waiting and the running.
	QueuedJobs   *int64  `toml:"queued_jobs"`
	WaitingJobs  *int64  `toml:"waiting_jobs"`
	JobsPerWeek  *int64  `toml:"jobs_per_week"`
	JobsPerMonth *int64  `toml:"jobs_per_month"`
	Nodes        *int64  `toml:"nodes"`
	CPUs         *int64  `toml:"cpus"`
	Memory       *Memory `toml:"memory"`
	GPUs         *int64  `toml:"gpus"`
	// The run minutes are amounts held times the minutes left to the wall limit.
	NodeRunMinutes     *int64    `toml:"node_run_minutes"`
	CPURunMinutes      *int64    `toml:"cpu_run_minutes"`
	MemoryGBRunMinutes *int64    `toml:"memory_gb_run_minutes"`
	GPURunMinutes      *int64    `toml:"gpu_run_minutes"`
	Wall               *Duration `toml:"wall"`

	// Set holds the limits that have a value, and Value their values: memory in MB, wall in seconds.
	Set   LimitSet          `toml:"-"`
	Value [LimitCount]int64 `toml:"-"`
}

// Limit is one kind of limit.
type Limit uint8

// The limits, in the order of Caps. The run minutes follow the order of their resources.
const (
	RunningJobs Limit = iota
	QueuedJobs
	WaitingJobs
	JobsPerWeek
	JobsPerMonth
	NodeCount
	CPUCount
	MemoryMB
	GPUCount
	NodeRunMinutes
	CPURunMinutes
	MemoryGBRunMinutes
	GPURunMinutes
	Wall
	LimitCount
)

// LimitNames are the limits' keys in a policy file.
var LimitNames = [LimitCount]string{
	"running_jobs", "queued_jobs", "waiting_jobs", "jobs_per_week", "jobs_per_month", "nodes", "cpus", "memory", "gpus",
	"node_run_minutes", "cpu_run_minutes", "memory_gb_run_minutes", "gpu_run_minutes", "wall",
}

func (l Limit) String() string { return LimitNames[l] }

// LimitSet is a set of limits.
type LimitSet uint16

// Sets of related limits.
const (
	QueueLimits     LimitSet = 1<<QueuedJobs | 1<<WaitingJobs
	PeriodLimits    LimitSet = 1<<JobsPerWeek | 1<<JobsPerMonth
	ResourceLimits  LimitSet = 1<<NodeCount | 1<<CPUCount | 1<<MemoryMB | 1<<GPUCount
	RunMinuteLimits          = ResourceLimits << (NodeRunMinutes - NodeCount)
)

// Has says whether a limit is in the set.
func (s LimitSet) Has(limit Limit) bool { return s&(1<<limit) != 0 }

// check fills Set and Value.
func (caps *Caps) check(c *checker, key string, allowed LimitSet, otherwise string) {
	var memory, wall *int64
	if caps.Memory != nil {
		memory = new(int64(*caps.Memory))
	}
	if caps.Wall != nil {
		wall = new(caps.Wall.Seconds())
	}
	for i, value := range [LimitCount]*int64{
		caps.RunningJobs, caps.QueuedJobs, caps.WaitingJobs, caps.JobsPerWeek, caps.JobsPerMonth, caps.Nodes, caps.CPUs, memory, caps.GPUs,
		caps.NodeRunMinutes, caps.CPURunMinutes, caps.MemoryGBRunMinutes, caps.GPURunMinutes, wall,
	} {
		const most = 1e10
		switch limit := Limit(i); {
		case value == nil:
		case !allowed.Has(limit):
			c.fail(key+"."+limit.String(), "%s", otherwise)
		case *value < Unlimited || *value > most:
			c.fail(key+"."+limit.String(), "write an amount from 0 to %d, or -1 for no limit", int64(most))
		default:
			caps.Set, caps.Value[limit] = caps.Set|1<<limit, *value
		}
	}
}

func (l *Limits) checkLevel(c *checker, key string, level *Level) {
	const forOne, forMany = ResourceLimits | 1<<Wall, ^LimitSet(1 << Wall)
	level.Job.check(c, key+".job", forOne, "this limit is on many jobs together: put it under each_user or total")
	level.EachUser.check(c, key+".each_user", forMany, "this limit is on one job: put it under job")
	level.Total.check(c, key+".total", forMany, "this limit is on one job: put it under job")
	l.used |= level.Job.Set | level.EachUser.Set | level.Total.Set
}

func (p *Policy) checkLimits(c *checker) {
	l := &p.Limits
	l.checkLevel(c, "limits", &l.Level)
	kinds := []string{"class", "qos", "user", "group", "account"}
	for i, levels := range []map[string]*Level{l.Class, l.QOS, l.User, l.Group, l.Account} {
		for name, level := range filled(levels) {
			key := "limits." + kinds[i] + "." + name
			l.checkLevel(c, key, level)
			switch {
			case kinds[i] == "user" && level.Total.Set != 0:
				c.fail(key+".total", "a user's own limits go under each_user, where they replace the site's")
			case name == "*":
			case kinds[i] == "class":
				p.checkClassName(c, key, name)
			case kinds[i] == "qos" && p.QOS[name] == nil:
				c.fail(key, "there is no qos %q: add [qos.%s]", name, name)
			}
		}
	}
}

// IsLimitName says whether an admin can exempt a step from a limit of this name.
func IsLimitName(name string) bool {
	return slices.Contains(LimitNames[:Wall], name) || name == AllLimits || name == Overdrawn || name == Suspended
}

// Names of limits beside LimitNames.
const (
	AllLimits = "all"
	Overdrawn = "overdrawn"
	Suspended = "suspended"
)
