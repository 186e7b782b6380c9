package loadleveler

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

var llclass = command{
	name: "llclass", operands: "[CLASS...]", summary: "List classes",
	about:    "Lists the classes of the site's policy. A slot is a CPU of a node that is in service.",
	options:  []option{{"-l", "", none, "list everything about each class"}, {"-c", "CLASS...", words, "these classes"}, onCluster},
	examples: "    llclass\n    llclass -l short",
	run:      listClasses,
}

type classRow struct {
	*policy.Class
	freeSlots, slots uint64
	paused           bool
	// maxJobs is the most steps that may run at once, if there is a limit.
	maxJobs *int64
}

func classRows(ctx context.Context, in *invocation) ([]classRow, error) {
	cluster, err := in.cluster(ctx)
	if err != nil {
		return nil, err
	}
	site, err := policy.Parse(cluster.GetPolicy())
	if err != nil {
		return nil, err
	}
	classes, err := namedClasses(site, append(in.operands, in.list("-c")...))
	if err != nil {
		return nil, err
	}
	nodes, err := in.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	rows := make([]classRow, len(classes))
	for i, class := range classes {
		row := classRow{Class: class, paused: slices.Contains(cluster.GetPausedClasses(), class.Name) || slices.Contains(cluster.GetPausedClasses(), "")}
		if level := cmp.Or(site.Limits.Class[class.Name], site.Limits.Class["*"]); level != nil {
			row.maxJobs = level.Total.RunningJobs
		}
		for _, node := range nodes.GetNodes() {
			if spec := node.GetSpec(); isUp(node) && node.GetMode() != pb.NodeMode_NODE_MODE_DRAINED && class.Has(spec) {
				row.slots += uint64(spec.GetCpus())
				row.freeSlots += uint64(spec.GetCpus() - min(node.GetUsedCpus(), spec.GetCpus()))
			}
		}
		rows[i] = row
	}
	return rows, nil
}

func namedClasses(site *policy.Policy, names []string) ([]*policy.Class, error) {
	if len(names) == 0 {
		return site.ClassList(), nil
	}
	var classes []*policy.Class
	for _, name := range names {
		class := site.Classes[name]
		if len(site.Classes) == 0 {
			class = &policy.Class{Name: name} // such a site takes any name
		}
		if class == nil {
			return nil, fmt.Errorf("there is no class %s: the classes are %s", jobfile.Quote(name), site.ClassNames())
		}
		classes = append(classes, class)
	}
	return classes, nil
}

func listClasses(ctx context.Context, in *invocation) error {
	rows, err := classRows(ctx, in)
	if err != nil {
		return err
	}
	out := cli.Stdout()
	if in.has("-l") {
		for _, row := range rows {
			writeClass(out, row)
		}
	} else {
		undefined := func(classRow) string { return "undefined" }
		table := listing[classRow]{columns: []column[classRow]{
			{"", "Name", 15, func(r classRow) string { return r.Name }},
			{"", "MaxJobCPU", -14, undefined},
			{"", "MaxProcCPU", -14, undefined},
			{"", "Free", -5, func(r classRow) string { return strconv.FormatUint(r.freeSlots, 10) }},
			{"", "Max", -5, func(r classRow) string { return strconv.FormatUint(r.slots, 10) }},
			{"", "MaxWallClock", -14, func(r classRow) string { return limitText(cli.OrNull(r.MaxWallLimit.Seconds()), clock) }},
			{"", "Description", 21, func(r classRow) string { return r.Comment }},
		}}
		fmt.Fprintln(out, table.headings(out))
		for _, row := range rows {
			table.row(out, row)
		}
	}
	fmt.Fprintf(out, "%s\nA slot is a CPU. Classes that share nodes count the same slots.\n", strings.Repeat("-", 80))
	return out.Flush()
}

func writeClass(out *bufio.Writer, row classRow) {
	most := func(n uint32) string { return choose(n == 0, "-1", strconv.Itoa(int(n))) }
	wall := func(limit policy.Duration) string {
		return choose(limit == 0, "undefined, undefined", fmt.Sprintf("%s, %[1]s (%d seconds, %[2]d seconds)", clock(limit.Seconds()), limit.Seconds()))
	}
	fmt.Fprintf(out, "=============== Class %s ===============\n", cli.Text(row.Name))
	s := stanza{out, 24}
	s.put("Name", row.Name)
	s.put("Priority", strconv.FormatInt(row.Priority, 10))
	s.put("Exclude_Users", strings.Join(row.ExcludeUsers, " "))
	s.put("Include_Users", strings.Join(row.Users, " "))
	s.put("Exclude_Groups", strings.Join(row.ExcludeGroups, " "))
	s.put("Include_Groups", strings.Join(row.Groups, " "))
	s.put("Admin", strings.Join(row.Admins, " "))
	s.put("Max_node", most(row.MaxNodes))
	s.put("Max_processors", most(row.MaxCPUs))
	s.put("Total_tasks", most(row.MaxTasks))
	s.put("Maxjobs", strconv.FormatInt(*cmp.Or(row.maxJobs, new(int64(policy.Unlimited))), 10))
	s.put("Resource_requirement", resourceList(nil, pb.Per_PER_TASK, 0, uint64(row.DefaultMemoryPerTask), 0))
	s.put("Class_comment", row.Comment)
	s.put("Wall_clock_limit", wall(row.MaxWallLimit))
	s.put("Def_wall_clock_limit", wall(row.DefaultWallLimit))
	s.put("Free_slots", strconv.FormatUint(row.freeSlots, 10))
	s.put("Maximum_slots", strconv.FormatUint(row.slots, 10))
	s.put("Drained", choose(row.paused, "yes", "no"))
	fmt.Fprintln(out)
}
