package accounts

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type sprio struct {
	selection                         *pb.Selection
	jobs                              []string
	long, normalized, weights, sorted bool
	style                             slurmStyle
	format                            format
}

func sprioCommand() *cobra.Command {
	s := &sprio{selection: &pb.Selection{}}
	command := &cobra.Command{
		Use: "sprio", Short: "Show the terms of each waiting job's priority", Args: cobra.NoArgs,
		Long: "Shows each waiting step's priority, which is the sum of the terms beside it; a larger one runs sooner. PRED_CPU_S is\n" +
			"the predicted size from which PREDICTED comes: CPUs times the run time expected from the owner's last jobs.\n" +
			"Favored steps, and at a site with levels those of a lower LEVEL, go first whatever their priority.",
		Example: "  sprio -u ann\n  sprio --ranked -l\n  sprio -w",
		RunE:    s.run,
	}
	flags := command.Flags()
	flags.StringSliceVarP(&s.jobs, "jobs", "j", nil, "only these `jobs`")
	flags.StringSliceVarP(&s.selection.Users, "user", "u", nil, "only the jobs of these `users`")
	flags.StringSliceVarP(&s.selection.Classes, "partition", "p", nil, "only steps in these `classes`")
	flags.BoolVarP(&s.long, "long", "l", false, "add the account, QOS name, favor and user priority, and the terms whose weight is 0")
	flags.BoolVarP(&s.normalized, "norm", "n", false, "show each term's factor, before its weight")
	flags.BoolVarP(&s.weights, "weights", "w", false, "show the weights alone")
	flags.BoolVar(&s.sorted, "ranked", false, "list the highest priority first, not the oldest job")
	flags.BoolVarP(&s.style.noHeader, "noheader", "h", false, "print no header")
	flags.Bool("help", false, "print this help")
	return s.format.addTo(command)
}

func (s *sprio) run(command *cobra.Command, _ []string) (err error) {
	if s.selection.Jobs, err = cli.JobRefs(s.jobs); err != nil {
		return err
	}
	request := &pb.PrioritiesRequest{Selection: s.selection}
	var page *pb.PrioritiesResponse
	var rows []*pb.StepPriority
	for more := true; more; more = request.GetFrom() != nil && !s.weights {
		if page, err = client.Call(command.Context(), client.Default(), api.Priorities, request); err != nil {
			return err
		}
		rows, request.From = append(rows, page.GetSteps()...), page.GetNext()
	}
	fields := s.fields(page)
	switch {
	case s.weights:
		s.long = true
		fields, rows = s.termFields(page.GetWeights()), []*pb.StepPriority{{Terms: page.GetWeights()}}
	case len(rows) == 0 && len(s.jobs) > 0:
		return fmt.Errorf("no job among %s is waiting", strings.Join(s.jobs, ", "))
	case s.sorted:
		slices.SortStableFunc(rows, func(a, b *pb.StepPriority) int {
			return cmp.Or(cmp.Compare(tier(a, page.GetLevels()), tier(b, page.GetLevels())), cmp.Compare(b.GetPriority(), a.GetPriority()))
		})
	}
	if !s.format.forPeople() {
		return printReport(s.format, columnsOf(fields), rows)
	}
	return printSlurm(s.style, fields, rows)
}

// tier is what orders steps before their priority does, lowest first.
func tier(step *pb.StepPriority, levels bool) int32 {
	if step.GetFavored() {
		return -1
	}
	if levels {
		return step.GetLevel()
	}
	return 0
}

func (s *sprio) fields(page *pb.PrioritiesResponse) (fields []field[*pb.StepPriority]) {
	type row = *pb.StepPriority
	add := func(shown bool, name, title string, width int, value func(row) cell) {
		if shown || s.long || !s.format.forPeople() {
			fields = append(fields, field[row]{column[row]{name, value}, title, -width})
		}
	}
	add(true, "id", "JOBID", 12, func(r row) cell { return text(r.GetId()) })
	add(true, "class", "PARTITION", 9, func(r row) cell { return text(r.GetClass()) })
	add(true, "user", "USER", 8, func(r row) cell { return text(r.GetUser()) })
	add(false, "account", "ACCOUNT", 8, func(r row) cell { return text(r.GetAccount()) })
	add(false, "qos", "QOSNAME", 8, func(r row) cell { return text(r.GetQos()) })
	add(slices.ContainsFunc(page.GetSteps(), row.GetFavored), "favored", "FAVORED", 7, func(r row) cell { return yesNo(r.GetFavored()) })
	if page.GetLevels() {
		add(true, "level", "LEVEL", 5, func(r row) cell { return count(int64(r.GetLevel())) })
	}
	add(true, "priority", "PRIORITY", 10, func(r row) cell { return decimal(r.GetPriority(), 0) })
	fields = append(fields, s.termFields(page.GetWeights())...)
	add(page.GetWeights().GetPredicted() > 0, "predicted_cpu_s", "PRED_CPU_S", 12, func(r row) cell { return decimal(r.GetPredictedCpuS(), 0) })
	add(false, "user_priority", "USERPRIO", 8, func(r row) cell { return count(int64(r.GetUserPriority())) })
	return fields
}

// termFields has a field for each term that the cluster knows.
func (s *sprio) termFields(weights *pb.PriorityTerms) (fields []field[*pb.StepPriority]) {
	terms := weights.ProtoReflect().Descriptor().Fields()
	for i := range terms.Len() {
		term := terms.Get(i)
		name, weight := string(term.Name()), weights.ProtoReflect().Get(term).Float()
		if weight == 0 && !s.long && s.format.forPeople() {
			continue
		}
		fields = append(fields, field[*pb.StepPriority]{column[*pb.StepPriority]{name + "_term", func(r *pb.StepPriority) cell {
			value := r.GetTerms().ProtoReflect().Get(term).Float()
			if s.normalized && !s.weights && weight != 0 {
				return decimal(value/weight, 6)
			}
			return decimal(value, 0)
		}}, strings.ToUpper(name), -10})
	}
	return fields
}
