// Package llhistory converts the stanzas of LoadLeveler's `llsummary -l` to the Standard Workload
// Format, by the rules that the Parallel Workloads Archive gives for the PIK log. The format is
// pieced together from indirect sources: no real log was available.
package llhistory

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/swf"
)

// Count is a kind of step or of repair that a conversion counts.
type Count int

// The counts, in the order they are reported.
const (
	Read Count = iota
	Written
	Idle
	Unfinished
	Repeated
	NoQueueDate
	TooManyProcs
	NoProcs
	NoStart
	StartFromCPUTime
	StartFromSubmit
	NegativeRun
	NegativeRunOverMinute
	NegativeRunUnknown
	NegativeWait
	NegativeWaitOverMinute
	NegativeWaitUnknown
	CPUOverRun
	CPUOverRunByMinute
	ZeroCPU
	NoClass
	counts
)

func (c Count) String() string {
	return [counts]string{
		"steps read", "steps written", "idle, dropped", "otherwise unfinished, dropped", "repeated, dropped", "with no queue date, dropped",
		"more processors than the machine had, set to its size", "processors missing",
		"start time missing", "  worked out from the CPU time", "  set to the submit time",
		"negative run time, set to 0", "  by more than a minute", "  by more than 1 h 5 min, set to unknown",
		"negative wait, set to 0", "  by more than a minute", "  by more than 1 h 5 min, set to unknown",
		"more CPU time for each processor than run time", "  by more than a minute", "no CPU time, set to unknown", "class missing",
	}[c]
}

// Converter gathers steps from any number of files into one log.
type Converter struct {
	MachineProcs int64
	// Zone, if set, gives the meaning of its own abbreviations, and of dates with none.
	Zone   *time.Location
	Counts [counts]int

	steps []step
	seen  map[stepKey]bool
	// last holds the latest step of each job, as an index into steps.
	last                            map[stepKey]int
	users, groups, commands, queues swf.Numbers
}

// stepKey tells apart the jobs that had one id before and after the numbers wrapped round.
type stepKey struct {
	id     string
	queued int64
}

type step struct {
	swf.Record
	// start and end are Unix times, or Unknown.
	start, end int64
	// previous is the index of the step before it in its job, or Unknown.
	previous int
}

// Read adds the steps of one file. Its errors name the file and line.
func (c *Converter) Read(name string, input io.Reader) error {
	if c.seen == nil {
		c.seen, c.last = map[stepKey]bool{}, map[stepKey]int{}
	}
	return eachStanza(name, input, c.Zone, func(s *stanza) error {
		c.Counts[Read]++
		c.add(s)
		return s.err
	})
}

func (c *Converter) add(s *stanza) {
	r, status := swf.Blank(), strings.ToLower(s.get("status").text)
	r.Submit, r.Status = int64(s.read("queue date", s.parseDate)), statusOf(s, status)
	key := stepKey{strings.Clone(s.id), r.Submit}
	switch {
	case status == "idle":
		c.Counts[Idle]++
	case r.Status == swf.Unknown:
		c.Counts[Unfinished]++
	case r.Submit == swf.Unknown:
		c.Counts[NoQueueDate]++
	case c.seen[key]:
		c.Counts[Repeated]++
	default:
		c.seen[key] = true
		added := step{Record: r, start: int64(s.read("start time", s.parseDate)), end: int64(s.read("completion date", s.parseDate)), previous: swf.Unknown}
		c.describe(&added, s)
		c.repairTimes(&added, status == "completed")
		job := stepKey{strings.Clone(s.jobID), r.Submit}
		if previous, found := c.last[job]; found && s.jobID != "" {
			added.previous = previous
		}
		c.last[job], c.steps = len(c.steps), append(c.steps, added)
	}
}

// statusOf returns Unknown for a step that has not ended.
func statusOf(s *stanza, status string) int64 {
	switch status {
	case "completed":
		if s.read("completion code", parseNumber) == 0 {
			return swf.Completed
		}
		return swf.Failed
	case "removed", "not run", "canceled", "cancelled", "terminated":
		return swf.Cancelled
	case "submission error", "rejected", "vacated":
		return swf.Failed
	}
	return swf.Unknown
}

