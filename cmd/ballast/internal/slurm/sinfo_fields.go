package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func (s *sinfo) fields() []field[*nodeGroup] {
	type group = *nodeGroup
	fixed := func(text string) func(group) string { return func(group) string { return text } }
	name := func(g group) string { return g.first().GetSpec().GetName() }
	features := func(g group) string { return orNull(strings.Join(g.first().GetSpec().GetFeatures(), ",")) }
	cpus := func(g group) string {
		return g.least(func(n *pb.NodeInfo) uint64 { return uint64(n.GetSpec().GetCpus()) })
	}
	return []field[group]{
		{"P", "Partition", "PARTITION", func(g group) string { return s.starred(g.class) }},
		{"R", "PartitionName", "PARTITION", func(g group) string { return g.class.Name }},
		{"a", "Available", "AVAIL", func(g group) string { return either(s.paused(g.class.Name), "down", "up") }},
		{"l", "Time", "TIMELIMIT", func(g group) string { return limitText(g.class.MaxWallLimit.Seconds(), shortClock, "infinite") }},
		{"L", "DefaultTime", "DEFAULTTIME", func(g group) string { return limitText(g.class.DefaultWallLimit.Seconds(), shortClock, "n/a") }},
		{"s", "Size", "JOB_SIZE", func(g group) string { return "1-" + limitText(int64(g.class.MaxNodes), number, "infinite") }},
		{"g", "Groups", "GROUPS", func(g group) string { return cmp.Or(strings.Join(g.class.Groups, ","), "all") }},
		{"h", "OverSubscribe", "OVERSUBSCRIBE", func(g group) string {
			return either(pb.Sharing(g.class.Sharing) == pb.Sharing_SHARING_EXCLUSIVE, "EXCLUSIVE", "NO")
		}},
		{"I", "PriorityJobFactor", "PRIO_JOB_FACTOR", func(g group) string { return number(g.class.Priority) }},
		{"r", "Root", "ROOT", fixed("no")},
		{"V", "Cluster", "CLUSTER", fixed(s.GetCluster())},
		{"N", "NodeList", "NODELIST", func(g group) string { return nodeNames(g.nodes) }},
		{"n", "NodeHost", "HOSTNAMES", name},
		{"o", "NodeAddr", "NODE_ADDR", name},
		{"D", "Nodes", "NODES", func(g group) string { return number(len(g.nodes)) }},
		{"F", "NodeAIOT", "NODES(A/I/O/T)", func(g group) string { return slashed(g.tally(false)) }},
		{"A", "NodeAI", "NODES(A/I)", func(g group) string { return slashed(g.tally(false)[:2]) }},
		{"C", "CPUsState", "CPUS(A/I/O/T)", func(g group) string { return slashed(g.tally(true)) }},
		{"t", "StateCompact", "STATE", func(g group) string { return g.state(nodeState.short) }},
		{"T", "StateLong", "STATE", func(g group) string { return g.state(nodeState.String) }},
		{"E", "Reason", "REASON", func(g group) string { return cmp.Or(nodeReason(g.first()), "none") }},
		{"c", "CPUs", "CPUS", cpus},
		// As in Slurm with no topology configured, each CPU is a socket.
		{"z", "SocketCoreThread", "S:C:T", func(g group) string { return cpus(g) + ":1:1" }},
		{"X", "Sockets", "SOCKETS", cpus},
		{"Y", "Cores", "CORES", fixed("1")},
		{"Z", "Threads", "THREADS", fixed("1")},
		{"w", "Weight", "WEIGHT", fixed("1")},
		{"m", "Memory", "MEMORY", func(g group) string { return g.least(func(n *pb.NodeInfo) uint64 { return n.GetSpec().GetMemoryMb() }) }},
		{"e", "FreeMem", "FREE_MEM", func(g group) string { return g.least(freeMemory) }},
		{"", "AllocMem", "ALLOCMEM", func(g group) string { return number(g.first().GetUsedMemoryMb()) }},
		{"d", "Disk", "TMP_DISK", func(g group) string {
			return g.least(func(n *pb.NodeInfo) uint64 { return n.GetSpec().GetDiskKb() >> 10 })
		}},
		{"O", "CPUsLoad", "CPU_LOAD", group.load},
		{"f", "Features", "AVAIL_FEATURES", features},
		{"b", "Features_Act", "ACTIVE_FEATURES", features},
		{"G", "Gres", "GRES", func(g group) string { return orNull(gres(g.first().GetSpec())) }},
		{"", "GresUsed", "GRES_USED", func(g group) string { return "gpu:" + number(g.first().GetUsedGpus()) }},
		{"u", "User", "USER", fixed("Unknown")},
		{"U", "UserLong", "USER", fixed("Unknown")},
		{"H", "TimeStamp", "TIMESTAMP", fixed("Unknown")},
	}
}

func nodeNames(nodes []*pb.NodeInfo) string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.GetSpec().GetName()
	}
	slices.SortFunc(names, hostlist.Compare)
	return hostlist.Compress(names)
}

func nodeReason(node *pb.NodeInfo) string {
	return cmp.Or(node.GetReason(), either(node == nil || node.GetConnected(), "", "Not responding"))
}

func freeMemory(node *pb.NodeInfo) uint64 {
	return node.GetSpec().GetMemoryMb() - min(node.GetUsedMemoryMb(), node.GetSpec().GetMemoryMb())
}

func gres(spec *pb.NodeSpec) string {
	var items []string
	if spec.GetGpus() > 0 {
		items = append(items, "gpu:"+number(spec.GetGpus()))
	}
	for _, amount := range spec.GetResources() {
		items = append(items, amount.GetName()+":"+number(amount.GetCount()))
	}
	return strings.Join(items, ",")
}

func (g *nodeGroup) state(word func(nodeState) string) string {
	if g.first() == nil {
		return "n/a"
	}
	return word(nodeStateOf(g.first())) + either(g.first().GetConnected(), "", "*")
}

// least writes the smallest of the nodes' amounts, with a + if some have more.
func (g *nodeGroup) least(amount func(*pb.NodeInfo) uint64) string {
	low, high := amount(g.first()), amount(g.first())
	for _, node := range g.nodes {
		low, high = min(low, amount(node)), max(high, amount(node))
	}
	return number(low) + either(high > low, "+", "")
}

func (g *nodeGroup) load() string {
	low, high := g.first().GetLoad(), g.first().GetLoad()
	for _, node := range g.nodes {
		low, high = min(low, node.GetLoad()), max(high, node.GetLoad())
	}
	return fmt.Sprintf("%.2f", low) + either(high > low, fmt.Sprintf("-%.2f", high), "")
}

// tally counts the nodes, or their CPUs, that are allocated, idle, neither, and there in all.
func (g *nodeGroup) tally(cpus bool) []uint32 {
	counts := make([]uint32, 4)
	for _, node := range g.nodes {
		all, used := uint32(1), min(node.GetUsedCpus(), 1)
		if cpus {
			all, used = max(node.GetSpec().GetCpus(), node.GetUsedCpus()), node.GetUsedCpus()
		}
		rest := &counts[1]
		if nodeStateOf(node) <= drained {
			rest = &counts[2]
		}
		counts[0], *rest, counts[3] = counts[0]+used, *rest+all-used, counts[3]+all
	}
	return counts
}

func slashed(counts []uint32) string {
	texts := make([]string, len(counts))
	for i, count := range counts {
		texts[i] = number(count)
	}
	return strings.Join(texts, "/")
}
