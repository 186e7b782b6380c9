package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/pmi"
	"github.com/ballast-sched/ballast/services/node-agent/internal/spawn"
)

const (
	// window is how much output a launch holds for its client. Past it, the tasks' writes wait.
	window = 512 << 10
	// eventBytes is about what an event costs besides its content.
	eventBytes = 128

	firstAnswerDelay = 10 * time.Millisecond
)

// launch is the tasks that one srun has on this node.
type launch struct {
	job  *job
	spec *pb.TaskStart
	pmi  *pmi.Server
	// ctx ends when the client has gone, which kills the tasks and drops their output.
	ctx    context.Context
	cancel context.CancelFunc
	// starting ends when tasks not yet started are to be given up.
	starting context.Context
	giveUp   context.CancelFunc

	mu monitor
	// tasks is set once all have been started, or have failed to.
	tasks   []*task
	started bool
	running int
	// events are those from number `first` on, which the client has yet to confirm.
	events          []*pb.TaskEvent
	first           uint64
	bytes           int
	fed, controlled uint64
}

func newLaunch(j *job, spec *pb.TaskStart) *launch {
	l := &launch{job: j, spec: spec, running: len(spec.GetTasks())}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.starting, l.giveUp = context.WithCancel(j.ctx)
	context.AfterFunc(l.ctx, l.giveUp)
	if spec.GetPmi() {
		l.pmi = pmi.New(fmt.Sprintf("ballast_%v_%d", j.ID, spec.GetLayout().GetNumber()), spec.GetLayout(), l.running, l.tell)
	}
	return l
}

func (l *launch) start() {
	defer l.giveUp()
	var tasks []*task
	// Only the first task to name a file empties it.
	opened := map[string]bool{}
	for i, env := range l.job.Tasks(l.spec) {
		t := &task{launch: l, Task: l.spec.GetTasks()[i]}
		if err := t.start(l.starting, env, opened); err != nil {
			go l.exited(t.GetRank(), failure(err))
			continue
		}
		tasks = append(tasks, t)
		go t.watch()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tasks, l.started = tasks, true
	l.mu.announce()
	context.AfterFunc(l.ctx, func() { l.signal(uint32(unix.SIGKILL)) })
}

// failure gives the code that a shell would.
func failure(err error) *pb.TaskExit {
	if errors.Is(err, context.Canceled) {
		return &pb.TaskExit{Code: 128 + int32(unix.SIGTERM), Failure: "it was stopped before it could start"}
	}
	if _, ofProgram := errors.AsType[*spawn.ProgramError](err); ofProgram && errors.Is(err, unix.ENOENT) {
		return &pb.TaskExit{Code: 127, Failure: err.Error()}
	}
	return &pb.TaskExit{Code: 126, Failure: err.Error()}
}

// tell queues an event for the client, once there is room.
func (l *launch) tell(event *pb.TaskEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mu.await(l.ctx, func() bool { return l.bytes < window }) {
		l.add(event)
	}
}

func (l *launch) add(event *pb.TaskEvent) {
	l.events, l.bytes = append(l.events, event), l.bytes+proto.Size(event)+eventBytes
	l.mu.announce()
}

func (l *launch) exited(rank uint32, exit *pb.TaskExit) {
	l.job.mu.Lock()
	l.job.door.tasks--
	l.job.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running--
	l.add(&pb.TaskEvent{Rank: rank, Event: &pb.TaskEvent_Exit{Exit: exit}})
}

func (l *launch) poll(ctx context.Context, received uint64) *pb.TasksResponse {
	l.mu.Lock()
	defer l.mu.Unlock()
	if received > l.first {
		had := min(received-l.first, uint64(len(l.events)))
		for _, event := range l.events[:had] {
			l.bytes -= proto.Size(event) + eventBytes
		}
		l.events, l.first = slices.Delete(l.events, 0, int(had)), l.first+had
		l.mu.announce()
	}
	// A poll that its client gave up on may find that a later one has moved on.
	l.mu.await(ctx, func() bool { return len(l.events) > 0 || l.running == 0 || l.first != received })
	if received == 0 && len(l.events) > 0 && l.spec.GetTerminal() == nil {
		// A short command's output and exit then take one call.
		brief, cancel := context.WithTimeout(ctx, firstAnswerDelay)
		defer cancel()
		l.mu.await(brief, func() bool { return l.running == 0 || l.bytes >= window })
	}
	if l.first != received {
		return &pb.TasksResponse{}
	}
	return &pb.TasksResponse{Events: slices.Clone(l.events), Started: true, Done: l.running == 0}
}

func (l *launch) feed(ctx context.Context, feed *pb.TaskFeed) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	behind := func(t *task) bool { return t.backlogBytes > maxBacklog }
	if !l.mu.await(ctx, func() bool { return feed.GetSequence() <= l.fed || l.started && !slices.ContainsFunc(l.tasks, behind) }) {
		return false
	}
	if feed.GetSequence() > l.fed {
		l.fed = feed.GetSequence()
		for _, t := range l.tasks {
			t.queue(feed.GetData())
		}
		l.mu.announce()
	}
	return true
}

func (l *launch) control(ctx context.Context, batch *pb.TaskControls) bool {
	l.mu.Lock()
	// A kill does not wait for a start that may be hung.
	for _, control := range batch.GetControls() {
		if control.GetSignal() == uint32(unix.SIGKILL) {
			l.giveUp()
		}
	}
	started := l.mu.await(ctx, func() bool { return l.started })
	fresh := started && batch.GetSequence() > l.controlled
	if fresh {
		l.controlled = batch.GetSequence()
	}
	l.mu.Unlock()
	if fresh {
		for _, control := range batch.GetControls() {
			l.apply(control)
		}
	}
	return started
}

func (l *launch) apply(control *pb.TaskControl) {
	switch {
	case control.GetSignal() == uint32(unix.SIGTERM) && l.job.ctx.Err() != nil:
		// The job is being stopped, and the tasks get the same TERM that their client is passing on.
	case control.GetSignal() != 0:
		l.signal(control.GetSignal())
	case control.GetResize() != nil && len(l.tasks) > 0:
		l.tasks[0].resize(control.GetResize())
	case l.pmi == nil:
	case control.GetPut() != nil:
		l.pmi.Put(control.GetPut().GetKey(), control.GetPut().GetValue())
	case control.GetBarrier():
		l.pmi.Release()
	}
}

func (l *launch) signal(number uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.tasks {
		t.process.SignalGroup(syscall.Signal(number))
	}
}
