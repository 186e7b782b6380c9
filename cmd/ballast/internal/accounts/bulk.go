package accounts

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/accountfile"
	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// open opens a file, or for "-" standard input, and returns what messages should call it.
func open(path string) (io.ReadCloser, string, error) {
	if path == "-" {
		return io.NopCloser(os.Stdin), cli.StandardInput, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, path, fmt.Errorf("cannot read %s: %w", path, cli.Cause(err))
	}
	return file, path, nil
}

func loadCommand() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use: "load FILE", Short: "Make and change accounts, members and grants from a CSV file", Args: operands(1, 1),
		Long: "Reads CSV (- for standard input) whose header names any of the columns account, parent, user, shares, level,\n" +
			"coordinator, default, mail, period, hours and description. A row with a user is a member; one without is an account,\n" +
			"and its hours are the total granted for the period. Empty cells change nothing, and nothing is removed, so a file can\n" +
			"be loaded again. All of it is applied, or none.",
		Example: "  ballast account dump > accounts.csv\n  ballast account load accounts.csv",
		RunE: func(command *cobra.Command, args []string) error {
			input, name, err := open(args[0])
			if err != nil {
				return err
			}
			defer input.Close()
			present, err := client.Default().Accounts(command.Context(), &pb.AccountsRequest{})
			if err != nil {
				return err
			}
			changes, err := accountfile.Read(name, input, present)
			switch {
			case err != nil:
				return err
			case dryRun:
				for _, change := range changes {
					fmt.Println(cli.Text(describe(change)))
				}
				return nil
			case len(changes) == 0:
				_, err = fmt.Println("the accounts are already as the file says")
				return err
			}
			return change(command, "made "+plural(len(changes), "change"), changes...)
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "list the changes and make none")
	return command
}

func describe(change *pb.AccountChange) string {
	line := "account " + change.GetAccount()
	var settings proto.Message = change.GetSet()
	if entry := change.GetEntry(); entry != nil {
		return fmt.Sprintf("%s: grant %s hours for %v", line, accounts.Hours(entry.GetAmountUnitMs()), accounts.Month(entry.GetMonth()))
	} else if member := change.GetSetMember(); member != nil {
		settings = member
	}
	message := settings.ProtoReflect()
	for i := range message.Descriptor().Fields().Len() {
		if field := message.Descriptor().Fields().Get(i); message.Has(field) {
			line += fmt.Sprintf(", %s %v", field.Name(), message.Get(field))
		}
	}
	return line
}

func dumpCommand() *cobra.Command {
	own := func(value func(accountRow) cell) func(accountRow) cell {
		return func(r accountRow) cell {
			if r.member != nil || r.balance != nil {
				return cell{}
			}
			return value(r)
		}
	}
	ofMember := func(value func(*pb.MemberInfo) bool) func(accountRow) cell {
		return func(r accountRow) cell {
			if r.member == nil {
				return cell{}
			}
			return yesNo(value(r.member))
		}
	}
	columns := []column[accountRow]{
		{"account", accountRow.name},
		{"parent", own(func(r accountRow) cell { return text(cmp.Or(r.GetParent(), "root")) })},
		{"user", func(r accountRow) cell { return text(r.member.GetUser()) }},
		{"shares", func(r accountRow) cell {
			if r.member != nil {
				return orParent(r.member.GetShares())
			}
			return own(func(r accountRow) cell { return orParent(r.GetShares()) })(r)
		}},
		{"level", own(accountRow.level)},
		{"coordinator", ofMember((*pb.MemberInfo).GetCoordinator)},
		{"default", ofMember((*pb.MemberInfo).GetDefault)},
		{"mail", func(r accountRow) cell { return text(r.member.GetMail()) }},
		{"period", func(r accountRow) cell { return month(r.balance.GetPeriod()) }},
		{"hours", func(r accountRow) cell {
			if r.balance == nil {
				return cell{}
			}
			return cell{exact: accountfile.FormatHours(r.balance.GetGrantedUnitMs())}
		}},
		{"description", own(func(r accountRow) cell { return text(r.GetDescription()) })},
	}
	return &cobra.Command{
		Use: "dump [ACCOUNT...]", Short: "Print accounts, members and grants as the CSV that load reads",
		Example: "  ballast account dump > accounts.csv",
		RunE: func(command *cobra.Command, names []string) error {
			response, err := client.Default().Accounts(command.Context(), &pb.AccountsRequest{Names: names})
			if err != nil {
				return err
			}
			var rows []accountRow
			for _, account := range response.GetAccounts() {
				rows = append(rows, accountRow{AccountInfo: account})
				for _, balance := range account.GetBalances() {
					if balance.GetGrantedUnitMs() != 0 {
						rows = append(rows, accountRow{AccountInfo: account, balance: balance})
					}
				}
				for _, member := range account.GetMembers() {
					rows = append(rows, accountRow{AccountInfo: account, member: member})
				}
			}
			return printCSV(columns, rows)
		},
	}
}
