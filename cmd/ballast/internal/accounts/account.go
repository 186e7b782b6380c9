package accounts

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/accountfile"
	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func accountCommand() *cobra.Command {
	return group(&cobra.Command{
		Use: "account", Short: "Administer accounts, their members and their hours",
		Long: "Accounts form a tree, in which shares divide the cluster among groups and their members.\n" +
			"An account that has been granted hours is a project, with a ledger and a balance for each period.",
	},
		listCommand(), membersCommand(), balanceCommand(), ledgerCommand(),
		setCommand(), removeCommand(), setMemberCommand(), removeMemberCommand(), loadCommand(), dumpCommand(),
		entryCommand(pb.EntryKind_ENTRY_KIND_GRANT), entryCommand(pb.EntryKind_ENTRY_KIND_MOVE),
		entryCommand(pb.EntryKind_ENTRY_KIND_REFUND), entryCommand(pb.EntryKind_ENTRY_KIND_CHARGE),
	)
}

// operands requires from least to most of them, or with most at zero any number from least up.
func operands(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || most > 0 && len(args) > most {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		return nil
	}
}

func change(command *cobra.Command, done string, changes ...*pb.AccountChange) error {
	if err := client.Default().ChangeAccounts(command.Context(), changes...); err != nil {
		return err
	}
	_, err := fmt.Println(cli.Text(done))
	return err
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// optional adds a flag whose value is set only if it is given.
func optional[T any](flags *pflag.FlagSet, into **T, name, usage string, parse func(string) (T, error)) {
	flags.Func(name, usage, func(word string) error {
		value, err := parse(word)
		*into = &value
		return err
	})
}

func setCommand() *cobra.Command {
	settings := &pb.AccountSettings{}
	command := &cobra.Command{
		Use: "set ACCOUNT...", Aliases: []string{"add"}, Short: "Make or change accounts", Args: operands(1, 0),
		Long:    "Makes each account that is new, and sets what the flags name. For admins; a coordinator may set the shares of\nthe accounts below their own.",
		Example: "  ballast account set physics --shares 3\n  ballast account set optics --parent physics --level 2",
		RunE: func(command *cobra.Command, names []string) error {
			var changes []*pb.AccountChange
			for _, name := range names {
				changes = append(changes, &pb.AccountChange{Account: name, Change: &pb.AccountChange_Set{Set: settings}})
			}
			return change(command, "set "+plural(len(names), "account"), changes...)
		},
	}
	flags := command.Flags()
	optional(flags, &settings.Parent, "parent", "the `account` above it, or root", accountfile.ParseParent)
	optional(flags, &settings.Shares, "shares", "its `shares` among its siblings (1 at first), or \"parent\" to rank its members as the parent's", accountfile.ParseShares)
	optional(flags, &settings.Level, "level", "its priority `level`, lower first, or \"parent\"", accountfile.ParseLevel)
	optional(flags, &settings.Description, "description", "one line of `text`", accountfile.AsWritten)
	return command
}

func removeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "remove ACCOUNT...", Short: "Remove accounts with their members", Args: operands(1, 0),
		Long:    "Removes accounts that have no ledger and no accounts below them. Their history and usage stay. For admins.",
		Example: "  ballast account remove optics",
		RunE: func(command *cobra.Command, names []string) error {
			var changes []*pb.AccountChange
			for _, name := range names {
				changes = append(changes, &pb.AccountChange{Account: name, Change: &pb.AccountChange_Remove{Remove: &pb.AccountRemoval{}}})
			}
			return change(command, "removed "+plural(len(names), "account"), changes...)
		},
	}
}

