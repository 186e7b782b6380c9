// Package dispatcher is the job log's only writer. It puts each job, command, proposal and node
// report to the rules, appends the facts, and only then answers and sends orders.
package dispatcher

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Config is the dispatcher's settings.
type Config struct {
	// ClusterName begins LoadLeveler job ids. It defaults to the host's name, and is fixed by a cluster's first start.
	ClusterName string        `split_words:"true"`
	NodeTimeout time.Duration `split_words:"true" default:"60s"`
	// FenceCommand is run with a lost node's name. Success means that the node runs nothing.
	FenceCommand   string        `split_words:"true"`
	MaxLiveSteps   int           `split_words:"true" default:"5000000"`
	KeepEnded      time.Duration `split_words:"true" default:"1h"`
	KeepEndedSteps int           `split_words:"true" default:"100000"`
	// SnapshotBytes is the least that the log grows between two snapshots.
	SnapshotBytes int `split_words:"true" default:"8388608"`
	// StoreDir is on the log's file system, if that is on this machine: new jobs are refused while it is nearly full.
	StoreDir string `ignored:"true"`
}

// standbyPause is the time between a standby's checks on the active dispatcher, and how long each may take.
const standbyPause = time.Second

// Run leads whenever no other dispatcher does, until ctx ends. It calls ready once it leads or stands by.
// The check on the other only decides who tries: the log itself refuses a dispatcher that has been replaced.
func Run(ctx context.Context, conn *bus.Conn, config Config, ready func()) error {
	log, err := joblog.Open(ctx, conn)
	if err != nil {
		return err
	}
	if err := conn.Attend(ctx, "dispatcher", "", bus.Standby); err != nil {
		return err
	}
	for {
		if anotherLeads(ctx, conn) {
			ready()
		} else if err := lead(ctx, conn, log, config, ready); ctx.Err() == nil {
			if _, damaged := errors.AsType[joblog.DataError](err); damaged {
				return err
			}
			slog.Warn("the dispatcher has stopped leading, and will try again", "cause", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(standbyPause):
		}
	}
}

func anotherLeads(ctx context.Context, conn *bus.Conn) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*standbyPause)
	defer cancel()
	_, err := bus.Call[*pb.PositionResponse](ctx, conn, bus.Position, &pb.PositionRequest{})
	return err == nil
}
