package loadleveler

import (
	"cmp"
	"iter"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// reading is what a file says of one step. Outside scripts depend on its JSON form.
type reading struct {
	StepName     string  `json:"step_name"`
	Class        string  `json:"class"`
	MinNodes     *uint64 `json:"min_nodes"`
	MaxNodes     *uint64 `json:"max_nodes"`
	MinTasks     uint64  `json:"min_tasks"`
	MaxTasks     uint64  `json:"max_tasks"`
	CPUsPerTask  uint32  `json:"cpus_per_task"`
	MemMBPerTask *uint64 `json:"mem_mb_per_task"`
	WallHardS    *uint64 `json:"wall_hard_s"`
	Dependency   *string `json:"dependency"`
}

func readings(job *pb.JobSpec) iter.Seq[reading] {
	return func(yield func(reading) bool) {
		bare := strings.NewReplacer(" ", "", "\t", "", "(", "", ")", "")
		number := 0
		for _, step := range job.GetSteps() {
			request := step.GetRequest()
			least, most := loadleveler.Nodes(request)
			r := reading{
				Class:    cmp.Or(request.GetClass(), loadleveler.DefaultClass),
				MinNodes: cli.OrNull(uint64(least)), MaxNodes: cli.OrNull(uint64(most)),
				CPUsPerTask:  max(request.GetCpusPerTask(), 1),
				MemMBPerTask: cli.OrNull(request.GetMemoryPerTaskMb()),
				WallHardS:    cli.OrNull(uint64(max(request.GetWallLimitS(), 0))),
				Dependency:   cli.OrNull(bare.Replace(step.GetDependencyText())),
			}
			r.MinTasks, r.MaxTasks = loadleveler.Tasks(request)
			for range job.StepsOf(step) {
				if r.StepName = cmp.Or(step.GetName(), strconv.Itoa(number)); !yield(r) {
					return
				}
				number++
			}
		}
	}
}

// PrintSteps lists what each step of a job asks for, before the site's defaults.
func PrintSteps(job *pb.JobSpec, asJSON bool) error {
	if asJSON {
		array := cli.NewJSONArray()
		for r := range readings(job) {
			if err := array.Add(r); err != nil {
				return err
			}
		}
		return array.Close()
	}
	number := func(n *uint64) string {
		if n == nil {
			return "-"
		}
		return strconv.FormatUint(*n, 10)
	}
	span := func(least, most *uint64) string {
		if number(least) == number(most) {
			return number(least)
		}
		return number(least) + "-" + number(most)
	}
	table := cli.NewTable("STEP", "CLASS", "NODES", "TASKS", "CPUS/TASK", "MB/TASK", "WALL SECONDS", "DEPENDENCY")
	for r := range readings(job) {
		table.Row(r.StepName, r.Class, span(r.MinNodes, r.MaxNodes), span(&r.MinTasks, &r.MaxTasks), strconv.Itoa(int(r.CPUsPerTask)),
			number(r.MemMBPerTask), number(r.WallHardS), *cmp.Or(r.Dependency, new("-")))
	}
	return table.Flush()
}
