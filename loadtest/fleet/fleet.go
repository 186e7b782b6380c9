// Package fleet simulates node agents. They speak the real protocol over the real bus, and start no processes.
package fleet

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const heartbeatInterval = 5 * time.Second

// Fleet is a set of equal nodes, on which every job takes the same time.
type Fleet struct {
	// Started and Recorded count the attempts ordered, and those whose end the dispatcher has acknowledged.
	Started, Recorded atomic.Int64

	conn    *bus.Conn
	runTime time.Duration
	nodes   map[string]*node
	fail    context.CancelCauseFunc
}

type node struct {
	name string

	mutex                  sync.Mutex
	registration, sequence uint64
}

// Join registers the nodes and serves them until ctx ends. They do not recover from a fault, which
// would spoil a measurement: they call fail.
func Join(ctx context.Context, conn *bus.Conn, nodes, domains int, runTime time.Duration, fail context.CancelCauseFunc) (*Fleet, error) {
	f := &Fleet{conn: conn, runTime: runTime, nodes: map[string]*node{}, fail: fail}
	inOrder := make([]*node, nodes)
	for i := range inOrder {
		inOrder[i] = &node{name: fmt.Sprintf("sim%05d", i)}
		f.nodes[inOrder[i].name] = inOrder[i]
	}
	if err := bus.Listen(ctx, conn, bus.Node(bus.Any, bus.Orders), "", func(from bus.Caller, orders *pb.Orders) {
		if to := f.nodes[from.Subject.Owner()]; to != nil {
			f.take(ctx, to, orders)
		}
	}); err != nil {
		return nil, err
	}
	var joining errgroup.Group
	joining.SetLimit(256)
	for i, n := range inOrder {
		joining.Go(func() error { return f.register(ctx, n, i*domains/nodes) })
	}
	if err := joining.Wait(); err != nil {
		return nil, err
	}
	go f.beat(ctx, inOrder)
	return f, nil
}

func (n *node) subject(topic string) bus.Subject { return bus.Node(bus.Name(n.name), topic) }

func (f *Fleet) register(ctx context.Context, n *node, domain int) error {
	spec := &pb.NodeSpec{Name: n.name, Domain: fmt.Sprint("fleet", domain), Cpus: 32, MemoryMb: 128_000, Features: []string{Feature}, Arch: "amd64", Os: "linux"}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	response, err := bus.Call[*pb.RegisterResponse](ctx, f.conn, n.subject(bus.Register), &pb.RegisterRequest{Node: spec, Journal: n.name})
	n.registration = response.GetRegistration()
	return err
}

// Feature is on every simulated node, and on no real one.
const Feature = "simulated"

func (f *Fleet) take(ctx context.Context, n *node, orders *pb.Orders) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.sequence++; orders.GetRegistration() != n.registration || orders.GetSequence() != n.sequence {
		f.fail(fmt.Errorf("%s missed orders", n.name))
	}
	report := &pb.ReportRequest{}
	for _, order := range orders.GetOrders() {
		if order.GetStart() != nil {
			report.Reports = append(report.Reports, &pb.Report{Attempt: order.GetAttempt(), Result: &pb.Result{
				Outcome: pb.Outcome_OUTCOME_COMPLETED, ExitCode: new(int32), Usage: &pb.Usage{UserCpuUs: f.runTime.Microseconds(), PeakMemoryKb: 1000},
			}})
		}
	}
	f.Started.Add(int64(len(report.GetReports())))
	time.AfterFunc(f.runTime, func() {
		if _, err := bus.Call[*pb.ReportResponse](ctx, f.conn, n.subject(bus.Report), report); err != nil {
			f.fail(fmt.Errorf("%s could not report: %w", n.name, err))
		}
		f.Recorded.Add(int64(len(report.GetReports())))
	})
}

// beat spreads the nodes' heartbeats evenly over the interval.
func (f *Fleet) beat(ctx context.Context, nodes []*node) {
	const slices = 50
	ticker := time.NewTicker(heartbeatInterval / slices)
	defer ticker.Stop()
	for slice := 0; ; slice = (slice + 1) % slices {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		for i := slice; i < len(nodes); i += slices {
			go func() {
				n := nodes[i]
				answer, err := bus.Call[*pb.HeartbeatResponse](ctx, f.conn, n.subject(bus.Heartbeat), &pb.HeartbeatRequest{Registration: n.registration})
				if err == nil && answer.GetRegistration() != n.registration {
					f.fail(fmt.Errorf("%s lost its registration", n.name))
				}
			}()
		}
	}
}
