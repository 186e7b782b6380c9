package tasks

import (
	"context"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// remote is one node's part of a launch.
type remote struct {
	*launch
	node       string
	tasks      []*pb.Task
	takesInput bool

	queueMu  sync.Mutex
	queue    []*pb.TaskControl
	sending  bool
	sequence uint64
}

func (r *remote) poll(ctx context.Context) {
	poll := &pb.TaskPoll{Start: proto.CloneOf(r.start)}
	poll.Start.Tasks = r.tasks
	for {
		response, err := r.ask(ctx, r.node, &pb.TasksRequest{Call: &pb.TasksRequest_Poll{Poll: poll}})
		if err != nil {
			r.lose(ctx, r.node, err)
			return
		}
		if r.take(ctx, response.GetEvents()); response.GetDone() {
			return
		}
		if poll.Received += uint64(len(response.GetEvents())); response.GetStarted() {
			poll.Start = nil
		}
	}
}

// deliver repeats a call until it is done. The poll reports a node that has failed.
func (r *remote) deliver(ctx context.Context, request *pb.TasksRequest) {
	for {
		if response, err := r.ask(ctx, r.node, request); err != nil || response.GetDone() {
			return
		}
	}
}

// control queues controls for the node, which gets them in order and once.
func (r *remote) control(ctx context.Context, controls ...*pb.TaskControl) {
	r.queueMu.Lock()
	defer r.queueMu.Unlock()
	if r.queue = append(r.queue, controls...); !r.sending {
		r.sending = true
		go r.sendControls(ctx)
	}
}

func (r *remote) sendControls(ctx context.Context) {
	const maxBatch = 1000 // a megabyte of published values
	r.queueMu.Lock()
	defer r.queueMu.Unlock()
	for len(r.queue) > 0 {
		count := min(len(r.queue), maxBatch)
		r.sequence++
		batch := &pb.TaskControls{Sequence: r.sequence, Controls: r.queue[:count:count]}
		r.queue = r.queue[count:]
		r.queueMu.Unlock()
		r.deliver(ctx, &pb.TasksRequest{Call: &pb.TasksRequest_Controls{Controls: batch}})
		r.queueMu.Lock()
	}
	r.sending = false
}
