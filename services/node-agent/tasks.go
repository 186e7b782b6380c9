package nodeagent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/unixsock"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// callTimeout is longer than the starter holds any call.
const callTimeout = 20 * time.Second

// serveTasks passes users' calls to the starter until ctx ends.
func serveTasks(ctx context.Context, conn *bus.Conn, cfg *Config) error {
	return bus.Listen(ctx, conn, bus.API(bus.Any, bus.TasksMethod(cfg.Name)), "", func(caller bus.Caller, request *pb.TasksRequest) {
		go func() { caller.Answer(ask(ctx, cfg.Dir, &wire.Call{User: caller.Subject.Owner(), Request: request})) }()
	})
}

func ask(ctx context.Context, dir string, call *wire.Call) (*pb.TasksResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer := &wire.Answer{}
	socket, err := unixsock.Dial(ctx, filepath.Join(dir, wire.CallSocket))
	if err == nil {
		conn := wire.NewConn(socket.(*net.UnixConn)) //nolint:forcetypeassert // it is a Unix socket
		defer conn.Close()
		defer conn.InterruptWhen(ctx)()
		if err = conn.Send(call); err == nil {
			err = conn.Receive(answer)
		}
	}
	if err != nil {
		return nil, pb.Unavailable.Errorf("the node's starter does not answer (%v): try again", err)
	}
	if answer.GetError() != nil {
		return nil, answer.GetError()
	}
	return answer.GetResponse(), nil
}

// MayLogIn refuses a user, other than root, who has no job on the node with that directory. It needs neither agent nor cluster.
func MayLogIn(ctx context.Context, dir, user string) error {
	if user == "root" {
		return nil
	}
	response, err := ask(ctx, dir, &wire.Call{User: user})
	if !response.GetDone() {
		return errors.Join(fmt.Errorf("access denied: %q has no job running on this node", user), err)
	}
	return nil
}

// callRoll tells the starter when the other nodes of a job are ready. If one never is, the dispatcher stops the job.
func (a *agent) callRoll(ctx context.Context, call *wire.RollCall) {
	id, join := wire.IDOf(call.GetAttempt()), &pb.TasksRequest{Attempt: call.GetAttempt(), Call: &pb.TasksRequest_Join{Join: &pb.TaskJoin{}}}
	wanted := func() bool { return ctx.Err() == nil && a.held.isRunning(id) }
	var peers sync.WaitGroup
	for _, node := range call.GetNodes() {
		peers.Go(func() {
			subject := bus.ComputeNode.Vouched(bus.Name(a.cfg.Name), bus.Name(call.GetUser()), bus.TasksMethod(node))
			for retry := (backoff{}); wanted(); <-retry.next() {
				if response, _ := bus.Call[*pb.TasksResponse](ctx, a.bus, subject, join); response.GetDone() {
					return
				}
			}
		})
	}
	if peers.Wait(); wanted() {
		_ = a.tell(&wire.ToStarter{Assembled: call.GetAttempt()}) // listen notices a starter that has gone
	}
}
