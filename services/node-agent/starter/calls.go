package starter

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// hold is the longest that a call waits for news.
const hold = 8 * time.Second

// monitor is a lock whose holder can wait for a change.
type monitor struct {
	sync.Mutex
	changed chan struct{}
}

// announce wakes the waiters. The lock must be held.
func (m *monitor) announce() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// await gives the lock up until something holds or ctx ends, and tells whether it holds.
func (m *monitor) await(ctx context.Context, holds func() bool) bool {
	for !holds() {
		if ctx.Err() != nil {
			return false
		}
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		changed := m.changed
		m.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		m.Lock()
	}
	return true
}

// acceptAll hands over each connection until the listener is closed.
func acceptAll(listener *net.UnixListener, take func(*wire.Conn)) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			take(wire.NewConn(conn))
		} else {
			slog.Warn("cannot accept a connection", "error", err)
			time.Sleep(time.Second)
		}
	}
}

func (n *node) serveCall(conn *wire.Conn) {
	defer conn.Close()
	call, answer := &wire.Call{}, &wire.Answer{}
	if conn.Receive(call) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), hold)
	defer cancel()
	var err error
	if answer.Response, err = n.answer(ctx, call.GetUser(), call.GetRequest()); err != nil {
		answer.Error = pb.AsError(err)
	}
	_ = conn.Send(answer) // a client that hears nothing asks again
}

func (n *node) answer(ctx context.Context, user string, request *pb.TasksRequest) (*pb.TasksResponse, error) {
	if request == nil {
		return &pb.TasksResponse{Done: n.hasJobOf(user)}, nil
	}
	const maxName = 64
	if len(request.GetLaunch()) > maxName {
		return nil, pb.Invalid.Errorf("a launch's name can have %d bytes at most", maxName)
	}
	j, err := n.find(ctx, wire.IDOf(request.GetAttempt()), request.GetJoin() != nil)
	switch {
	case err != nil:
		return nil, err
	case request.GetUsage() != nil:
		return j.lastUsage(), nil
	case user != j.GetUser():
		return nil, pb.Denied.Errorf("job %d is %s's: only its owner can start tasks in it", j.ID.Job, j.GetUser())
	}
	switch call := request.GetCall().(type) {
	case *pb.TasksRequest_Join:
		return j.join(ctx)
	case *pb.TasksRequest_Place:
		return j.place(ctx, request.GetLaunch(), call.Place)
	case *pb.TasksRequest_Release:
		return j.release(call.Release.GetExitCode())
	case *pb.TasksRequest_End:
		j.endLaunch(request.GetLaunch())
		return &pb.TasksResponse{Done: true}, nil
	}
	l, err := j.findLaunch(ctx, request.GetLaunch(), request.GetPoll().GetStart(), request.GetPoll() == nil)
	if l == nil {
		return &pb.TasksResponse{}, err
	}
	switch call := request.GetCall().(type) {
	case *pb.TasksRequest_Poll:
		return l.poll(ctx, call.Poll.GetReceived()), nil
	case *pb.TasksRequest_Feed:
		return &pb.TasksResponse{Done: l.feed(ctx, call.Feed)}, nil
	case *pb.TasksRequest_Controls:
		return &pb.TasksResponse{Done: l.control(ctx, call.Controls)}, nil
	}
	return nil, pb.Invalid.Errorf("the request makes no call that this node knows")
}

func (n *node) hasJobOf(user string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, j := range n.jobs {
		if j != nil && j.GetUser() == user && j.ctx.Err() == nil {
			return true
		}
	}
	return false
}

// find returns a job that is running, or whose clients have yet to collect its output. A caller
// may learn of a job before this node does, and can wait for it.
func (n *node) find(ctx context.Context, id wire.ID, wait bool) (*job, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.mu.await(ctx, func() bool {
		_, held := n.jobs[id]
		return held || !wait
	})
	if j := n.jobs[id]; j != nil {
		return j, nil
	}
	if j := n.lingering[id]; j != nil {
		return j, nil
	}
	return nil, pb.NotFound.Errorf("job %d is not running there", id.Job)
}
