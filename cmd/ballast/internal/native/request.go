package native

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// changes are what the flags of submit and edit do to a step, in the order given.
type changes []func(*pb.StepSpec)

func (c changes) apply(step *pb.StepSpec) {
	if step.Request == nil {
		step.Request = &pb.Request{}
	}
	for _, change := range c {
		change(step)
	}
}

// addChange defines a flag that sets part of a step.
func addChange[T any](c *changes, flags *pflag.FlagSet, name, short, usage string, read func(string) (T, error), set func(*pb.StepSpec, T)) {
	flags.FuncP(name, short, usage, func(text string) error {
		value, err := read(text)
		*c = append(*c, func(step *pb.StepSpec) { set(step, value) })
		return err
	})
}

// addSwitch is addChange for a flag with no value.
func addSwitch(c *changes, flags *pflag.FlagSet, name, usage string, set func(*pb.StepSpec)) {
	flags.BoolFunc(name, usage, func(text string) error {
		on, err := strconv.ParseBool(text)
		if on {
			*c = append(*c, set)
		}
		return err
	})
}

func (c *changes) addRequestFlags(flags *pflag.FlagSet) {
	type step = *pb.StepSpec
	addChange(c, flags, "class", "", "the `class` to run in", readText, func(s step, v string) { s.Request.Class = v })
	addChange(c, flags, "account", "A", "the `account` to charge", readText, func(s step, v string) { s.Request.Account = v })
	addChange(c, flags, "qos", "", "the quality of service, by `name`", readText, func(s step, v string) { s.Request.Qos = v })
	addChange(c, flags, "reservation", "", "the reservation to run in, by `name`", readText, func(s step, v string) { s.Request.Reservation = v })
	addChange(c, flags, "time", "t", "the wall `limit`: 90m, 2d, 1:30:00 or unlimited", readWallLimit, func(s step, v int64) { s.Request.WallLimitS = v })
	addChange(c, flags, "cpus", "c", "the `number` of CPUs for each task", readCount, func(s step, v uint32) { s.Request.CpusPerTask = v })
	addChange(c, flags, "gpus", "", "the `number` of GPUs for each task", readCount, func(s step, v uint32) { s.Request.GpusPerTask, s.Request.GpusPerNode = v, 0 })
	addChange(c, flags, "memory", "m", "the `amount` of memory for each task: 500MB, 2GB", readMemory, func(s step, v uint64) {
		s.Request.MemoryPerTaskMb, s.Request.MemoryPerNodeMb = v, 0
	})
	addChange(c, flags, "requirements", "", "an `expression` that the nodes must meet", readText, func(s step, v string) { s.Request.Requirements = v })
	addChange(c, flags, "priority", "", "a `number` from 0 to 100 that orders your own steps", readPriority, func(s step, v uint32) { s.UserPriority = &v })
	addChange(c, flags, "start", "", "not before this `time`: now, +2h or \"2031-04-01 06:00\"", readStart, func(s step, v int64) { s.StartAfterMs = v })
	addChange(c, flags, "comment", "", "a `text` to show with the step", readText, func(s step, v string) { s.Comment = v })
}

// layout is the flags that say how many tasks run on how many nodes. Either replaces a step's whole layout.
type layout struct{ nodes, tasks uint32 }

func (l *layout) addLayoutFlags(flags *pflag.FlagSet) {
	counter := func(into *uint32) func(string) error {
		return func(text string) (err error) {
			*into, err = readCount(text)
			return err
		}
	}
	flags.FuncP("nodes", "N", "the `number` of nodes; one task on each, unless --tasks is given too", counter(&l.nodes))
	flags.FuncP("tasks", "n", "the `number` of tasks; wherever there is room, unless --nodes is given too", counter(&l.tasks))
}

func (l layout) apply(request *pb.Request) {
	if l == (layout{}) {
		return
	}
	request.MinNodes, request.MaxNodes, request.TotalTasks = l.nodes, l.nodes, l.tasks
	request.TasksPerNode, request.Blocking, request.NodeTasks = 0, 0, nil
	if l.tasks == 0 {
		request.TasksPerNode = 1
	}
}

func readText(text string) (string, error) {
	if text == "" {
		return "", errors.New("give a value")
	}
	return text, nil
}

func readCount(text string) (uint32, error) { return jobfile.Count(text, 1) }

func readPriority(text string) (uint32, error) {
	priority, err := jobfile.Count(text, 0)
	if err != nil || priority > loadleveler.MaxPriority {
		return 0, fmt.Errorf("give a whole number from 0 to %d", loadleveler.MaxPriority)
	}
	return priority, nil
}

func readMemory(text string) (uint64, error) {
	return loadleveler.Resource{Name: "memory", Count: text}.Megabytes()
}

func readWallLimit(text string) (int64, error) {
	if strings.EqualFold(text, "unlimited") {
		return loadleveler.Unlimited, nil
	}
	return readSeconds(text)
}

func readSeconds(text string) (int64, error) {
	if strings.Trim(text, "0123456789") == "" {
		return 0, errors.New("add a unit, as in 30s, 30m or 30h: a bare number means seconds in LoadLeveler and minutes in Slurm")
	}
	var length policy.Duration
	if err := length.UnmarshalText([]byte(text)); err != nil {
		return 0, err
	}
	if length.Seconds() == 0 {
		return 0, errors.New("give at least a second")
	}
	return length.Seconds(), nil
}

func readStart(text string) (int64, error) {
	if strings.EqualFold(text, "now") {
		return time.Now().UnixMilli(), nil
	}
	if length, relative := strings.CutPrefix(text, "+"); relative {
		seconds, err := readSeconds(length)
		return time.Now().UnixMilli() + 1000*seconds, err
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if start, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			return start.UnixMilli(), nil
		}
	}
	return 0, errors.New(`write now, a delay such as +2h, or a date such as "2031-04-01 06:00"`)
}