func (c *Converter) describe(r *step, s *stanza) {
	r.User = c.users.Of(s.get("submitting userid", "submitting user id", "owner").text)
	r.Group = c.groups.Of(s.get("submitting groupid", "submitting group id", "unix group").text)
	r.Executable, r.Queue = c.commands.Of(s.get("cmd").text), c.queues.Of(s.get("class").text)
	r.RequestedTime = int64(s.read("wall clk hard limit", parseSeconds))
	if r.Queue == swf.Unknown {
		c.Counts[NoClass]++
	}
	if r.Procs = 1; !strings.EqualFold(s.get("step type").text, "serial") {
		r.Procs = int64(s.read("min processors", parseNumber))
	}
	if r.Procs <= 0 {
		c.Counts[NoProcs]++
		r.Procs = swf.Unknown
	} else if r.Procs > c.MachineProcs {
		c.Counts[TooManyProcs]++
		r.Procs = c.MachineProcs
	}
	r.RequestedProcs = r.Procs
	cpu, memory := s.read("step total time", parseSeconds), s.read("step real memory", parseKB)
	if user := s.read("step user time", parseSeconds); cpu == swf.Unknown && user != swf.Unknown {
		cpu = user + max(s.read("step system time", parseSeconds), 0)
	}
	if cpu == 0 {
		c.Counts[ZeroCPU]++
	}
	if cpu > 0 && r.Procs > 0 {
		r.CPUTime = int64(math.Ceil(cpu / float64(r.Procs)))
	}
	if memory > 0 && r.Procs > 0 {
		r.MemoryKB = int64(memory) / r.Procs
	}
}

func (c *Converter) repairTimes(r *step, ran bool) {
	if r.start == swf.Unknown {
		c.Counts[NoStart]++
		switch {
		case r.end != swf.Unknown && r.CPUTime > 0:
			c.Counts[StartFromCPUTime]++
			r.start = max(r.end-r.CPUTime, min(r.Submit, r.end))
		case ran:
			c.Counts[StartFromSubmit]++
			r.start = r.Submit
		default:
			return // it was removed before it started
		}
	}
	r.Wait = c.notNegative(r.start-r.Submit, NegativeWait)
	if r.end != swf.Unknown {
		r.Run = c.notNegative(r.end-r.start, NegativeRun)
	}
	if extra := r.CPUTime - r.Run; r.Run != swf.Unknown && extra > 0 {
		if c.Counts[CPUOverRun]++; extra > 60 {
			c.Counts[CPUOverRunByMinute]++
		}
	}
}

// notNegative allows for clocks that disagree, or have changed by an hour. kind is followed by its two finer counts.
func (c *Converter) notNegative(seconds int64, kind Count) int64 {
	if seconds >= 0 {
		return seconds
	}
	c.Counts[kind]++
	if seconds < -65*60 {
		c.Counts[kind+2]++
		return swf.Unknown
	}
	if seconds < -60 {
		c.Counts[kind+1]++
	}
	return 0
}

// Write prints the log, in order of submission.
func (c *Converter) Write(out io.Writer) error {
	if len(c.steps) == 0 {
		return errors.New("none of the steps had ended, so there is nothing to write")
	}
	order := make([]*step, len(c.steps))
	for i := range c.steps {
		order[i] = &c.steps[i]
	}
	slices.SortStableFunc(order, func(a, b *step) int { return cmp.Compare(a.Submit, b.Submit) })
	c.Counts[Written] = len(order)
	first := order[0].Submit
	log := swf.NewWriter(out, append([]swf.Field{
		{Name: "Version", Value: "2.2"}, {Name: "Note", Value: "Converted from LoadLeveler accounting stanzas"},
		{Name: "MaxJobs", Value: strconv.Itoa(len(order))}, {Name: "MaxProcs", Value: strconv.FormatInt(c.MachineProcs, 10)},
		{Name: "UnixStartTime", Value: strconv.FormatInt(first, 10)},
	}, c.queues.Fields("Queue")...)...)
	for i, s := range order {
		s.Number = int64(i + 1)
		record := s.Record
		if record.Submit -= first; s.previous != swf.Unknown {
			before := &c.steps[s.previous] // submitted in the same second, and so numbered already
			if record.Preceding = before.Number; before.end != swf.Unknown && s.start != swf.Unknown {
				record.ThinkTime = max(s.start-before.end, 0)
			}
		}
		log.Write(record)
	}
	return log.Flush()
}
