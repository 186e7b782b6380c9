package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// progress is what the nodes have told of a launch. The launch's lock guards it.
type progress struct {
	// worst is the highest exit code, and cause the code of the task for which all were killed.
	worst, cause int32
	failure      error
	killed       bool

	// An MPI program cannot go on without one of its ranks. deserter is the first to end before MPI_Finalize.
	usesMPI  bool
	deserter *pb.TaskEvent
	// published is what the nodes have put since the last barrier, and arrived how many are at the next.
	published []*pb.TaskControl
	arrived   int
}

// take handles one node's events, and returns when their output is written.
func (l *launch) take(ctx context.Context, events []*pb.TaskEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range events {
		switch what := event.GetEvent().(type) {
		case *pb.TaskEvent_Output:
			l.output.add(stream{event.GetRank(), false}, what.Output)
		case *pb.TaskEvent_Error:
			l.output.add(stream{event.GetRank(), true}, what.Error)
		case *pb.TaskEvent_Exit:
			l.output.finish(event.GetRank())
			l.exited(ctx, event)
		case *pb.TaskEvent_MpiStarted:
			l.usesMPI = true
		case *pb.TaskEvent_MpiAbort:
			l.kill(ctx, cmp.Or(what.MpiAbort&0xff, 1), "task %d called MPI_Abort with code %d", event.GetRank(), what.MpiAbort)
		case *pb.TaskEvent_Put:
			l.published = append(l.published, &pb.TaskControl{Control: &pb.TaskControl_Put{Put: what.Put}})
		case *pb.TaskEvent_Barrier:
			l.arrive(ctx)
		}
		if l.usesMPI && l.deserter != nil && l.size() > 1 {
			l.kill(ctx, cmp.Or(l.deserter.GetExit().GetCode(), 1), "task %d ended without calling MPI_Finalize", l.deserter.GetRank())
		}
	}
	if err := l.output.flush(); err != nil {
		l.fail(ctx, fmt.Errorf("cannot write the tasks' output: %w", cli.Cause(err)))
	}
}

func (l *launch) arrive(ctx context.Context) {
	if l.arrived++; l.arrived < len(l.nodes) {
		return
	}
	release := append(l.published, &pb.TaskControl{Control: &pb.TaskControl_Barrier{Barrier: true}})
	l.published, l.arrived = nil, 0
	for _, r := range l.nodes {
		r.control(ctx, release...)
	}
}

func (l *launch) exited(ctx context.Context, event *pb.TaskEvent) {
	rank, exit := event.GetRank(), event.GetExit()
	if !exit.GetMpiFinalized() {
		l.deserter = cmp.Or(l.deserter, event)
	}
	if l.worst = max(l.worst, exit.GetCode()); exit.GetCode() == 0 || l.killed {
		return
	}
	switch {
	case exit.GetFailure() != "":
		// Tasks start on all their nodes or none.
		l.note("error: %s: task %d: %s", l.nodeOf(rank), rank, exit.GetFailure())
		l.kill(ctx, exit.GetCode(), "")
		return
	case l.quiet:
	case exit.GetSignal() != 0:
		l.note("error: %s: task %d: %v", l.nodeOf(rank), rank, syscall.Signal(exit.GetSignal()))
	default:
		l.note("error: %s: task %d: Exited with exit code %d", l.nodeOf(rank), rank, exit.GetCode())
	}
	if l.killOnBadExit {
		l.kill(ctx, exit.GetCode(), "")
	}
}

// note puts a message after the output so far.
func (l *launch) note(format string, args ...any) {
	_ = l.output.flush() // the next flush reports it
	cli.Notef(l.program, format, args...)
}

// kill ends the remaining tasks, and settles the exit status.
func (l *launch) kill(ctx context.Context, code int32, why string, args ...any) {
	if l.killed {
		return
	}
	if l.killed, l.cause = true, code; why != "" {
		l.note("error: "+why+"; killing the others", args...)
	}
	l.signal(ctx, syscall.SIGKILL)
}

func (l *launch) fail(ctx context.Context, err error) {
	l.failure = cmp.Or(l.failure, err)
	l.kill(ctx, 1, "")
}

// lose gives up a node, and so the launch.
func (l *launch) lose(ctx context.Context, node string, err error) {
	if _, answered := errors.AsType[*pb.Error](err); !answered && l.doomed.Err() != nil {
		err = errors.New("no answer, and the job is ending")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fail(ctx, fmt.Errorf("error: %s: %w", node, err))
}
