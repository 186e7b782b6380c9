package loadleveler

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var llstatus = command{
	name: "llstatus", operands: "[HOST...]", summary: "List nodes",
	about: "Lists the nodes and what they are doing.\n\n" +
		"Fields: %n name, %scs schedd state, %sca schedd available, %inq steps, %act steps running, %sts startd state,\n" +
		"%sta startd available, %r tasks, %l load, %i keyboard idle, %a architecture, %o system, %cpu CPUs,\n" +
		"%m memory in MB, %d disk in KB, %mt most tasks.",
	options: []option{
		{"-l", "", none, "list everything about each node"}, {"-R", "", none, "list resources, as (free,total)"}, formatted, raw, onCluster,
	},
	examples: "    llstatus\n    llstatus -R node03\n    llstatus -r %n %cpu %sts",
	run:      listNodes,
}

// neverTouched is the keyboard idle time of a node with no keyboard in use.
const neverTouched = 9999

func isUp(n *pb.NodeInfo) bool { return n.GetConnected() && n.GetMode() != pb.NodeMode_NODE_MODE_DOWN }

func startdState(n *pb.NodeInfo) string {
	switch {
	case !isUp(n):
		return "Down"
	case n.GetMode() == pb.NodeMode_NODE_MODE_DRAINED:
		return "Drain"
	case n.GetSteps() == 0:
		return "Idle"
	case n.GetUsedCpus() >= n.GetSpec().GetCpus():
		return "Busy"
	}
	return "Running"
}

func arch(n *pb.NodeInfo) string { return strings.ToUpper(n.GetSpec().GetArch()) }

func opSys(n *pb.NodeInfo) string {
	return choose(n.GetSpec().GetOs() == "linux", "Linux2", n.GetSpec().GetOs())
}

func nodeColumns() []column[*pb.NodeInfo] {
	type node = *pb.NodeInfo
	number := func(value func(node) uint32) func(node) string {
		return func(n node) string { return strconv.Itoa(int(value(n))) }
	}
	cpus := number(func(n node) uint32 { return n.GetSpec().GetCpus() })
	return []column[node]{
		{"%n", "Name", 25, func(n node) string { return n.GetSpec().GetName() }},
		{"%scs", "Schedd", 6, func(n node) string { return choose(isUp(n), "Avail", "Down") }},
		{"%sca", "ScheddAvail", 11, func(n node) string { return choose(isUp(n), "1", "0") }},
		{"%inq", "InQ", -3, number(node.GetSteps)},
		{"%act", "Act", -4, number(node.GetSteps)},
		{"%sts", "Startd", 6, startdState},
		{"%sta", "StartdAvail", 11, func(n node) string { return choose(isUp(n), "1", "0") }},
		{"%r", "Run", -3, number(node.GetTasks)},
		{"%l", "LdAvg", 5, func(n node) string { return strconv.FormatFloat(n.GetLoad(), 'f', 2, 64) }},
		{"%i", "Idle", -4, number(func(n node) uint32 {
			if idle := n.GetKeyboardIdleS(); idle > 0 && idle < neverTouched {
				return uint32(idle)
			}
			return neverTouched
		})},
		{"%a", "Arch", 9, arch},
		{"%o", "OpSys", 5, opSys},
		{"%cpu", "Cpus", 4, cpus},
		{"%m", "Memory", 8, func(n node) string { return strconv.FormatUint(n.GetSpec().GetMemoryMb(), 10) }},
		{"%d", "Disk", 10, func(n node) string { return strconv.FormatUint(n.GetSpec().GetDiskKb(), 10) }},
		{"%mt", "MaxTasks", 8, cpus},
	}
}

func listNodes(ctx context.Context, in *invocation) error {
	table, err := newListing(in, nodeColumns(), "%n %scs %inq %act %sts %r %l %i %a %o")
	if err != nil {
		return err
	}
	response, err := cli.NamedNodes(ctx, in.Client, in.operands)
	if err != nil {
		return err
	}
	out := cli.Stdout()
	switch nodes := response.GetNodes(); {
	case in.has("-l"):
		for _, node := range nodes {
			writeNode(out, node)
		}
	case in.has("-R"):
		fmt.Fprintf(out, "%-30s Consumable Resource(Available, Total)\n%s %s\n", "Machine", strings.Repeat("-", 30), strings.Repeat("-", 49))
		for _, node := range nodes {
			fmt.Fprintf(out, "%-30s %s\n", cli.Text(node.GetSpec().GetName())+choose(isUp(node), "", "#"), consumables(node))
		}
	default:
		if !table.raw {
			table.headings(out)
		}
		for _, node := range nodes {
			table.row(out, node)
		}
		if !table.raw && !in.has(formatted.flag) && len(in.operands) == 0 {
			writeTotals(out, response)
		}
	}
	return out.Flush()
}

