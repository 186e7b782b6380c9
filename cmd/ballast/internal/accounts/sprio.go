package accounts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/slurm"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type sprio struct {
	selection                                   *pb.Selection
	jobs                                        []string
	long, normalized, weights, ranked, noHeader bool
	layout, sort                                string
	format                                      format

	// fields are all that can be shown, and usual is the layout of those that matter at this site.
	fields []field[*pb.StepPriority]
	usual  []string
}

func sprioCommand() *cli.Command {
	s := &sprio{selection: &pb.Selection{}}
	return &cli.Command{
		Use: "sprio [OPTION...]", Short: "Show each waiting job's priority, which is the sum of its terms, and its predicted size",
		Example: "  sprio -u ann\n  sprio --ranked -l\n  sprio -o '%.10i %.10Y %.10F'",
		Options: append(getopt.Options{
			getopt.List("-j, --jobs=LIST", "only these jobs", &s.jobs),
			getopt.List("-u, --user=LIST", "only the jobs of these users", &s.selection.Users),
			getopt.List("-p, --partition=LIST", "only steps in these classes", &s.selection.Classes),
			getopt.Flag("-l, --long", "add the account, QOS name, favor and user priority, and the terms whose weight is 0", &s.long),
			getopt.Flag("-n, --norm", "show each term's factor, before its weight", &s.normalized),
			getopt.Flag("-w, --weights", "show the weights alone", &s.weights),
			getopt.String("-o, --format=FORMAT", "%i id, %r class, %u user, %o account, %n QOS name, %v favored, %l level, %Y priority, %x predicted size, %U user priority; "+
				"terms: %A age, %J size, %L length, %X predicted, %Q QOS, %P class, %F fairshare", &s.layout),
			getopt.String("-S, --sort=LIST", "letters of --format, with a minus for descending", &s.sort),
			getopt.Flag("--ranked", "favored steps first, then by level and priority", &s.ranked),
			getopt.Flag("-h, --noheader", "print no header", &s.noHeader),
		}, s.format.options()...),
		Run: s.run,
	}
}

func (s *sprio) run(ctx context.Context, operands, _ []string) (err error) {
	s.jobs = append(s.jobs, operands...)
	if s.selection.Jobs, err = cli.JobRefs(s.jobs); err != nil {
		return err
	}
	request := &pb.PrioritiesRequest{Selection: s.selection}
	var page *pb.PrioritiesResponse
	var rows []*pb.StepPriority
	for more := true; more; more = request.GetFrom() != nil && !s.weights {
		if page, err = client.Call(ctx, client.Default(), api.Priorities, request); err != nil {
			return err
		}
		rows, request.From = append(rows, page.GetSteps()...), page.GetNext()
	}
	switch {
	case s.weights:
		s.long, rows = true, []*pb.StepPriority{{Terms: page.GetWeights()}}
	case len(rows) == 0 && len(s.jobs) > 0:
		return fmt.Errorf("no job among %s is waiting", strings.Join(s.jobs, ", "))
	case s.ranked:
		slices.SortStableFunc(rows, func(a, b *pb.StepPriority) int {
			return cmp.Or(cmp.Compare(tier(a, page.GetLevels()), tier(b, page.GetLevels())), cmp.Compare(b.GetPriority(), a.GetPriority()))
		})
	}
	if s.weights {
		s.addTerms(page.GetWeights())
	} else {
		s.addFields(page)
	}
	if !s.format.forPeople() {
		return printReport(s.format, columnsOf(s.fields), rows)
	}
	return slurm.PrintFormatted(slurmFields(s.fields), cmp.Or(s.layout, strings.Join(s.usual, " ")), s.sort, !s.noHeader, rows)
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

func (s *sprio) add(usual bool, name, letter, title string, value func(*pb.StepPriority) cell) {
	s.fields = append(s.fields, field[*pb.StepPriority]{column: column[*pb.StepPriority]{name, value}, letter: letter, title: title})
	if usual || s.long {
		s.usual = append(s.usual, fmt.Sprint("%.", max(len(title)+2, 10), letter))
	}
}

func (s *sprio) addFields(page *pb.PrioritiesResponse) {
	type row = *pb.StepPriority
	s.add(true, "id", "i", "JOBID", func(r row) cell { return text(r.GetId()) })
	s.add(true, "class", "r", "PARTITION", func(r row) cell { return text(r.GetClass()) })
	s.add(true, "user", "u", "USER", func(r row) cell { return text(r.GetUser()) })
	s.add(false, "account", "o", "ACCOUNT", func(r row) cell { return text(r.GetAccount()) })
	s.add(false, "qos", "n", "QOSNAME", func(r row) cell { return text(r.GetQos()) })
	s.add(slices.ContainsFunc(page.GetSteps(), row.GetFavored), "favored", "v", "FAVORED", func(r row) cell { return yesNo(r.GetFavored()) })
	s.add(page.GetLevels(), "level", "l", "LEVEL", func(r row) cell { return count(int64(r.GetLevel())) })
	s.add(true, "priority", "Y", "PRIORITY", func(r row) cell { return decimal(r.GetPriority(), 0) })
	s.addTerms(page.GetWeights())
	s.add(page.GetWeights().GetPredicted() > 0, "predicted_cpu_s", "x", "PRED_CPU_S", func(r row) cell { return decimal(r.GetPredictedCpuS(), 0) })
	s.add(false, "user_priority", "U", "USERPRIO", func(r row) cell { return count(int64(r.GetUserPriority())) })
}

func (s *sprio) addTerms(weights *pb.PriorityTerms) {
	type terms = *pb.PriorityTerms
	for _, term := range []struct {
		name, letter string
		of           func(terms) float64
	}{
		{"age", "A", terms.GetAge}, {"size", "J", terms.GetSize}, {"length", "L", terms.GetLength}, {"predicted", "X", terms.GetPredicted},
		{"qos", "Q", terms.GetQos}, {"class", "P", terms.GetClass}, {"fairshare", "F", terms.GetFairshare},
	} {
		weight := term.of(weights)
		s.add(weight != 0, term.name+"_term", term.letter, strings.ToUpper(term.name), func(r *pb.StepPriority) cell {
			if s.normalized && !s.weights && weight != 0 {
				return decimal(term.of(r.GetTerms())/weight, 6)
			}
			return decimal(term.of(r.GetTerms()), 0)
		})
	}
}
