package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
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
)

var errInvalidJob = errors.New("Invalid job id specified") //nolint:staticcheck // tools look for Slurm's words

// filter is the options with which several commands pick jobs.
type filter struct {
	selection                   pb.Selection
	states                      stateSet
	qos, reservations, clusters []string
}

func (f *filter) options() getopt.Options {
	// An empty value, as an unset variable gives, must not widen the choice to every job.
	list := func(usage, help string, target *[]string) getopt.Option {
		return getopt.Func(usage, help, func(value string) error {
			items := getopt.Split(value)
			if len(items) == 0 {
				return errors.New("the list is empty")
			}
			*target = append(*target, items...)
			return nil
		})
	}
	return getopt.Options{
		usersOption("-u, --user, --users=LIST", &f.selection.Users),
		getopt.Flag("--me", "only your jobs", &f.selection.Mine),
		getopt.Func("-t, --state, --states=LIST", "only jobs in these states, or all", f.states.add),
		list("-p, --partition, --partitions=LIST", "only these classes", &f.selection.Classes),
		list("-A, --account, --accounts=LIST", "only these accounts", &f.selection.Accounts),
		list("-n, --name, --jobname=LIST", "only jobs with these names", &f.selection.Names),
		list("-q, --qos=LIST", "only these qualities of service", &f.qos),
		list("-R, --reservation=LIST", "only jobs in these reservations", &f.reservations),
		getopt.Func("-w, --nodelist, --nodes=HOSTS", "only jobs on these nodes", func(hosts string) (err error) {
			if f.selection.Nodes, err = hostlist.Expand(hosts); err == nil && len(f.selection.GetNodes()) == 0 {
				return errors.New("the list is empty")
			}
			return err
		}),
		getopt.List("-M, --cluster, --clusters=NAME", "", &f.clusters),
		getopt.Ignored("-v, --verbose"),
	}
}

// prepare completes the selection.
func (f *filter) prepare(ctx context.Context, c *client.Client, ids []string) (err error) {
	f.selection.States = f.states.stepStates()
	if f.selection.Jobs, err = jobRefs(ctx, c, ids); err != nil {
		return err
	}
	if len(ids) > 0 && len(f.selection.GetJobs()) == 0 {
		return errInvalidJob
	}
	return checkClusters(ctx, c, f.clusters)
}

// keeps applies the tests that a selection cannot express.
func (f *filter) keeps(step client.Step) bool {
	return f.states.has(step) && among(f.qos, step.Request.GetQos()) && among(f.reservations, step.Request.GetReservation())
}

func among(wanted []string, value string) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}

type squeue struct {
	filter
	jobs                            []string
	format, longFormat, sort        string
	noHeader, long, start, eachTask bool
	every                           uint32
	estimates                       client.Estimates
	priorities                      priorities
}

func squeueCommand() *cli.Command {
	s := &squeue{sort: os.Getenv("SQUEUE_SORT")}
	return &cli.Command{
		Use: "squeue [OPTIONS]", Short: "List waiting and running jobs",
		Example: "  squeue --me\n  squeue -h -t pending -o '%i %r %S'",
		Options: append(s.options(),
			getopt.Func("-j, --job, --jobs[=LIST]", "only these jobs", func(list string) error {
				if list != "" {
					s.jobs = append(s.jobs, list)
				}
				return nil
			}),
			getopt.String("-o, --format=FORMAT", "the columns, as codes such as %.18i; %all for all", &s.format),
			getopt.String("-O, --Format=LIST", "the columns, by name: JobID:10,State", &s.longFormat),
			getopt.String("-S, --sort=LIST", "order by these codes: u,-M", &s.sort),
			getopt.Flag("-h, --noheader", "print no header", &s.noHeader),
			getopt.Flag("-l, --long", "add the time limit", &s.long),
			getopt.Flag("-r, --array", "one line for each waiting task of an array", &s.eachTask),
			getopt.Flag("--start", "when waiting jobs are expected to start", &s.start),
			iterateOption(&s.every),
			getopt.Ignored("-a, --all, --hide, --local, --federation, --sibling, --noconvert, --array-unique"),
			getopt.Refused("-s, --steps[=LIST]", "what srun starts is part of its job"),
			getopt.Refused("--json, --yaml", "use `ballast jobs --json`"),
		),
		Run: s.run,
	}
}

func iterateOption(seconds *uint32) getopt.Option {
	return getopt.Func("-i, --iterate=SECONDS", "repeat the listing", func(text string) (err error) {
		*seconds, err = jobfile.Count(text, 1)
		return err
	})
}

// iterate lists once or, given an interval, for ever.
func iterate(seconds uint32, list func() error) error {
	for {
		if err := list(); err != nil || seconds == 0 {
			return err
		}
		fmt.Println()
		time.Sleep(time.Duration(seconds) * time.Second)
	}
}

const bannerTime = "Mon Jan 02 15:04:05 2006"

