package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

type sinfo struct {
	site
	classes, states, hosts, clusters                                  []string
	format, longFormat, sort                                          string
	noHeader, long, byNode, summary, reasons, exact, dead, responding bool
	every                                                             uint32
}

func sinfoCommand() *cli.Command {
	s := &sinfo{sort: os.Getenv("SINFO_SORT")}
	return &cli.Command{
		Use: "sinfo [OPTIONS]", Short: "List classes, as partitions, and their nodes",
		Example: "  sinfo -s\n  sinfo -N -o '%N %C %m %f'",
		Options: getopt.Options{
			getopt.List("-p, --partition, --partitions=LIST", "only these classes", &s.classes),
			getopt.Func("-t, --states=LIST", "only nodes that are idle, mix, alloc, drain or down", s.addStates),
			getopt.Func("-n, --nodes=HOSTS", "only these nodes", func(list string) (err error) {
				s.hosts, err = hostlist.Expand(list)
				slices.Sort(s.hosts)
				return err
			}),
			getopt.Flag("-d, --dead", "only nodes that are silent", &s.dead),
			getopt.Flag("-r, --responding", "only nodes that are not", &s.responding),
			getopt.Flag("-N, --Node", "one line for each node", &s.byNode),
			getopt.Flag("-s, --summarize", "one line for each class", &s.summary),
			getopt.Flag("-R, --list-reasons", "why nodes are out of service", &s.reasons),
			getopt.Flag("-l, --long", "more columns", &s.long),
			getopt.Flag("-e, --exact", "keep nodes of different sizes apart", &s.exact),
			getopt.String("-o, --format=FORMAT", "the columns, as codes such as %10P; %all for all", &s.format),
			getopt.String("-O, --Format=LIST", "the columns, by name: NodeList:30,CPUsState", &s.longFormat),
			getopt.String("-S, --sort=LIST", "order by these codes: P,-D", &s.sort),
			getopt.Flag("-h, --noheader", "print no header", &s.noHeader),
			iterateOption(&s.every),
			getopt.List("-M, --cluster, --clusters=NAME", "", &s.clusters),
			getopt.Ignored("-a, -v, --verbose, --all, --hide, --local, --federation, --noconvert"),
			getopt.Refused("-T, --reservation", "`ballast policy show` lists reservations"),
			getopt.Refused("--json, --yaml", "use `ballast nodes --json`"),
		},
		Run: func(ctx context.Context, operands, _ []string) error {
			if len(operands) > 0 {
				return fmt.Errorf("%s is not an option: name nodes with -n, or classes with -p", jobfile.Quote(operands[0]))
			}
			return iterate(s.every, func() error { return s.list(ctx) })
		},
	}
}

// nodeState is one of Slurm's, in the order in which it lists them.
type nodeState uint8

const (
	down nodeState = iota
	draining
	drained
	mixed
	allocated
	idle
)

func (s nodeState) short() string {
	return [...]string{"down", "drng", "drain", "mix", "alloc", "idle"}[s]
}

func (s nodeState) String() string {
	return [...]string{"down", "draining", "drained", "mixed", "allocated", "idle"}[s]
}

func nodeStateOf(node *pb.NodeInfo) nodeState {
	switch isDrained := node.GetMode() == pb.NodeMode_NODE_MODE_DRAINED; {
	case isDrained && node.GetSteps() > 0:
		return draining
	case isDrained:
		return drained
	case node.GetMode() == pb.NodeMode_NODE_MODE_DOWN || !node.GetConnected():
		return down
	}
	return useOf(node)
}

func useOf(node *pb.NodeInfo) nodeState {
	switch {
	case node.GetUsedCpus() == 0:
		return idle
	case node.GetUsedCpus() < node.GetSpec().GetCpus():
		return mixed
	}
	return allocated
}

func (s *sinfo) addStates(list string) error {
	for _, word := range getopt.Split(strings.ToLower(list)) {
		before := len(s.states)
		for state := range idle + 1 {
			if word == "all" || word == state.short() || strings.HasPrefix(state.String(), word) || word == "alloc" && state == mixed {
				s.states = append(s.states, state.String())
			}
		}
		if slices.Contains(strings.Fields("comp completing fail future maint no_respond planned resv reserved unk unknown"), word) {
			s.states = append(s.states, word)
		}
		if len(s.states) == before {
			return fmt.Errorf("%s is none of idle, mix, alloc, drain and down", jobfile.Quote(word))
		}
	}
	return nil
}

