// Package web is the command that signs its caller in to the web page, and those that the page runs for them.
package web

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Family lists the commands.
var Family = cli.Family{
	Programs: map[string]cli.Program{"xloadl": func(ctx context.Context, args []string) error {
		command := linkCommand("xloadl")
		command.SetArgs(args)
		return command.ExecuteContext(ctx)
	}},
	Subcommands: func() []*cobra.Command {
		command := linkCommand("web")
		command.AddCommand(inCommand(), tailCommand())
		return []*cobra.Command{command}
	},
}

func linkCommand(name string) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: name, Short: "Print a link that signs you in to the web page", Args: cobra.NoArgs, SilenceErrors: true, SilenceUsage: true,
		Long: "Prints a link that signs you in to the web page, once. Whoever opens it acts as you, so keep it to yourself.\n" +
			"Jobs submitted from the page start in this directory and get this environment, as with `ballast submit`.",
		RunE: func(command *cobra.Command, _ []string) error {
			return printLink(command.Context(), command.Root().Name(), asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printLink(ctx context.Context, program string, asJSON bool) error {
	dir, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("the current directory cannot be used (%w): change to one that exists", err)
	}
	shell := &pb.WebLinkRequest{Dir: dir, Environment: os.Environ(), Umask: uint32(syscall.Umask(0o077))}
	link, err := client.Call(ctx, client.Default(), api.WebLink, shell)
	if err != nil {
		return err
	}
	if asJSON {
		return cli.JSON(map[string]any{"url": link.GetUrl(), "valid_s": link.GetValidS()})
	}
	if _, err := fmt.Println(link.GetUrl()); err != nil {
		return err
	}
	cli.Notef(program, "the link signs you in once, within %d minutes", link.GetValidS()/60)
	address, err := url.Parse(link.GetUrl())
	if session := strings.Fields(os.Getenv("SSH_CONNECTION")); err == nil && len(session) == 4 && address.Scheme == "http" {
		cli.Notef(program, "first, on your own machine: ssh -N -L %s:%s %s", address.Port(), address.Host, session[2])
	}
	return err
}
