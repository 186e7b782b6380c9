package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/telemetry/export"
)

// readiness is the process's: it has said that it is ready, and each of its services is on the bus.
var readiness struct {
	sync.Mutex
	announced bool
	conns     []*bus.Conn
}

// announce prints the line that scripts wait for.
func announce(format string, args ...any) {
	readiness.Lock()
	defer readiness.Unlock()
	readiness.announced = true
	fmt.Printf("ready "+format+"\n", args...)
}

// readyWhileConnected makes readiness depend on a service's connection.
func readyWhileConnected(conn *bus.Conn) {
	readiness.Lock()
	defer readiness.Unlock()
	readiness.conns = append(readiness.conns, conn)
}

func serveReadiness(w http.ResponseWriter, _ *http.Request) {
	readiness.Lock()
	defer readiness.Unlock()
	for _, conn := range readiness.conns {
		if !conn.IsConnected() {
			http.Error(w, conn.Opts.Name+" is not connected to the bus", http.StatusServiceUnavailable)
			return
		}
	}
	if !readiness.announced {
		http.Error(w, "starting", http.StatusServiceUnavailable)
	}
}

// monitored runs a server with its telemetry, and with its health and metrics served if an address is set for that.
func monitored(ctx context.Context, process string, run func(context.Context) error) error {
	monitor, err := settings[struct {
		MonitorAddress string `split_words:"true"`
	}]()
	if err != nil {
		return err
	}
	exporters, err := export.Start(ctx, process, monitor.MonitorAddress != "")
	if err != nil {
		return fmt.Errorf("the OTEL_* settings: %w", err)
	}
	defer exporters.Stop()
	if monitor.MonitorAddress == "" {
		return run(ctx)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", monitor.MonitorAddress)
	if err != nil {
		return fmt.Errorf("BALLAST_MONITOR_ADDRESS: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("GET /readyz", serveReadiness)
	routes.Handle("GET /metrics", exporters.Prometheus)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // ends when it is closed
	slog.Info("serving health and metrics", "address", listener.Addr().String())
	return run(ctx)
}
