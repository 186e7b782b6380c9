package main

import (
	"context"
	"sync/atomic"

	"github.com/ballast-sched/ballast/pkg/bus"
	nodeagent "github.com/ballast-sched/ballast/services/node-agent"
)

type nodeRunner = func(context.Context, *bus.Conn, nodeagent.Config, func()) error

// drainingFirst keeps a node that has DrainFor serving past the signal to stop, until its agent has emptied it.
func drainingFirst(run nodeRunner) nodeRunner {
	return func(signalled context.Context, conn *bus.Conn, config nodeagent.Config, ready func()) error {
		if config.DrainFor <= 0 {
			return run(signalled, conn, config, ready)
		}
		ctx, end := context.WithCancel(context.WithoutCancel(signalled))
		defer end()
		var registered atomic.Bool
		defer context.AfterFunc(signalled, func() {
			if !registered.Load() {
				end()
			}
		})()
		config.Leave = signalled.Done()
		return run(ctx, conn, config, func() {
			registered.Store(true)
			ready()
		})
	}
}