func setMemberCommand() *cobra.Command {
	given := &pb.MemberSettings{}
	var coordinator bool
	command := &cobra.Command{
		Use: "set-member ACCOUNT USER...", Aliases: []string{"add-member"}, Short: "Add users to an account, or change their shares", Args: operands(2, 0),
		Long: "Adds each user who is not a member yet, and sets what the flags name. Admins add members and make coordinators;\n" +
			"a coordinator sets the members' shares and addresses; a member sets their own address and default account.",
		Example: "  ballast account set-member physics ann --coordinator --mail ann@example.org\n  ballast account set-member physics bob cy --shares 2",
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("coordinator") {
				given.Coordinator = &coordinator
			}
			var changes []*pb.AccountChange
			for _, user := range args[1:] {
				settings := proto.CloneOf(given)
				settings.User = user
				changes = append(changes, &pb.AccountChange{Account: args[0], Change: &pb.AccountChange_SetMember{SetMember: settings}})
			}
			return change(command, "set "+plural(len(changes), "member")+" of "+args[0], changes...)
		},
	}
	flags := command.Flags()
	optional(flags, &given.Shares, "shares", "their `shares` within the account (1 at first), or \"parent\" to rank first in it", accountfile.ParseShares)
	optional(flags, &given.Mail, "mail", "the `address` for mail about the project", accountfile.AsWritten)
	flags.BoolVar(&coordinator, "coordinator", false, "let them set the shares in and below the account; --coordinator=false takes that away")
	flags.BoolVar(&given.Default, "default", false, "charge their jobs here unless a job names another account")
	return command
}

func removeMemberCommand() *cobra.Command {
	return &cobra.Command{
		Use: "remove-member ACCOUNT USER...", Short: "Take users out of an account", Args: operands(2, 0),
		Long:    "Takes users out of an account. The jobs they have queued go on, and their usage stays with the account. For admins.",
		Example: "  ballast account remove-member physics bob",
		RunE: func(command *cobra.Command, args []string) error {
			var changes []*pb.AccountChange
			for _, user := range args[1:] {
				changes = append(changes, &pb.AccountChange{Account: args[0], Change: &pb.AccountChange_RemoveMember{RemoveMember: &pb.MemberRemoval{User: user}}})
			}
			return change(command, "removed "+plural(len(changes), "member")+" from "+args[0], changes...)
		},
	}
}

// entryWords name the kinds of ledger entry.
var entryWords = [...]string{"unknown", "grant", "move", "refund", "charge", "jobs"}

func entryCommand(kind pb.EntryKind) *cobra.Command {
	entry, word := &pb.LedgerEntry{Kind: kind}, entryWords[kind]
	command := &cobra.Command{Use: word + " ACCOUNT HOURS", Args: operands(2, 2)}
	flags := command.Flags()
	month := func(into *uint32, name, usage string) {
		flags.Func(name, usage, func(word string) error {
			month, err := accountfile.ParseMonth(word)
			*into = uint32(month)
			return err
		})
	}
	var takeBack bool
	switch kind {
	case pb.EntryKind_ENTRY_KIND_GRANT:
		command.Short, command.Example = "Give a project hours for a period", "  ballast account grant climate 150k --period 2027-04 --note 'second half'"
		flags.BoolVar(&takeBack, "take-back", false, "lower the grant by these hours")
	case pb.EntryKind_ENTRY_KIND_MOVE:
		command.Short, command.Example = "Move a project's hours between periods", "  ballast account move climate 40k --from 2027-04"
		month(&entry.Month, "from", "a `month` in the period that loses the hours (default: the present one)")
		month(&entry.ToMonth, "to", "a `month` in the period that gains them (default: the present one)")
	case pb.EntryKind_ENTRY_KIND_REFUND:
		command.Short, command.Example = "Take hours off what a project has used", "  ballast account refund climate 512 --note 'job 4711, lost to a file server'"
	default:
		command.Short, command.Example = "Add hours to what a project has used", "  ballast account charge climate 2000 --note 'reserved nodes'"
	}
	if kind != pb.EntryKind_ENTRY_KIND_MOVE {
		month(&entry.Month, "period", "a `month` in the period, like 2027-04 (default: the present one)")
	}
	flags.StringVar(&entry.Note, "note", "", "`text` for the ledger")
	command.Long = command.Short + ". The ledger records who did. Admins and the allocations staff may;\nwhere the policy names a committee, only its members may above a size."
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if entry.AmountUnitMs, err = accountfile.ParseHours(args[1]); err != nil {
			return err
		}
		if takeBack {
			entry.AmountUnitMs = -entry.GetAmountUnitMs()
		}
		done := fmt.Sprintf("entered a %s of %s hours for %s", word, accounts.Hours(entry.GetAmountUnitMs()), args[0])
		return change(command, done, &pb.AccountChange{Account: args[0], Change: &pb.AccountChange_Entry{Entry: entry}})
	}
	return command
}
