package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/pkg/bus"
)

// busSettings override what a directory says of the bus.
type busSettings struct {
	URL         string `envconfig:"BUS_URL"`
	Credentials string `envconfig:"BUS_CREDENTIALS"`
	CA          string `envconfig:"BUS_CA"`
	Replicas    int    `envconfig:"BUS_REPLICAS"`
	// Syncs is an admin's word for a bus that does not show its settings.
	Syncs    bool `envconfig:"BUS_SYNCS"`
	UserRate uint `envconfig:"USER_RATE"`
}

func (s busSettings) access(dir *place) (bus.Access, error) {
	access, err := bus.ReadAccess(string(*dir))
	if err != nil && (s.URL == "" || !errors.Is(err, fs.ErrNotExist)) {
		return access, fmt.Errorf("no bus to join (%w): set BALLAST_BUS_URL, or give a --dir made by `ballastd up`, `init` or `join`", err)
	}
	access.URL, access.Replicas, access.UserRate = cmp.Or(s.URL, access.URL), s.Replicas, int(s.UserRate)
	if s.Credentials != "" {
		if access.Credentials, err = os.ReadFile(s.Credentials); err != nil {
			return access, fmt.Errorf("BALLAST_BUS_CREDENTIALS: %w", err)
		}
	}
	if s.CA != "" {
		trusted, err := os.ReadFile(s.CA)
		if access.Credentials = append(append(access.Credentials, '\n'), trusted...); err != nil || access.Certificates() == nil {
			return access, fmt.Errorf("BALLAST_BUS_CA: %s is not a readable PEM certificate", s.CA)
		}
	}
	return access, nil
}

// busPatience lets a site start its hosts in any order.
const busPatience = time.Minute

func joinBus(ctx context.Context, dir *place, service string) (*bus.Conn, error) {
	given, err := settings[busSettings]()
	if err != nil {
		return nil, err
	}
	access, err := given.access(dir)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); ; time.Sleep(time.Second) {
		conn, err := access.Connect(service)
		if err == nil && conn.Host.Name == "" {
			go warnUnlessSynced(conn, given.Syncs)
		}
		if !errors.Is(err, nats.ErrNoServers) || time.Since(began) > busPatience || ctx.Err() != nil {
			return conn, err
		}
		slog.Warn("waiting for the bus", "cause", err)
	}
}

func warnUnlessSynced(conn *bus.Conn, vouched bool) {
	for ; !conn.IsClosed(); time.Sleep(10 * time.Minute) {
		switch err := conn.CheckSync(); {
		case err == nil || !conn.IsConnected():
		case !errors.Is(err, bus.ErrSyncUnknown):
			slog.Error("THE BUS DOES NOT FSYNC, so a power cut can lose jobs and run others twice: set sync_interval: always in each server's jetstream block", "cause", err)
		case !vouched:
			slog.Error("THE BUS MAY NOT FSYNC, and then a power cut can lose jobs and run others twice: " +
				"see that each server's jetstream block has sync_interval: always, and set BALLAST_BUS_SYNCS=true")
		}
	}
}
