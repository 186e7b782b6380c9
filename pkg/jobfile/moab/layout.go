package moab

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// maxUnevenNodes bounds a request for groups of nodes that differ, each of which is listed.
const maxUnevenNodes = 1 << 16

// resources are those that mean something only together.
type resources struct {
	groups                                    []group
	procs, perNode                            uint32
	memoryMB, virtualMB, taskMemoryMB, diskMB uint64
	features, hosts, excluded                 []string
}

// group is some nodes that are alike: one part of nodes= or select=.
type group struct {
	nodes, tasks, cpus, gpus, threads uint32
	memoryMB                          uint64
	host                              string
	features                          []string
}

// setNodes reads groups such as 2:ppn=4:gpus=1:fat or node07:ppn=2, with + between them.
func (r *resources) setNodes(text string) error {
	return r.setGroups(text, func(g *group, word string) {
		if g.nodes == 0 {
			g.host, g.nodes = word, 1
		} else if !slices.Contains([]string{"exclusive_process", "exclusive_thread", "default", "shared"}, word) { // GPU modes
			g.features = append(g.features, word)
		}
	})
}

// setChunks reads PBS Pro's 2:ncpus=8:mpiprocs=2:mem=4gb. Each chunk gets a node.
func (r *resources) setChunks(text string) error {
	err := r.setGroups(text, func(g *group, word string) { g.features = append(g.features, word) })
	for i := range r.groups {
		r.groups[i].tasks = max(r.groups[i].tasks, 1)
	}
	return err
}

func (r *resources) setGroups(text string, bareWord func(*group, string)) error {
	r.groups = nil
	for part := range strings.SplitSeq(text, "+") {
		var g group
		for i, word := range strings.Split(part, ":") {
			var err error
			switch name, value, named := strings.Cut(word, "="); {
			case named:
				err = g.set(name, value)
			case i == 0 && strings.Trim(word, "0123456789-") == "":
				g.nodes, err = jobfile.Count(word, 1)
			default:
				bareWord(&g, word)
			}
			if err != nil {
				return err
			}
		}
		g.nodes = max(g.nodes, 1)
		r.groups = append(r.groups, g)
	}
	return nil
}

func (g *group) set(name, value string) (err error) {
	switch strings.ToLower(name) {
	case "ppn", "mpiprocs":
		g.tasks, err = jobfile.Count(value, 1)
	case "ncpus":
		g.cpus, err = jobfile.Count(value, 1)
	case "gpus", "ngpus":
		g.gpus, err = jobfile.Count(value, 0)
	case "mem":
		g.memoryMB, err = megabytes(value)
	case "host":
		g.host = value
	case "ompthreads":
		g.threads, err = jobfile.Count(value, 1)
	default:
		err = fmt.Errorf("%s is none of ppn, gpus, ncpus, mpiprocs, ompthreads, ngpus, mem and host: give other resources after a comma", jobfile.Quote(name))
	}
	return err
}

func (r *resources) apply(step *pb.StepSpec) error {
	request := step.GetRequest()
	tasks, err := r.layout(request)
	if err != nil {
		return err
	}
	step.Launch.Parallel = tasks > 1
	if len(r.groups) > 0 && r.groups[0].threads > 0 {
		step.Launch.Environment = append(step.Launch.Environment, fmt.Sprint("OMP_NUM_THREADS=", r.groups[0].threads))
	}
	// mem= is for the whole job.
	switch whole := cmp.Or(r.memoryMB, r.virtualMB); {
	case request.GetMemoryPerNodeMb() > 0:
	case r.taskMemoryMB > 0 && (whole+tasks-1)/tasks <= r.taskMemoryMB:
		request.MemoryPerTaskMb = r.taskMemoryMB
	case request.GetMaxNodes() == 1:
		request.MemoryPerNodeMb = whole
	default:
		request.MemoryPerTaskMb = (whole + tasks - 1) / tasks
	}
	return r.requirements(request)
}

func (r *resources) layout(request *pb.Request) (tasks uint64, err error) {
	if len(r.groups) == 0 && r.procs > 0 {
		if request.TotalTasks = r.procs; r.perNode > 0 {
			request.MinNodes = (r.procs + r.perNode - 1) / r.perNode
			request.MaxNodes = request.GetMinNodes()
		}
		return uint64(r.procs), nil
	}
	if len(r.groups) == 0 {
		r.groups = []group{{nodes: uint32(max(len(r.hosts), 1))}}
	}
	first, even, nodes := r.groups[0], true, uint64(0)
	for i := range r.groups {
		g := &r.groups[i]
		if g.cpus != first.cpus || g.threads != first.threads || g.gpus != first.gpus || g.memoryMB != first.memoryMB || !slices.Equal(g.features, first.features) ||
			(g.host == "") != (first.host == "") || (g.host != "" || g.cpus > 0) && g.tasks != first.tasks {
			return 0, errors.New("groups of nodes joined by + may differ only in ppn, and named nodes not at all: ask for nodes that are alike")
		}
		if g.host != "" {
			r.hosts = append(r.hosts, g.host)
		}
		even, nodes = even && g.tasks == first.tasks, nodes+uint64(g.nodes)
		tasks += uint64(g.nodes) * uint64(cmp.Or(g.tasks, r.perNode, 1))
	}
	if nodes > maxUnevenNodes && len(r.groups) > 1 {
		return 0, fmt.Errorf("groups joined by + may have at most %d nodes", maxUnevenNodes)
	}
	r.features = append(r.features, first.features...)
	request.GpusPerNode, request.MemoryPerNodeMb = cmp.Or(first.gpus, request.GetGpusPerNode()), first.memoryMB
	if !even {
		for _, g := range r.groups {
			request.NodeTasks = append(request.NodeTasks, slices.Repeat([]uint32{cmp.Or(g.tasks, r.perNode, 1)}, int(g.nodes))...)
		}
		return tasks, nil
	}
	perNode := cmp.Or(first.tasks, r.perNode, 1)
	request.MinNodes, request.MaxNodes, request.CpusPerTask = uint32(nodes), uint32(nodes), (first.cpus+perNode-1)/perNode
	if r.procs == 0 || uint64(r.procs) == tasks {
		request.TasksPerNode = perNode
		return tasks, nil
	}
	if perNode > 1 {
		return 0, fmt.Errorf("procs=%d does not agree with the %d processors of nodes=: keep one of them", r.procs, tasks)
	}
	request.TotalTasks = r.procs
	return uint64(r.procs), nil
}

func (r *resources) requirements(request *pb.Request) (err error) {
	var parts []string
	add := func(attribute, comparison string, names []string) {
		if len(names) > 0 && err == nil {
			var part string
			part, err = jobfile.Among(attribute, comparison, names...)
			parts = append(parts, part)
		}
	}
	for _, feature := range r.features {
		add("Feature", "==", strings.Split(feature, "|"))
	}
	add("Machine", "==", r.hosts)
	add("Machine", "!=", r.excluded)
	if r.diskMB > 0 {
		parts = append(parts, "Disk >= "+strconv.FormatUint(r.diskMB<<10, 10))
	}
	request.Requirements = jobfile.AllOf(parts...)
	return err
}
