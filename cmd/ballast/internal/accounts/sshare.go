package accounts

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type sshare struct {
	request              *pb.SharesRequest
	all, long, usersOnly bool
	fields               []string
	style                slurmStyle
	format               format
}

func sshareCommand() *cobra.Command {
	s := &sshare{request: &pb.SharesRequest{}, style: slurmStyle{rule: true}}
	command := &cobra.Command{
		Use: "sshare", Short: "Show shares, decayed usage and fairshare factors", Args: cobra.NoArgs,
		Long: "Shows the tree of accounts, and your own place in it. Usage is in billing units times seconds, decayed.\n" +
			"LevelFS is shares over usage among siblings; FairShare is a user's Fair Tree rank over the number of users.",
		Example: "  sshare -a -l\n  sshare -U --format Account%30,FairShare --noheader",
		RunE:    s.run,
	}
	flags := command.Flags()
	flags.StringSliceVarP(&s.request.Accounts, "accounts", "A", nil, "only these `accounts` and those below them")
	flags.StringSliceVarP(&s.request.Users, "users", "u", nil, "show these `users` in your place")
	flags.BoolVarP(&s.all, "all", "a", false, "show every user")
	flags.BoolVarP(&s.usersOnly, "Users", "U", false, "leave out the accounts' own rows")
	flags.BoolVarP(&s.long, "long", "l", false, "add NormUsage and LevelFS")
	flags.StringSliceVarP(&s.fields, "format", "o", nil, "the `fields`, each with an optional %width")
	flags.BoolVarP(&s.style.noHeader, "noheader", "n", false, "print no header")
	flags.BoolVarP(&s.style.parsable, "parsable", "p", false, "end each field with a bar")
	flags.BoolVarP(&s.style.parsable2, "parsable2", "P", false, "put a bar between fields")
	return s.format.addTo(command)
}

func (s *sshare) run(command *cobra.Command, _ []string) error {
	fields, err := s.chooseFields()
	if err != nil {
		return err
	}
	ctx, c := command.Context(), client.Default()
	if s.request.AllAccounts = len(s.request.GetUsers()) == 0; s.request.AllAccounts && !s.all {
		cluster, err := client.Call(ctx, c, api.Cluster, &pb.ClusterRequest{})
		if err != nil {
			return err
		}
		s.request.Users = []string{cluster.GetCaller()}
	}
	var rows []*pb.ShareRow
	for more := true; more; more = s.request.GetFrom() != 0 {
		page, err := client.Call(ctx, c, api.Shares, s.request)
		if err != nil {
			return err
		}
		rows, s.request.From = append(rows, page.GetRows()...), page.GetNext()
	}
	rows = slices.DeleteFunc(rows, func(row *pb.ShareRow) bool { return s.usersOnly && row.GetUser() == "" })
	if !s.format.forPeople() {
		return printReport(s.format, columnsOf(fields), rows)
	}
	return printSlurm(s.style, fields, rows)
}

func (s *sshare) allFields() []field[*pb.ShareRow] {
	type row = *pb.ShareRow
	// The root has no siblings to be compared with.
	belowRoot := func(value func(row) cell) func(row) cell {
		return func(r row) cell {
			if r.GetDepth() == 0 {
				return cell{}
			}
			return value(r)
		}
	}
	fraction := func(get func(row) float64) func(row) cell { return func(r row) cell { return decimal(get(r), 6) } }
	return []field[row]{
		{column[row]{"account", func(r row) cell {
			name := text(cmp.Or(r.GetAccount(), "root"))
			if !s.usersOnly {
				name.shown = strings.Repeat(" ", int(r.GetDepth())) + name.shown
			}
			return name
		}}, "Account", 20},
		{column[row]{"user", func(r row) cell { return text(r.GetUser()) }}, "User", -10},
		{column[row]{"shares", belowRoot(func(r row) cell { return orParent(r.GetShares()) })}, "RawShares", -10},
		{column[row]{"normalized_shares", fraction(row.GetNormalizedShares)}, "NormShares", -11},
		{column[row]{"usage", func(r row) cell { return decimal(math.Round(r.GetUsage()*1000)/1000, 0) }}, "RawUsage", -11},
		{column[row]{"normalized_usage", fraction(row.GetNormalizedUsage)}, "NormUsage", -11},
		{column[row]{"effective_usage", fraction(row.GetEffectiveUsage)}, "EffectvUsage", -13},
		{column[row]{"fairshare", func(r row) cell {
			if r.GetUser() == "" {
				return cell{}
			}
			return decimal(r.GetFactor(), 6)
		}}, "FairShare", -10},
		{column[row]{"level_fairshare", belowRoot(fraction(row.GetLevelFairshare))}, "LevelFS", -10},
	}
}

func (s *sshare) chooseFields() (chosen []field[*pb.ShareRow], err error) {
	all := s.allFields()
	var titles []string
	for _, f := range all {
		titles = append(titles, f.title)
		if len(s.fields) == 0 && (s.long || !s.format.forPeople() || f.title != "NormUsage" && f.title != "LevelFS") {
			chosen = append(chosen, f)
		}
	}
	for _, word := range s.fields {
		name, width, hasWidth := strings.Cut(strings.TrimSpace(word), "%")
		i := slices.IndexFunc(titles, func(title string) bool {
			return name != "" && strings.HasPrefix(strings.ToLower(title), strings.ToLower(name))
		})
		if i < 0 {
			return nil, fmt.Errorf("%s is not one of the fields %s", jobfile.Quote(name), strings.Join(titles, ", "))
		}
		f := all[i]
		if hasWidth {
			n, err := strconv.ParseInt(width, 10, 12)
			if err != nil {
				return nil, fmt.Errorf("%s is not a field and a width, such as Account%%30", jobfile.Quote(word))
			}
			f.width = -int(n) // as in Slurm, a minus sign puts the text on the left
		}
		chosen = append(chosen, f)
	}
	return chosen, nil
}
