// Command ballastd runs Ballast's services: all in one process, or one alone.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // every replica must read the policy's time zone, whatever its host has installed

	"github.com/kelseyhightower/envconfig"
	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/pkg/version"
)

func main() {
	root := &cobra.Command{
		Use: "ballastd", Short: "Run a Ballast cluster, or one of its services",
		Version: version.Version, SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return startLogging() },
	}
	root.AddCommand(upCommand(), busCommand(), starterCommand(), simulateCommand(), workloadCommand())
	root.AddCommand(initCommand(), renewCommand(), joinCommand())
	root.AddCommand(serviceCommands()...)
	root.AddCommand(backupCommands()...)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "ballastd:", err)
		os.Exit(1)
	}
}

// settings reads a struct from the BALLAST_* variables.
func settings[T any]() (T, error) {
	var read T
	err := envconfig.Process("ballast", &read)
	return read, err
}

func startLogging() error {
	logging, err := settings[struct {
		LogLevel slog.Level `split_words:"true"`
	}]()
	slog.SetDefault(slog.New(telemetry.LogHandler{Handler: slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: logging.LogLevel})}))
	return err
}

// untilSignalled runs a server until SIGTERM or SIGINT, which are a clean stop. A second one kills it.
func untilSignalled(run func(ctx context.Context) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, os.Interrupt)
		defer stop()
		context.AfterFunc(ctx, stop)
		if err := monitored(ctx, command.Name(), run); ctx.Err() == nil {
			return err
		}
		return nil
	}
}