func consumables(node *pb.NodeInfo) string {
	spec := node.GetSpec()
	gigabytes := func(mb uint64) float64 { return float64(mb) * float64(jobfile.MB) / float64(jobfile.GB) }
	text := fmt.Sprintf("ConsumableCpus(%d,%d) ConsumableMemory(%.3f gb,%.3f gb)", spec.GetCpus()-min(node.GetUsedCpus(), spec.GetCpus()), spec.GetCpus(),
		gigabytes(spec.GetMemoryMb()-min(node.GetUsedMemoryMb(), spec.GetMemoryMb())), gigabytes(spec.GetMemoryMb()))
	if gpus := spec.GetGpus(); gpus > 0 {
		text += fmt.Sprintf(" ConsumableGpus(%d,%d)", gpus-min(node.GetUsedGpus(), gpus), gpus)
	}
	return text
}

func writeNode(out *bufio.Writer, node *pb.NodeInfo) {
	spec := node.GetSpec()
	fmt.Fprintln(out, strings.Repeat("=", 79))
	for _, line := range []struct {
		name  string
		value any
	}{
		{"Name", spec.GetName()}, {"Machine", spec.GetName()}, {"Arch", arch(node)}, {"OpSys", opSys(node)},
		{"Domain", spec.GetDomain()}, {"State", startdState(node)}, {"Reason", node.GetReason()},
		{"StartdAvail", choose(isUp(node), "1", "0")}, {"Cpus", spec.GetCpus()}, {"Max_Starters", spec.GetCpus()},
		{"Memory", fmt.Sprint(spec.GetMemoryMb(), " mb")}, {"Disk", fmt.Sprint(spec.GetDiskKb(), " kb")},
		{"LoadAvg", fmt.Sprintf("%.6f", node.GetLoad())}, {"KeyboardIdle", node.GetKeyboardIdleS()},
		{"Running", node.GetTasks()}, {"Total Jobs", node.GetSteps()}, {"Feature", strings.Join(spec.GetFeatures(), " ")},
		{"ConfiguredClasses", strings.Join(node.GetClasses(), " ")}, {"ConsumableResources", consumables(node)},
	} {
		fmt.Fprintf(out, "%-19s = %s\n", line.name, cli.Text(fmt.Sprint(line.value)))
	}
	fmt.Fprintln(out)
}

type machineTotals struct{ machines, steps, tasks uint32 }

func (t machineTotals) plus(node *pb.NodeInfo) machineTotals {
	return machineTotals{t.machines + 1, t.steps + node.GetSteps(), t.tasks + node.GetTasks()}
}

func (t machineTotals) write(out *bufio.Writer, label string) {
	fmt.Fprintf(out, "%-22s %6d machines %6d  jobs %6d  running tasks\n", cli.Text(label), t.machines, t.steps, t.tasks)
}

func writeTotals(out *bufio.Writer, response *pb.NodesResponse) {
	var all machineTotals
	var absent []string
	byKind := map[string]machineTotals{}
	for _, node := range response.GetNodes() {
		kind := arch(node) + "/" + opSys(node)
		all, byKind[kind] = all.plus(node), byKind[kind].plus(node)
		if !node.GetConnected() {
			absent = append(absent, cli.Text(node.GetSpec().GetName()))
		}
	}
	fmt.Fprintln(out)
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		byKind[kind].write(out, kind)
	}
	all.write(out, "Total Machines")
	fmt.Fprintf(out, "\nThe Central Manager is defined on %s\n\nThe BACKFILL scheduler is in use\n\n", response.GetCluster())
	if len(absent) == 0 {
		fmt.Fprintln(out, "All machines on the machine_list are present.")
	} else {
		fmt.Fprintf(out, "The following machines are absent:\n%s\n", strings.Join(absent, "\n"))
	}
}
