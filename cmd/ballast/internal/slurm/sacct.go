package slurm

import (
	"cmp"
	"context"
	"errors"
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
	"github.com/ballast-sched/ballast/pkg/jobfile/slurm"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type sacct struct {
	filter
	style                                     reportStyle
	jobs, format                              []string
	sinceMs, untilMs                          int64
	allUsers, allocations, eachTask, helpOnly bool
	// unit is the power of 1024 in which sizes are shown; zero leaves the choice.
	unit int
}

func sacctCommand() *cli.Command {
	s := &sacct{}
	preset := func(usage, help, list string) getopt.Option {
		return getopt.Func(usage, help, func(string) error { s.format = append(s.format, list); return nil })
	}
	return &cli.Command{
		Use: "sacct [OPTIONS]", Short: "List past and present jobs; by default, yours since midnight",
		Example: "  sacct -j 41 -o JobID,State,Elapsed,MaxRSS\n  sacct -a -X -S now-7days -s failed,timeout",
		Options: append(s.style.options(),
			getopt.Func("-j, --job, --jobs=LIST", "only these jobs, however old", func(list string) error { s.jobs = append(s.jobs, list); return nil }),
			usersOption("-u, --uid, --user, --users=LIST", &s.selection.Users),
			getopt.Flag("-a, --allusers", "every user's jobs", &s.allUsers),
			getopt.List("-A, --account, --accounts=LIST", "only these accounts", &s.selection.Accounts),
			getopt.List("-r, --partition=LIST", "only these classes", &s.selection.Classes),
			getopt.List("--name=LIST", "only jobs with these names", &s.selection.Names),
			getopt.List("-q, --qos=LIST", "only these qualities of service", &s.qos),
			getopt.Func("-N, --nodelist=HOSTS", "only jobs that ran on these nodes", func(list string) (err error) {
				s.selection.Nodes, err = hostlist.Expand(list)
				return err
			}),
			getopt.Func("-s, --state=LIST", "only jobs that are now in these states", s.states.add),
			timeOption("-S, --starttime=TIME", "only jobs that had not ended by then", &s.sinceMs),
			timeOption("-E, --endtime=TIME", "only jobs submitted by then", &s.untilMs),
			getopt.Flag("-X, --allocations", "leave out the .batch lines", &s.allocations),
			getopt.Flag("--array", "one line for each waiting task of an array", &s.eachTask),
			getopt.List("-o, --fields, --format=LIST", "the fields, each with an optional %width", &s.format),
			preset("-b, --brief", "the id, state and exit code", "JobID,State,ExitCode"),
			preset("-l, --long", "many fields", "JobID,JobIDRaw,JobName,Partition,MaxRSS,TotalCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem,AllocTRES"),
			getopt.Flag("-e, --helpformat", "list the fields", &s.helpOnly),
			getopt.Func("--units=K|M|G|T", "the unit of sizes", func(unit string) error {
				if s.unit = strings.Index("KMGT", strings.ToUpper(unit)) + 1; len(unit) != 1 || s.unit == 0 {
					return fmt.Errorf("%s is none of K, M, G and T", jobfile.Quote(unit))
				}
				return nil
			}),
			getopt.List("-M, --cluster, --clusters=NAME", "", &s.clusters),
			getopt.Ignored("-L, -v, --allclusters, --local, --noconvert, --verbose"),
			getopt.Refused("-D, --duplicates", "only a job's last attempt is listed"),
			getopt.Refused("-T, --truncate", "`ballast usage` sums usage within a period"),
			getopt.Refused("--json, --yaml", "use `ballast jobs --all --json`"),
		),
		Run: s.run,
	}
}

func timeOption(usage, help string, ms *int64) getopt.Option {
	return getopt.Func(usage, help, func(text string) error {
		at, err := slurm.Time(text, time.Now(), slurm.Today)
		*ms = at.UnixMilli()
		return err
	})
}

func (s *sacct) run(ctx context.Context, operands, _ []string) error {
	if len(operands) > 0 {
		return fmt.Errorf("%s is not an option: name jobs with -j", jobfile.Quote(operands[0]))
	}
	fields := s.fields()
	if s.helpOnly {
		for _, f := range fields {
			fmt.Println(f.title)
		}
		return nil
	}
	list := cmp.Or(strings.Join(s.format, ","), os.Getenv("SACCT_FORMAT"), "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode")
	table, err := newReport(s.style, fields, list)
	if err != nil {
		return err
	}
	c := client.Default()
	request, err := s.request(ctx, c)
	if err != nil {
		return err
	}
	request.Details = slices.ContainsFunc(table.fields, func(f reportField[record]) bool {
		return slices.Contains([]string{"WorkDir", "WCKey", "StdOut", "StdErr"}, f.title)
	})
	for r, err := range rows(c.History(ctx, request), s.keeps, !s.eachTask) {
		if err != nil {
			return err
		}
		if table.add(record{r, false}); !s.allocations && r.startedMs() > 0 {
			table.add(record{r, true})
		}
	}
	return table.out.Flush()
}

func (s *sacct) request(ctx context.Context, c *client.Client) (*pb.HistoryRequest, error) {
	if err := s.prepare(ctx, c, s.jobs); err != nil {
		return nil, err
	}
	if len(s.jobs) == 0 {
		// As in Slurm, root sees everyone's without asking.
		s.selection.Mine = !s.allUsers && len(s.selection.GetUsers()) == 0 && os.Geteuid() != 0
		year, month, date := time.Now().Date()
		s.sinceMs = cmp.Or(s.sinceMs, time.Date(year, month, date, 0, 0, 0, 0, time.Local).UnixMilli())
	}
	if s.untilMs != 0 {
		if s.untilMs += 1000; s.untilMs < s.sinceMs { // the whole of that second
			return nil, errors.New("the end time is before the start time, which is last midnight unless --starttime gives another")
		}
	}
	return &pb.HistoryRequest{Selection: &s.selection, SinceMs: s.sinceMs, UntilMs: s.untilMs}, nil
}

// record is a line of sacct: a job, or the .batch line under it, where scripts look for its memory.
type record struct {
	row
	batch bool
}

func (s *sacct) fields() []reportField[record] {
	ofJob := func(value func(row) string) func(record) string {
		return func(r record) string { return either(r.batch, "", value(r.row)) }
	}
	id := func(r record) string { return r.id() + either(r.batch, ".batch", "") }
	cpus := func(r record) string { return number(cli.CPUs(r.Step)) }
	nodes := func(r record) string { return number(r.nodes()) }
	ids := accountIDs{}
	return append([]reportField[record]{
		{"JobID", 12, id},
		{"JobIDRaw", 12, id},
		{"JobName", -10, func(r record) string { return either(r.batch, "batch", r.Job.GetName()) }},
		{"User", -9, ofJob(func(r row) string { return r.Job.GetUser() })},
		{"UID", -6, ofJob(func(r row) string { return ids.of(r.Job.GetUser()).Uid })},
		{"Group", -9, ofJob(func(r row) string { return r.Request.GetGroup() })},
		{"Account", -10, func(r record) string { return r.Request.GetAccount() }},
		{"Partition", -10, ofJob(func(r row) string { return r.Request.GetClass() })},
		{"QOS", -10, ofJob(func(r row) string { return r.Request.GetQos() })},
		{"Reservation", -20, ofJob(func(r row) string { return r.Request.GetReservation() })},
		{"Cluster", -10, func(r record) string { return r.Cluster }},
		{"State", -10, func(r record) string { return stateOf(r.Step).String() }},
		{"ExitCode", -8, func(r record) string { return exitText(r.GetResult()) }},
		{"DerivedExitCode", -15, ofJob(func(r row) string { return exitText(r.GetResult()) })},
		{"Reason", -22, ofJob(func(r row) string { return reasonWord(r.Step) })},
		{"SystemComment", -15, ofJob(func(r row) string { return cli.Why(r.Step) })},
		{"Comment", -14, ofJob(row.GetComment)},
		{"Constraints", -19, ofJob(func(r row) string { return r.Request.GetRequirements() })},
		{"Restarts", -8, ofJob(func(r row) string { return number(r.restarts()) })},
		{"NodeList", -15, func(r record) string { return cmp.Or(r.nodeList(), "None assigned") }},
		{"NNodes", -8, nodes},
		{"AllocNodes", -10, nodes},
		{"ReqNodes", -8, nodes},
		{"NTasks", -8, func(r record) string { return either(r.batch, number(cli.Tasks(r.Step)), "") }},
		{"AllocCPUS", -10, cpus},
		{"NCPUS", -10, cpus},
		{"ReqCPUS", -8, cpus},
		{"AllocTRES", -10, func(r record) string { return either(r.startedMs() > 0, r.tres(), "") }},
		{"ReqTRES", -10, ofJob(row.tres)},
		{"ReqMem", -10, ofJob(func(r row) string { return s.size(r.memoryMB()<<10, size(r.memoryMB())) })},
		{"MaxRSS", -10, func(r record) string {
			kb := r.GetResult().GetUsage().GetPeakMemoryKb()
			return either(r.batch && r.GetResult().GetUsage() != nil, s.size(kb, number(kb)+"K"), "")
		}},
		{"WorkDir", -20, ofJob(func(r row) string { return r.launch().GetDirectory() })},
		{"StdOut", -20, ofJob(func(r row) string { return r.launch().GetOutput() })},
		{"StdErr", -20, ofJob(func(r row) string { return r.launch().GetError() })},
		{"WCKey", -10, ofJob(func(r row) string { return r.hint("wckey") })},
	}, slices.Concat(timeFields(ofJob), unmeasuredFields())...)
}

func timeFields(ofJob func(func(row) string) func(record) string) []reportField[record] {
	usage := func(r record) *pb.Usage { return r.GetResult().GetUsage() }
	cpuSeconds := func(r record) int64 { return r.elapsed() * int64(cli.CPUs(r.Step)) }
	waited := ofJob(func(r row) string {
		if r.eligibleMs() == 0 {
			return clock(0)
		}
		return clock(max(cmp.Or(r.startedMs(), r.GetEndedMs(), time.Now().UnixMilli())-r.eligibleMs(), 0) / 1000)
	})
	return []reportField[record]{
		{"Submit", -19, func(r record) string { return moment(r.Job.GetSubmittedMs(), "Unknown") }},
		{"Eligible", -19, func(r record) string { return moment(r.eligibleMs(), "Unknown") }},
		{"Start", -19, func(r record) string { return moment(r.startedMs(), either(r.GetEndedMs() > 0, "None", "Unknown")) }},
		{"End", -19, func(r record) string { return moment(r.GetEndedMs(), "Unknown") }},
		{"Elapsed", -10, func(r record) string { return clock(r.elapsed()) }},
		{"ElapsedRaw", -10, func(r record) string { return number(r.elapsed()) }},
		{"Reserved", -10, waited},
		{"Planned", -10, waited},
		{"Timelimit", -10, ofJob(func(r row) string { return limitText(r.Request.GetWallLimitS(), clock, "UNLIMITED") })},
		{"TimelimitRaw", -12, ofJob(func(r row) string {
			return limitText(r.Request.GetWallLimitS(), func(seconds int64) string { return number((seconds + 59) / 60) }, "UNLIMITED")
		})},
		{"CPUTime", -10, func(r record) string { return clock(cpuSeconds(r)) }},
		{"CPUTimeRAW", -10, func(r record) string { return number(cpuSeconds(r)) }},
		{"TotalCPU", -10, func(r record) string { return cpuClock(usage(r).GetUserCpuUs() + usage(r).GetSystemCpuUs()) }},
		{"UserCPU", -10, func(r record) string { return cpuClock(usage(r).GetUserCpuUs()) }},
		{"SystemCPU", -10, func(r record) string { return cpuClock(usage(r).GetSystemCpuUs()) }},
	}
}

// unmeasuredFields are blank, as they are in a Slurm that does not gather them. Sites' usual formats name them.
func unmeasuredFields() (fields []reportField[record]) {
	for title := range strings.FieldsSeq("AveCPU AveDiskRead AveDiskWrite AveRSS AveVMSize ConsumedEnergy MaxDiskRead MaxDiskWrite MaxRSSNode MaxVMSize") {
		fields = append(fields, reportField[record]{title, -max(len(title), 10), func(record) string { return "" }})
	}
	return fields
}

func (s *sacct) size(kb uint64, usual string) string {
	if s.unit == 0 {
		return usual
	}
	return strings.TrimSuffix(fmt.Sprintf("%.2f", float64(kb)/float64(uint64(1)<<(10*(s.unit-1)))), ".00") + "KMGT"[s.unit-1:s.unit]
}

func cpuClock(us int64) string {
	if seconds := us / 1e6; seconds > 0 && seconds < 3600 || seconds == 0 && us > 0 {
		return fmt.Sprintf("%02d:%02d.%03d", seconds/60, seconds%60, us/1000%1000)
	}
	return clock(us / 1e6)
}
