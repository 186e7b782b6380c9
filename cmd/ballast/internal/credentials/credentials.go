// Package credentials is `ballast credentials`.
package credentials

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Family lists the commands.
var Family = cli.Family{Subcommands: func() []*cobra.Command {
	command := &cobra.Command{Use: "credentials", Short: "Let programs and hosts onto the bus, and shut them out", Args: cobra.NoArgs, RunE: list}
	command.AddCommand(createCommand(), inviteCommand(),
		&cobra.Command{Use: "list", Short: "List your credentials or, for an admin, everyone's", Args: cobra.NoArgs, RunE: list},
		&cobra.Command{
			Use: "revoke ID|NAME...", Short: "Revoke one credential, or all of a user, portal or host, and close its connections",
			Args: cobra.MinimumNArgs(1), RunE: revoke,
		})
	return []*cobra.Command{command}
}}

func createCommand() *cobra.Command {
	request := &pb.CreateCredentialRequest{}
	var user, account, output string
	var token bool
	var valid time.Duration
	command := &cobra.Command{
		Use: "create [USER]", Short: "Make credentials that act as one user, or as the members of one account", Args: cobra.MaximumNArgs(1),
		Example: "  ballast credentials create -o me.creds\n  ballast credentials create --account climate -o portal.creds\n  ballast credentials create --http --valid 720h",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && user+account != "" {
				return errors.New("name one user, or one account")
			}
			request.Name = strings.Join(args, "") + user + account
			if account != "" {
				request.Kind = pb.PortalCredential
			} else if token {
				request.Kind = pb.TokenCredential
			}
			return create(command.Context(), request, valid, output)
		},
	}
	flags := command.Flags()
	flags.StringVar(&user, "user", "", "act as this user (default: you; only an admin may name another)")
	flags.StringVar(&account, "account", "", "for a portal: act as any member of this account (admins only)")
	flags.BoolVar(&token, "http", false, "make a bearer token for HTTPS, in place of a NATS credentials file")
	flags.BoolVar(&request.AllEvents, "all-events", false, "allow subscribing to every user's events (admins only)")
	flags.DurationVar(&valid, "valid", 0, "expire after this long, such as 720h (default: never)")
	flags.StringVarP(&output, "output", "o", "", "write to a new `file` that only you can read (default: standard output)")
	command.MarkFlagsMutuallyExclusive("account", "user")
	command.MarkFlagsMutuallyExclusive("account", "http")
	return command
}

func inviteCommand() *cobra.Command {
	var login bool
	var valid time.Duration
	command := &cobra.Command{
		Use: "invite HOSTS", Short: "Make a token with which hosts join, by `ballastd join` (admins only)", Args: cobra.ExactArgs(1),
		Example: "  ballast credentials invite 'node*'\n  ballast credentials invite --login login1",
		RunE: func(command *cobra.Command, args []string) error {
			request := &pb.CreateCredentialRequest{Kind: pb.NodeInvitation, Name: args[0]}
			if login {
				request.Kind = pb.LoginInvitation
			}
			return create(command.Context(), request, valid, "")
		},
	}
	command.Flags().BoolVar(&login, "login", false, "as login hosts, which vouch for their users (default: as compute nodes)")
	command.Flags().DurationVar(&valid, "valid", 24*time.Hour, "how long hosts can join with it; those that have joined stay")
	return command
}

func create(ctx context.Context, request *pb.CreateCredentialRequest, valid time.Duration, output string) (err error) {
	if request.ValidS = int64(valid.Seconds()); valid != 0 && valid < time.Second {
		return errors.New("--valid must be a second or more")
	}
	out, file := os.Stdout, "FILE"
	if output != "" {
		// Opened first: the secret is sent only once.
		if out, err = os.OpenFile(output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
		file = output
		defer func() {
			if err = errors.Join(err, out.Close()); err != nil {
				err = errors.Join(err, os.Remove(output))
			}
		}()
	}
	response, err := client.Call(ctx, client.Default(), api.CreateCredential, request)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(out, strings.TrimSpace(response.GetSecret())); err != nil {
		return err
	}
	made := response.GetCredential()
	fmt.Fprintf(os.Stderr, "created %s: %s %s\n", made.GetId(), kindText(made), cli.Text(made.GetName()))
	if made.GetKind() == pb.UserCredential || made.GetKind() == pb.PortalCredential {
		options := "--creds " + file
		if response.GetTls() {
			options += " --tlsca " + file
		}
		fmt.Fprintf(os.Stderr, "use it as in: nats --server %s %s request ballast.api.USER.query '{\"mine\":true}'\n", response.GetBusUrl(), options)
	}
	return nil
}

func revoke(command *cobra.Command, names []string) error {
	for _, name := range names {
		response, err := client.Call(command.Context(), client.Default(), api.RevokeCredential, &pb.RevokeCredentialRequest{IdOrName: name})
		if err != nil {
			return err
		}
		for _, revoked := range response.GetCredentials() {
			fmt.Printf("revoked %s: %s %s\n", revoked.GetId(), kindText(revoked), cli.Text(revoked.GetName()))
		}
	}
	return nil
}

func list(command *cobra.Command, _ []string) error {
	response, err := client.Call(command.Context(), client.Default(), api.Credentials, &pb.CredentialsRequest{})
	if err != nil {
		return err
	}
	date := func(ms int64) string { return time.UnixMilli(ms).Format("2006-01-02 15:04") }
	table := cli.NewTable("ID", "KIND", "NAME", "CREATED", "BY", "STATE")
	for _, c := range response.GetCredentials() {
		status := "valid"
		switch {
		case c.GetRevokedMs() != 0:
			status = "revoked " + date(c.GetRevokedMs())
		case !c.Valid(time.Now().UnixMilli()):
			status = "expired " + date(c.GetExpiresMs())
		case c.GetExpiresMs() != 0:
			status = "valid until " + date(c.GetExpiresMs())
		}
		table.Row(c.GetId(), kindText(c), c.GetName(), date(c.GetCreatedMs()), c.GetCreatedBy(), status)
	}
	return table.Flush()
}

func kindText(credential *pb.Credential) string {
	kind := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(credential.GetKind().String(), "CREDENTIAL_KIND_")), "_", "-")
	if credential.GetAllEvents() {
		kind += "+events"
	}
	return kind
}