func (s *sinfo) defaultFormat(nodes []*pb.NodeInfo) string {
	partition, node := len("PARTITION"), len("NODELIST")
	for _, class := range s.policy.ClassList() {
		partition = max(partition, len(s.starred(class)))
	}
	for _, n := range nodes {
		node = max(node, len(n.GetSpec().GetName()))
	}
	p, n := "%"+number(partition)+"P", "%"+number(node+1)+"N %.6D %."+number(partition)+"P"
	switch {
	case s.reasons:
		return either(s.long, "%20E %12U %19H %6t %N", "%20E %9u %19H %N")
	case s.summary:
		return p + " %.5a %.10l %.16F %N"
	case s.byNode:
		return n + either(s.long, " %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E", " %6t")
	case s.long:
		return p + " %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
	}
	return cmp.Or(os.Getenv("SINFO_FORMAT"), p+" %.5a %.10l %.6D %.6t %N")
}

func (s *sinfo) list(ctx context.Context) (err error) {
	c := client.Default()
	if s.site, err = loadSite(ctx, c); err != nil {
		return err
	}
	response, err := c.Nodes(ctx)
	if err := cmp.Or(err, checkClusters(ctx, c, s.clusters)); err != nil {
		return err
	}
	nodes := slices.DeleteFunc(response.GetNodes(), func(node *pb.NodeInfo) bool { return !s.wants(node) })
	slices.SortFunc(nodes, func(a, b *pb.NodeInfo) int { return hostlist.Compare(a.GetSpec().GetName(), b.GetSpec().GetName()) })
	fields := s.fields()
	line, err1 := chooseLayout(fields, cmp.Or(s.format, s.defaultFormat(nodes)), s.longFormat)
	keys, err2 := parseSort(fields, cmp.Or(s.sort, either(s.byNode, "N", "")))
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	groups := s.group(nodes, line)
	sortRows(groups, keys, func(f field[*nodeGroup], g *nodeGroup) string { return f.value(g) })
	out := cli.Stdout()
	if !s.noHeader {
		if s.long || s.every > 0 {
			fmt.Fprintln(out, time.Now().Format(bannerTime))
		}
		line.writeHeader(out)
	}
	for _, g := range groups {
		line.writeRow(out, g)
	}
	return out.Flush()
}

func (s *sinfo) wants(node *pb.NodeInfo) bool {
	_, named := slices.BinarySearch(s.hosts, node.GetSpec().GetName())
	state := nodeStateOf(node)
	return (named || s.hosts == nil) && among(s.states, state.String()) && (!s.reasons || state <= drained) &&
		(!s.dead || !node.GetConnected()) && (!s.responding || node.GetConnected())
}

// nodeGroup is a line of sinfo: nodes that are alike in what the line shows.
type nodeGroup struct {
	class *policy.Class
	nodes []*pb.NodeInfo
}

func (g *nodeGroup) first() *pb.NodeInfo {
	if len(g.nodes) == 0 {
		return nil
	}
	return g.nodes[0]
}

func (s *sinfo) group(nodes []*pb.NodeInfo, line *layout[*nodeGroup]) (groups []*nodeGroup) {
	type membership struct {
		group *nodeGroup
		node  *pb.NodeInfo
	}
	byKey, listed := map[string]*nodeGroup{}, map[membership]bool{}
	for _, class := range s.policy.ClassList() {
		if !among(s.classes, class.Name) {
			continue
		}
		before, empty := len(groups), true
		for _, node := range nodes {
			if !class.Has(node.GetSpec()) {
				continue
			}
			key := s.key(&nodeGroup{class, []*pb.NodeInfo{node}}, line)
			if empty = false; byKey[key] == nil {
				byKey[key] = &nodeGroup{class: class}
				groups = append(groups, byKey[key])
			}
			if m := (membership{byKey[key], node}); !listed[m] {
				listed[m], m.group.nodes = true, append(m.group.nodes, node)
			}
		}
		slices.SortStableFunc(groups[before:], func(a, b *nodeGroup) int { return cmp.Compare(nodeStateOf(a.first()), nodeStateOf(b.first())) })
		if empty && !s.byNode && line.uses("Partition", "PartitionName") {
			groups = append(groups, &nodeGroup{class: class})
		}
	}
	return groups
}

// key is the same for nodes that share a line.
func (s *sinfo) key(alone *nodeGroup, line *layout[*nodeGroup]) string {
	var parts []string
	if s.byNode {
		parts = []string{alone.class.Name, alone.first().GetSpec().GetName()}
	}
	for _, c := range line.columns {
		summed := c.letter != "" && strings.Contains("NDFAC", c.letter)
		ranged := c.letter != "" && strings.Contains("cmdeOzX", c.letter) && !s.exact
		if !summed && !ranged {
			parts = append(parts, c.value(alone))
		}
	}
	return strings.Join(parts, "\x00")
}

func (s site) starred(class *policy.Class) string {
	return class.Name + either(class.Name == s.policy.DefaultClassName(), "*", "")
}
