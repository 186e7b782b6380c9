package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/embedded"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func busCommand() *cobra.Command {
	var dir place
	command := &cobra.Command{
		Use: "bus", Short: "Run only the bus: a server that init described, or else one for this machine alone", Args: cobra.NoArgs,
		RunE: untilSignalled(func(ctx context.Context) error {
			if _, err := os.Stat(dir.path(embedded.ConfigFile)); !errors.Is(err, fs.ErrNotExist) {
				return runBusServer(ctx, &dir)
			}
			return withBus(ctx, &dir, func(server *embedded.Server) error {
				announce("bus=%s", server.URL())
				ctx, stop := server.WhileStoring(ctx)
				defer stop()
				<-ctx.Done()
				return nil
			})
		}),
	}
	dir.addFlag(command)
	return command
}

// withBus runs the embedded bus on a directory for as long as use runs.
func withBus(ctx context.Context, dir *place, use func(*embedded.Server) error) error {
	if err := dir.create(); err != nil {
		return err
	}
	lock, err := dir.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	given, err := settings[busSettings]()
	if err != nil {
		return err
	}
	server, err := embedded.Start(ctx, string(*dir))
	if err != nil {
		return err
	}
	defer server.Stop()
	server.Access.UserRate = int(given.UserRate)
	err = use(server)
	if failure := server.StorageError(); failure != nil {
		return fmt.Errorf("%w: running jobs go on; free space for %s or mend its disk, and start again", failure, *dir)
	}
	return err
}

// renewalNotice is how long before its certificate expires a server begins to say so.
const renewalNotice = 30 * 24 * time.Hour

func runBusServer(ctx context.Context, dir *place) error {
	if err := errors.Join(dir.create(), os.Chdir(string(*dir))); err != nil {
		return err
	}
	lock, err := dir.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	for awaitRoom(ctx) {
		if err = serveBus(ctx, reload); !errors.Is(err, embedded.ErrStorage) {
			return err
		}
		slog.Error("the bus server will start again, and catch up from its peers", "cause", err)
		time.Sleep(time.Second) // a broken disk would make this spin
	}
	return nil
}

// leastRoom lets a server open its stores and take the largest message.
const leastRoom = 4 * bus.MaxPayload

// awaitRoom returns false if ctx ends first.
func awaitRoom(ctx context.Context) bool {
	for warned := (time.Time{}); ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		free, err := bus.FreeBytes("data")
		if err != nil || free >= leastRoom { // the server makes the directory, or says why it cannot
			return true
		}
		if time.Since(warned) > time.Minute {
			slog.Error("the bus server's disk is full: it will start once space is freed", "free_bytes", free, "needed_bytes", leastRoom)
			warned = time.Now()
		}
	}
	return false
}

func serveBus(ctx context.Context, reload <-chan os.Signal) error {
	inUse, err := loadPair(certificateFile)
	if err != nil {
		return err
	}
	server, err := embedded.StartConfigured()
	if err != nil {
		return err
	}
	defer server.Stop()
	if server.Access.Credentials, err = os.ReadFile(reporterFile); err != nil {
		return err
	}
	reporter, err := server.Connect("bus")
	if err != nil {
		return err
	}
	defer reporter.Close()
	go reportSpace(reporter)
	ctx, stop := server.WhileStoring(ctx)
	defer stop()
	announce("bus=%s", server.URL())
	for warned := (time.Time{}); ; {
		if ends := inUse.Leaf.NotAfter; time.Until(ends) < renewalNotice && time.Since(warned) > time.Hour {
			slog.Error("the bus's certificate needs renewing: run `ballastd renew`", "expires", ends)
			warned = time.Now()
		}
		asked := false
		select {
		case <-ctx.Done():
			return server.StorageError()
		case <-reload:
			asked = true
		case <-time.After(time.Minute):
		}
		onDisk, err := loadPair(certificateFile)
		if err == nil && (asked || !onDisk.Leaf.Equal(inUse.Leaf)) {
			if err = server.Reload(); err == nil {
				inUse = onDisk
				slog.Info("the bus has read its settings again", "certificate_expires", inUse.Leaf.NotAfter)
			}
		}
		if err != nil {
			slog.Error("the bus keeps its old settings and certificate", "error", err)
		}
	}
}

// reportSpace lets the dispatcher refuse new jobs before the disks fill.
func reportSpace(conn *bus.Conn) {
	for ; !conn.IsClosed(); time.Sleep(bus.SpaceEvery) {
		if free, err := bus.FreeBytes("data"); err == nil {
			_ = conn.Send(bus.Space, &pb.DiskSpace{Server: conn.ConnectedServerName(), FreeBytes: free}) // the next one follows soon
		}
	}
}
