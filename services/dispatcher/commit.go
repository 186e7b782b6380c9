package dispatcher

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/rules"
	"github.com/ballast-sched/ballast/pkg/telemetry"
)

// messageBytes is the size at which a commit is cut into another message of the log.
const messageBytes = 1 << 20

// answer waits for the events decided before it to be durable.
type answer struct {
	caller   bus.Caller
	response proto.Message
	err      error
	// position, if set, is the response's field for the log position.
	position *uint64
	// harmless answers do no damage if they come from a stale state: see commit.confirm.
	harmless bool
}

type commit struct {
	rules.Effects
	answers []answer
	// confirm appends even with no events. A replaced dispatcher's state is stale, and an answer from
	// it could make an agent forget a result or kill a job; the append is what finds that out.
	confirm  bool
	snapshot *snapshot
	spans    []telemetry.Span
}

// seal closes the gathering commit. The state is now what the log will say once that is appended.
func (t *term) seal() commit {
	sealed := t.gathering
	sealed.Effects, t.gathering = t.rules.Take(), commit{}
	sealed.snapshot = t.snapshots.takeIfDue(t.state)
	return sealed
}

func (t *term) commitEach(ctx context.Context, commits <-chan commit, idle chan<- struct{}) error {
	for next := range commits {
		if err := t.carryOut(ctx, next); err != nil {
			next.abandon()
			return err
		}
		idle <- struct{}{}
	}
	return nil
}

func (t *term) carryOut(ctx context.Context, c commit) error {
	for events := c.Events; len(events) > 0 || c.confirm; c.confirm = false {
		count, began := fitInMessage(events), time.Now()
		size, err := t.log.Append(ctx, joblog.Position(t.durable.Load()), events[:count])
		if err != nil {
			return fmt.Errorf("appending to the job log: %w", err)
		}
		appends.Record(ctx, time.Since(began).Seconds())
		t.durable.Add(1)
		t.snapshots.grown.Add(int64(size))
		events = events[count:]
	}
	defer recordSpans(c.spans, time.Now()) // last: nobody waits for these
	for _, orders := range c.Orders {
		if err := t.conn.Send(bus.Node(bus.Name(orders.Node), bus.Orders), orders.Orders); err != nil {
			slog.Warn("orders were not sent; the node will ask again", "node", orders.Node, "error", err)
		}
	}
	for _, a := range c.answers {
		if a.position != nil {
			*a.position = t.durable.Load()
		}
		a.caller.Answer(a.response, a.err)
	}
	for _, node := range c.Lost {
		t.group.Go(func() error { t.fence(ctx, node); return nil })
	}
	if at := joblog.Position(t.durable.Load()); c.snapshot != nil {
		t.group.Go(func() error { t.snapshots.save(ctx, at, c.snapshot); return nil })
	}
	return nil
}

// fitInMessage says how many events go into the next message: at least one, if there is one.
func fitInMessage(events []*pb.Event) int {
	size := 0
	for i, event := range events {
		if size += proto.Size(event); size > messageBytes && i > 0 {
			return i
		}
	}
	return len(events)
}

// abandon tells the callers to ask again, which they would otherwise do only after a time-out.
func (c commit) abandon() {
	for _, a := range c.answers {
		a.caller.Answer(nil, pb.Unavailable.Errorf("the dispatcher cannot write to the job log just now: try again"))
	}
}
