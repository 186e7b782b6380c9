package dispatcher

import (
	"context"
	"errors"
	"log/slog"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const listenerGroup = "dispatcher"

func (t *term) listen(ctx context.Context) error {
	return errors.Join(
		t.conn.Attend(ctx, "dispatcher", "", bus.Leader),
		serve(ctx, t, bus.Commands, t.command),
		serve(ctx, t, bus.ManyCommands, t.manyCommands),
		serve(ctx, t, bus.Proposals, t.propose),
		serve(ctx, t, bus.Node(bus.Any, bus.Register), t.register),
		serve(ctx, t, bus.Node(bus.Any, bus.Report), t.report),
		serve(ctx, t, bus.Node(bus.Any, bus.Heartbeat), t.heartbeat),
		bus.Listen(ctx, t.conn, bus.Space, "", t.disks.note),
		bus.Listen(ctx, t.conn, bus.Position, listenerGroup, func(caller bus.Caller, _ *pb.PositionRequest) {
			caller.Answer(&pb.PositionResponse{Position: t.durable.Load()}, nil)
		}),
		bus.Listen(ctx, t.conn, bus.DispatcherStarted, "", func(_ bus.Caller, other *pb.DispatcherStarted) {
			if other.GetInstance() != t.start.GetInstance() {
				t.queue(ctx, func(state.Time) { t.group.Go(func() error { return joblog.ErrFenced }) })
			}
		}),
	)
}

// serve decodes requests as they arrive, and decides them in turn.
func serve[M proto.Message](ctx context.Context, t *term, subject bus.Subject, decide func(now state.Time, owner string, request M) answer) error {
	return bus.Listen(ctx, t.conn, subject, listenerGroup, func(caller bus.Caller, request M) {
		t.queue(ctx, func(now state.Time) {
			decided := decide(now, caller.Subject.Owner(), request)
			decided.caller = caller
			t.gathering.answers = append(t.gathering.answers, decided)
			t.gathering.confirm = t.gathering.confirm || !decided.harmless
		})
	})
}

func (t *term) command(now state.Time, _ string, command *pb.Command) answer {
	submit := command.GetSubmit()
	if submit != nil && t.spaceLow.Load() && t.state.JobByKey(command.GetUser(), submit.GetIdempotencyKey()) == nil {
		return answer{err: pb.OverLimit.Errorf("the job log's disk is nearly full, so no new jobs are taken: ask an admin to free space")}
	}
	result, err := t.rules.Command(now, command)
	if err != nil {
		return answer{err: err}
	}
	return answer{response: result, position: &result.Position}
}

func (t *term) propose(now state.Time, _ string, proposals *pb.Proposals) answer {
	result := &pb.ProposalsResult{Refused: t.rules.Propose(now, proposals)}
	return answer{response: result, position: &result.Position, harmless: true}
}

// A node speaks only for itself: its name is the one in the subject, whatever the message says.

func (t *term) register(now state.Time, node string, request *pb.RegisterRequest) answer {
	if request.GetNode() != nil {
		request.Node.Name = node
	}
	response, err := t.rules.Register(now, request)
	return answer{response: response, err: err}
}

func (t *term) report(now state.Time, node string, request *pb.ReportRequest) answer {
	request.Node = node
	if request.GetFault() != "" {
		slog.Warn("a node reports a fault, and is drained", "node", node, "fault", request.GetFault())
	}
	t.rules.Report(now, request)
	return answer{response: &pb.ReportResponse{}}
}

func (t *term) heartbeat(now state.Time, node string, request *pb.HeartbeatRequest) answer {
	request.Node = node
	return answer{response: t.rules.Heartbeat(now, request), harmless: true}
}
