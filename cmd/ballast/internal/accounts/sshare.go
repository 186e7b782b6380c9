package accounts

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/slurm"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type sshare struct {
	request              *pb.SharesRequest
	all, long, usersOnly bool
	fields               []string
	style                slurm.Style
	format               format
}

func sshareCommand() *cli.Command {
	s := &sshare{request: &pb.SharesRequest{}}
	return &cli.Command{
		Use: "sshare [OPTION...]", Short: "Show the tree of accounts, with shares, decayed usage and fairshare factors",
		Example: "  sshare -a -l\n  sshare -U --format Account%30,FairShare --noheader",
		Options: slices.Concat(getopt.Options{
			getopt.List("-A, --accounts=LIST", "only these accounts and those below them", &s.request.Accounts),
			getopt.List("-u, --users=LIST", "show these users in your place", &s.request.Users),
			getopt.Flag("-a, --all", "show every user", &s.all),
			getopt.Flag("-U, --Users", "leave out the accounts' own rows", &s.usersOnly),
			getopt.Flag("-l, --long", "add NormUsage, and LevelFS: shares over usage among siblings", &s.long),
			getopt.List("-o, --format=LIST", "the fields, each with an optional %width", &s.fields),
		}, s.style.Options(), s.format.options()),
		Run: s.run,
	}
}

func (s *sshare) run(ctx context.Context, operands, _ []string) error {
	if len(operands) > 0 {
		return fmt.Errorf("%s is not an option: name users with -u and accounts with -A", jobfile.Quote(operands[0]))
	}
	c := client.Default()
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
		return printReport(s.format, columnsOf(s.allFields()), rows)
	}
	list := "Account,User,RawShares,NormShares,RawUsage,EffectvUsage,FairShare"
	if s.long {
		list = "Account,User,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS"
	}
	return slurm.PrintReport(s.style, slurmFields(s.allFields()), cmp.Or(strings.Join(s.fields, ","), list), rows)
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
		}}, "", "Account", 20},
		{column[row]{"user", func(r row) cell { return text(r.GetUser()) }}, "", "User", -10},
		{column[row]{"shares", belowRoot(func(r row) cell { return orParent(r.GetShares()) })}, "", "RawShares", -10},
		{column[row]{"normalized_shares", fraction(row.GetNormalizedShares)}, "", "NormShares", -11},
		{column[row]{"usage", func(r row) cell { return decimal(math.Round(r.GetUsage()*1000)/1000, 0) }}, "", "RawUsage", -11},
		{column[row]{"normalized_usage", fraction(row.GetNormalizedUsage)}, "", "NormUsage", -11},
		{column[row]{"effective_usage", fraction(row.GetEffectiveUsage)}, "", "EffectvUsage", -13},
		{column[row]{"fairshare", func(r row) cell {
			if r.GetUser() == "" {
				return cell{}
			}
			return decimal(r.GetFactor(), 6)
		}}, "", "FairShare", -10},
		{column[row]{"level_fairshare", belowRoot(fraction(row.GetLevelFairshare))}, "", "LevelFS", -10},
	}
}
