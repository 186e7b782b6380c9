package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/backup"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/embedded"
	"github.com/ballast-sched/ballast/pkg/credentials"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/accounting"
)

func backupCommands() []*cobra.Command {
	dir := new(place)
	commands := []*cobra.Command{{
		Use: "backup FILE", Short: "Copy a running cluster's queue, history and key to a file", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return takeBackup(command.Context(), dir, args[0]) },
	}, {
		Use: "restore FILE", Short: "Put a backup into a new directory, or a new bus and database", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return restoreBackup(command.Context(), dir, args[0])
		},
	}}
	for _, command := range commands {
		dir.addFlag(command)
	}
	return commands
}

// withStores opens the two things that a backup holds.
func withStores(ctx context.Context, dir *place, conn *bus.Conn, use func(*joblog.Log, backup.Database) error) error {
	defer conn.Close()
	config, err := settings[accounting.Config]()
	if err != nil {
		return err
	}
	config.Dir = string(*dir)
	database, err := accounting.OpenDatabase(config)
	if err != nil {
		return err
	}
	defer database.Close()
	log, err := joblog.Open(ctx, conn)
	if err != nil {
		return err
	}
	return use(log, database)
}

func takeBackup(ctx context.Context, dir *place, path string) error {
	key, err := os.ReadFile(cmp.Or(os.Getenv("BALLAST_CLUSTER_KEY"), dir.path(credentials.KeyFile)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	conn, err := joinBus(ctx, dir, "backup")
	if err != nil {
		return err
	}
	return withStores(ctx, dir, conn, func(log *joblog.Log, database backup.Database) error {
		// Private, since it holds scripts, environments and the key; and in place only once it is whole.
		file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600))
		if err != nil {
			return err
		}
		defer file.Cleanup() //nolint:errcheck // at worst, a temporary file stays
		if err := backup.Take(ctx, file, log, database, key); err != nil {
			return err
		}
		return file.CloseAtomicallyReplace()
	})
}

func restoreBackup(ctx context.Context, dir *place, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	manifest, err := backup.Verify(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	restore := func(conn *bus.Conn, err error) error {
		if err != nil {
			return err
		}
		return withStores(ctx, dir, conn, func(log *joblog.Log, database backup.Database) error {
			restored, err := backup.Restore(ctx, file, log, database)
			if err == nil {
				fmt.Printf("Restored the cluster as of %s. New jobs are numbered from %d.\n"+
					"%d steps were live then and may have run since, so each has a system hold. Release those that should run: llhold -r -s JOB\n",
					time.UnixMilli(manifest.GetTakenMs()).Format(time.DateTime), restored.LastJob+1, restored.LiveSteps)
			}
			return err
		})
	}
	if access, _ := bus.ReadAccess(string(*dir)); access.Certificates() != nil || os.Getenv("BALLAST_BUS_URL") != "" {
		return restore(joinBus(ctx, dir, "restore"))
	}
	if err := placeKey(dir, manifest); err != nil {
		return err
	}
	return withBus(ctx, dir, func(server *embedded.Server) error { return restore(server.Connect("restore")) })
}

// placeKey gives a new directory the cluster's key, with which users' credentials keep working.
func placeKey(dir *place, manifest *pb.BackupManifest) error {
	if err := dir.create(); err != nil {
		return err
	}
	path := dir.path(credentials.KeyFile)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || len(manifest.GetClusterKey()) == 0 {
		return nil
	}
	return renameio.WriteFile(path, manifest.GetClusterKey(), 0o600)
}
