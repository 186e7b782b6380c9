package nodeagent

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// ledger is the agent's copy of what the starter holds.
type ledger struct {
	mu      sync.Mutex
	running map[wire.ID]struct{}
	// ended has the results that the dispatcher has yet to record.
	ended map[wire.ID]*wire.Ended
	fault string
	// changed is closed, and replaced, when something ends or goes wrong.
	changed chan struct{}
}

func newLedger() *ledger {
	return &ledger{running: map[wire.ID]struct{}{}, ended: map[wire.ID]*wire.Ended{}, changed: make(chan struct{})}
}

func (l *ledger) add(id wire.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended[id] == nil {
		l.running[id] = struct{}{}
	}
}

func (l *ledger) record(results []*wire.Ended, fault string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ended := range results {
		delete(l.running, ended.ID())
		l.ended[ended.ID()] = ended
	}
	l.fault = cmp.Or(l.fault, fault)
	close(l.changed)
	l.changed = make(chan struct{})
}

// forget returns what it has dropped.
func (l *ledger) forget(attempts []*pb.Attempt, fault string) (dropped []*wire.Ended) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, attempt := range attempts {
		if ended := l.ended[wire.IDOf(attempt)]; ended != nil {
			dropped = append(dropped, ended)
			delete(l.ended, ended.ID())
		}
	}
	if l.fault == fault {
		l.fault = ""
	}
	return dropped
}

func (l *ledger) isRunning(id wire.ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, running := l.running[id]
	return running
}

func (l *ledger) all() (attempts []*pb.Attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.running {
		attempts = append(attempts, id.Proto())
	}
	for id := range l.ended {
		attempts = append(attempts, id.Proto())
	}
	return attempts
}

// await returns once done, which is called with the lock held, says so.
func (l *ledger) await(ctx context.Context, done func() bool) error {
	for {
		l.mu.Lock()
		finished, changed := done(), l.changed
		l.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *ledger) awaitEnd(ctx context.Context, attempts []*pb.Attempt) error {
	return l.await(ctx, func() bool {
		return !slices.ContainsFunc(attempts, func(attempt *pb.Attempt) bool {
			_, running := l.running[wire.IDOf(attempt)]
			return running
		})
	})
}

// nextReport waits until there is something to report.
func (l *ledger) nextReport(ctx context.Context) (*pb.ReportRequest, error) {
	const maxReports = 500 // with paths in their messages, they still fit the bus
	request := &pb.ReportRequest{}
	return request, l.await(ctx, func() bool {
		request.Fault = l.fault
		for _, ended := range l.ended {
			request.Reports, request.Fault = append(request.Reports, ended.GetReport()), cmp.Or(request.GetFault(), ended.GetFault())
			if len(request.GetReports()) == maxReports {
				break
			}
		}
		return len(request.GetReports()) > 0 || request.GetFault() != ""
	})
}
