package accounts

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// listing completes a command that prints rows made from the accounts named, or from all.
func listing[Row any](command *cobra.Command, columns []column[Row], rowsOf func(account *pb.AccountInfo, period uint32) []Row) *cobra.Command {
	var f format
	request := &pb.AccountsRequest{}
	command.Flags().StringSliceVarP(&request.Users, "user", "u", nil, "only the accounts of these `users`")
	command.RunE = func(command *cobra.Command, names []string) error {
		request.Names = names
		response, err := client.Default().Accounts(command.Context(), request)
		if err != nil {
			return err
		}
		var rows []Row
		for _, account := range response.GetAccounts() {
			rows = append(rows, rowsOf(account, response.GetPeriod())...)
		}
		return printReport(f, columns, rows)
	}
	return f.addTo(command)
}

// accountRow is an account with one of its members or balances.
type accountRow struct {
	*pb.AccountInfo
	member  *pb.MemberInfo
	balance *pb.Balance
}

func (r accountRow) name() cell { return text(r.GetName()) }

func (r accountRow) standing() cell {
	if r.GetEntries() == 0 {
		return cell{}
	}
	if r.GetStanding() == pb.Standing_STANDING_UNSPECIFIED {
		return text("good")
	}
	return text(strings.ToLower(strings.TrimPrefix(r.GetStanding().String(), "STANDING_")))
}

func (r accountRow) level() cell {
	if r.GetLevel() == accounts.FromParent {
		return cell{}
	}
	return count(int64(r.GetLevel()))
}

func (r accountRow) left() cell {
	if r.balance == nil {
		return cell{}
	}
	return hours(r.balance.GetGrantedUnitMs() - r.balance.GetUsedUnitMs())
}

func month(number uint32) cell {
	if number == 0 {
		return cell{}
	}
	return text(accounts.Month(number).String())
}

func balanceOf(account *pb.AccountInfo, period uint32) *pb.Balance {
	if i := slices.IndexFunc(account.GetBalances(), func(b *pb.Balance) bool { return b.GetPeriod() == period }); i >= 0 {
		return account.GetBalances()[i]
	}
	return nil
}

func listCommand() *cobra.Command {
	return listing(&cobra.Command{
		Use: "list [ACCOUNT...]", Short: "List accounts",
		Long:    "Lists accounts, and for projects their standing and the hours left in the present period. sshare shows the tree.",
		Example: "  ballast account list\n  ballast account list --user ann --json",
	}, []column[accountRow]{
		{"account", accountRow.name},
		{"parent", func(r accountRow) cell { return text(cmp.Or(r.GetParent(), "root")) }},
		{"shares", func(r accountRow) cell { return orParent(r.GetShares()) }},
		{"level", accountRow.level},
		{"members", func(r accountRow) cell { return count(int64(len(r.GetMembers()))) }},
		{"standing", accountRow.standing},
		{"hours_left", accountRow.left},
		{"description", func(r accountRow) cell { return text(r.GetDescription()) }},
	}, func(account *pb.AccountInfo, period uint32) []accountRow {
		return []accountRow{{AccountInfo: account, balance: balanceOf(account, period)}}
	})
}

func membersCommand() *cobra.Command {
	return listing(&cobra.Command{
		Use: "members [ACCOUNT...]", Short: "List the members of accounts",
		Long:    "Lists members. A mail address is shown to its owner, the account's coordinators, the staff and admins.",
		Example: "  ballast account members physics",
	}, []column[accountRow]{
		{"account", accountRow.name},
		{"user", func(r accountRow) cell { return text(r.member.GetUser()) }},
		{"shares", func(r accountRow) cell { return orParent(r.member.GetShares()) }},
		{"coordinator", func(r accountRow) cell { return yesNo(r.member.GetCoordinator()) }},
		{"default", func(r accountRow) cell { return yesNo(r.member.GetDefault()) }},
		{"mail", func(r accountRow) cell { return text(r.member.GetMail()) }},
	}, func(account *pb.AccountInfo, _ uint32) (rows []accountRow) {
		for _, member := range account.GetMembers() {
			rows = append(rows, accountRow{AccountInfo: account, member: member})
		}
		return rows
	})
}

func balanceCommand() *cobra.Command {
	return listing(&cobra.Command{
		Use: "balance [ACCOUNT...]", Short: "Show projects' hours for each period",
		Long:    "Shows what each project was granted and has used, running jobs included. A period is named by its first month.",
		Example: "  ballast account balance climate",
	}, []column[accountRow]{
		{"account", accountRow.name},
		{"period", func(r accountRow) cell { return month(r.balance.GetPeriod()) }},
		{"hours_granted", func(r accountRow) cell { return hours(r.balance.GetGrantedUnitMs()) }},
		{"hours_used", func(r accountRow) cell { return hours(r.balance.GetUsedUnitMs()) }},
		{"hours_left", accountRow.left},
		{"standing", accountRow.standing},
	}, func(account *pb.AccountInfo, period uint32) (rows []accountRow) {
		for _, balance := range account.GetBalances() {
			row := accountRow{AccountInfo: account, balance: balance}
			if balance.GetPeriod() != period { // a standing is of the present period only
				row.AccountInfo = &pb.AccountInfo{Name: account.GetName()}
			}
			rows = append(rows, row)
		}
		return rows
	})
}

func ledgerCommand() *cobra.Command {
	var f format
	return f.addTo(&cobra.Command{
		Use: "ledger ACCOUNT", Short: "Show every change to a project's hours", Args: operands(1, 1),
		Long:    "Lists a project's grants, moves, refunds and charges with who approved each, and what its jobs used in each month.\nEntries are never changed or removed. `ballast usage --account` breaks the jobs down.",
		Example: "  ballast account ledger climate --csv",
		RunE: func(command *cobra.Command, args []string) error {
			response, err := client.Call(command.Context(), client.Default(), api.Ledger, &pb.LedgerRequest{Account: args[0]})
			if err != nil {
				return err
			}
			type line = *pb.LedgerLine
			return printReport(f, []column[line]{
				{"time", func(l line) cell {
					at := time.UnixMilli(l.GetTimeMs())
					return cell{at.Format(time.DateTime), at.UTC().Format(time.RFC3339), true}
				}},
				{"kind", func(l line) cell { return text(entryWords[int(l.GetEntry().GetKind())%len(entryWords)]) }},
				{"hours", func(l line) cell { return hours(l.GetEntry().GetAmountUnitMs()) }},
				{"month", func(l line) cell { return month(l.GetEntry().GetMonth()) }},
				{"to_month", func(l line) cell { return month(l.GetEntry().GetToMonth()) }},
				{"approved_by", func(l line) cell { return text(l.GetBy()) }},
				{"note", func(l line) cell { return text(l.GetEntry().GetNote()) }},
			}, response.GetLines())
		},
	})
}