func (s *squeue) run(ctx context.Context, operands, _ []string) error {
	if err := s.applyDefaults(); err != nil {
		return err
	}
	fields := s.fields()
	line, err1 := chooseLayout(fields, s.format, s.longFormat)
	keys, err2 := parseSort(fields, s.sort)
	c := client.Default()
	if err := cmp.Or(err1, err2, s.prepare(ctx, c, append(s.jobs, operands...))); err != nil {
		return err
	}
	uses := func(names ...string) bool {
		return line.uses(names...) || slices.ContainsFunc(keys, func(key sortKey[row]) bool { return slices.Contains(names, key.name) })
	}
	return iterate(s.every, func() error {
		if err := s.loadExtras(ctx, c, uses); err != nil {
			return err
		}
		steps := c.Steps(ctx, &pb.JobsRequest{
			Selection: &s.selection, Fold: !s.eachTask, IncludeEnded: slices.Contains(s.selection.GetStates(), pb.StepState_STEP_STATE_ENDED),
			Reasons: uses("Reason", "ReasonList", "Why"), Details: uses("Command", "WorkDir", "StdIn", "StdOut", "StdErr", "WCKey", "Requeue"),
		})
		parts, err := s.render(rows(steps, s.keeps, !s.eachTask), line, keys)
		if refs := s.selection.GetJobs(); err == nil && len(parts) == 0 && len(refs) == 1 {
			err = exists(ctx, c, refs[0])
		}
		if err != nil {
			return err
		}
		out := cli.Stdout()
		if !s.noHeader {
			if s.long || s.every > 0 {
				fmt.Fprintln(out, time.Now().Format(bannerTime))
			}
			line.writeHeader(out)
		}
		for _, part := range parts {
			_, _ = part.WriteTo(out) // Flush reports it
		}
		return out.Flush()
	})
}

func (s *squeue) applyDefaults() error {
	switch {
	case s.format != "" || s.longFormat != "":
	case s.start:
		s.format = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
	case s.long:
		s.format = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
	default:
		s.format, s.longFormat = cmp.Or(os.Getenv("SQUEUE_FORMAT"), "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"), os.Getenv("SQUEUE_FORMAT2")
	}
	if s.start {
		s.sort = cmp.Or(s.sort, "S")
	}
	for name, list := range map[string]*[]string{"USERS": &s.selection.Users, "PARTITION": &s.selection.Classes, "ACCOUNT": &s.selection.Accounts} {
		if len(*list) == 0 {
			*list = getopt.Split(os.Getenv("SQUEUE_" + name))
		}
	}
	if states := either(s.start, "PD", os.Getenv("SQUEUE_STATES")); states != "" && len(s.states) == 0 {
		return s.states.add(states)
	}
	return nil
}

func (s *squeue) loadExtras(ctx context.Context, c *client.Client, uses func(...string) bool) (err error) {
	if uses("StartTime", "SchedNodes") {
		s.estimates, err = c.Estimates(ctx, &pb.EstimatesRequest{Selection: &s.selection})
	}
	if err == nil && uses("Priority", "PriorityLong") {
		s.priorities, err = loadPriorities(ctx, c, &s.selection)
	}
	return err
}

// render returns the listing in parts. With no keys it is by class, then state, with the held last among
// the waiting; then only the text is kept, which takes a fraction of the memory of the rows.
func (s *squeue) render(all iter.Seq2[row, error], line *layout[row], keys []sortKey[row]) (parts []*bytes.Buffer, err error) {
	type place struct {
		class string
		state jobState
		held  pb.StepState
	}
	var kept []row
	texts := map[place]*bytes.Buffer{}
	add := func(at place, r row) {
		text := texts[at]
		if text == nil {
			text = &bytes.Buffer{}
			texts[at] = text
		}
		line.writeRow(text, r)
	}
	for r, err := range all {
		switch {
		case err != nil:
			return nil, err
		case len(keys) > 0:
			kept = append(kept, r)
		default:
			add(place{r.Request.GetClass(), stateOf(r.Step), r.GetState()}, r)
		}
	}
	sortRows(kept, keys, s.rank)
	for _, r := range kept {
		add(place{}, r)
	}
	for _, at := range slices.SortedFunc(maps.Keys(texts), func(a, b place) int {
		return cmp.Or(strings.Compare(a.class, b.class), cmp.Compare(a.state, b.state), cmp.Compare(a.held, b.held))
	}) {
		parts = append(parts, texts[at])
	}
	return parts, nil
}

// exists says whether the cluster still knows a job, live or lately ended.
func exists(ctx context.Context, c *client.Client, ref *pb.JobRef) error {
	for _, err := range c.Steps(ctx, &pb.JobsRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{ref}}, IncludeEnded: true, Fold: true}) {
		return err
	}
	return fmt.Errorf("%w: job %s is not in the queue; sacct shows jobs that have ended", errInvalidJob, refText(ref))
}
