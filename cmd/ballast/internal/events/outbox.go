package events

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func outboxCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "outbox", Short: "Show mail and webhook calls that wait or were set aside (admins only)", Args: cobra.NoArgs,
		Example: "  ballast outbox\n  ballast outbox resend 12 13\n  ballast outbox discard --all",
		RunE: func(command *cobra.Command, _ []string) error {
			all, err := readOutbox(command.Context())
			if err != nil {
				return err
			}
			if !asJSON {
				return printOutbox(all)
			}
			text, err := api.Marshal("application/json", all)
			if err == nil {
				_, err = fmt.Println(string(text))
			}
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.AddCommand(
		resendCommand("resend", "Put what was set aside back in the outbox", "put back in the outbox", false),
		resendCommand("discard", "Delete what was set aside", "discarded", true),
	)
	return command
}

func readOutbox(ctx context.Context) (*pb.OutboxResponse, error) {
	cluster, all := client.Default(), &pb.OutboxResponse{}
	for {
		page, err := client.Call(ctx, cluster, api.Outbox, &pb.OutboxRequest{From: all.GetNext()})
		if err != nil {
			return nil, err
		}
		all.Destinations, all.Next, all.Undelivered = page.GetDestinations(), page.GetNext(), append(all.Undelivered, page.GetUndelivered()...)
		if all.GetNext() == 0 {
			return all, nil
		}
	}
}

func printOutbox(outbox *pb.OutboxResponse) error {
	if len(outbox.GetDestinations()) == 0 {
		_, err := fmt.Println("No mail or webhook is configured: give the notifier BALLAST_SMTP_URL, BALLAST_SENDMAIL or BALLAST_WEBHOOKS.")
		return err
	}
	table := cli.NewTable("DESTINATION", "ADDRESS", "WAITING", "LAST ATTEMPT'S ERROR")
	for _, to := range outbox.GetDestinations() {
		table.Row(to.GetName(), to.GetAddress(), strconv.FormatUint(to.GetWaiting(), 10), to.GetError())
	}
	if err := table.Flush(); err != nil || len(outbox.GetUndelivered()) == 0 {
		return err
	}
	fmt.Println()
	table = cli.NewTable("ID", "SET ASIDE", "DESTINATION", "RECIPIENT", "ABOUT", "ERROR")
	for _, aside := range outbox.GetUndelivered() {
		table.Row(strconv.FormatUint(aside.GetId(), 10), time.UnixMilli(aside.GetSetAsideMs()).Format(time.DateTime),
			aside.GetDestination(), aside.GetRecipient(), aside.GetSummary(), aside.GetError())
	}
	return table.Flush()
}

func resendCommand(name, short, done string, discard bool) *cobra.Command {
	request := &pb.ResendRequest{Discard: discard}
	command := &cobra.Command{
		Use: name + " ID... | --all", Short: short,
		RunE: func(command *cobra.Command, ids []string) error {
			for _, text := range ids {
				id, err := strconv.ParseUint(text, 10, 64)
				if err != nil {
					return fmt.Errorf("%s is not a number: give the ids that `ballast outbox` lists", jobfile.Quote(text))
				}
				request.Ids = append(request.Ids, id)
			}
			for cluster, count := client.Default(), uint32(0); ; {
				response, err := client.Call(command.Context(), cluster, api.Resend, request)
				if err != nil {
					return err
				}
				count += response.GetCount()
				if request.UpTo = response.GetUpTo(); request.GetUpTo() == 0 {
					_, err := fmt.Println(count, done)
					return err
				}
			}
		},
	}
	command.Flags().BoolVarP(&request.All, "all", "a", false, "all that was set aside")
	return command
}
