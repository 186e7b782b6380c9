package tasks

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// everyRank is the rank that stands for all of them.
const everyRank = -1

// launch is a set of tasks in an allocation, from their placing to the last exit.
type launch struct {
	*allocation
	// start is what all nodes are told. Its layout is set by place.
	start *pb.TaskStart
	// describe, if set, gives a task files or a program of its own.
	describe func(task *pb.Task)
	// input goes to inputRank. It is nil for none.
	input     *os.File
	inputRank int
	output    output
	// killOnBadExit ends all tasks when one fails.
	killOnBadExit bool
	// quiet leaves a task's failure to the exit status.
	quiet bool
	limit time.Duration

	name  string
	nodes []*remote
	// doomed ends when nodes that do not answer are to be given up.
	doomed context.Context

	mu sync.Mutex
	progress
}

// newLaunch describes tasks that start where this process is, as it would start them itself.
func newLaunch(a *allocation, arguments []string) (*launch, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("the current directory cannot be used (%w): change to one that exists", err)
	}
	return &launch{
		allocation: a, name: rand.Text(), input: os.Stdin, inputRank: everyRank, output: output{stdout: os.Stdout, stderr: os.Stderr},
		start: &pb.TaskStart{Arguments: arguments, Environment: os.Environ(), WholeEnvironment: true, Directory: dir, Umask: umask()},
	}, nil
}

func umask() uint32 {
	mask := syscall.Umask(0o077) // the only way to read it is to set it
	syscall.Umask(mask)
	return uint32(mask)
}

func (l *launch) endRequest() *pb.TasksRequest {
	return &pb.TasksRequest{Attempt: l.attempt, Launch: l.name, Call: &pb.TasksRequest_End{End: &pb.TaskEnd{}}}
}

// leaveEnd sees that some nodes end the launch when this process ends. A job of its own ends then anyway.
func (l *launch) leaveEnd(ctx context.Context, nodes ...string) {
	if l.variables != nil || len(nodes) == 0 {
		return
	}
	calls := make([]*pb.WillCall, len(nodes))
	for i, node := range nodes {
		calls[i] = client.Bequest(api.Tasks(node), l.endRequest())
	}
	l.client.Leave(ctx, calls...)
}

// place waits until the job has room for the tasks.
func (l *launch) place(ctx context.Context, want *pb.TaskPlace) error {
	// A task that waited for its own launch's CPUs would wait for ever.
	want.Overlap = want.GetOverlap() || os.Getenv("BALLAST_RANK") != ""
	l.leaveEnd(ctx, l.first)
	placed, err := l.complete(ctx, l.first, &pb.TasksRequest{Launch: l.name, Call: &pb.TasksRequest_Place{Place: want}})
	l.start.Layout = placed.GetLayout()
	return err
}

func (l *launch) size() int { return len(l.start.GetLayout().GetNodeOfRank()) }

func (l *launch) nodeOf(rank uint32) string {
	return l.start.GetLayout().GetNodes()[l.start.GetLayout().GetNodeOfRank()[rank]]
}

// divide gives each node its tasks.
func (l *launch) divide() {
	if info, err := l.input.Stat(); err == nil && l.start.GetTerminal() == nil {
		if null, err := os.Stat(os.DevNull); err == nil && os.SameFile(info, null) {
			l.input = nil
		}
	}
	for _, name := range l.start.GetLayout().GetNodes() {
		l.nodes = append(l.nodes, &remote{launch: l, node: name})
	}
	for rank, index := range l.start.GetLayout().GetNodeOfRank() {
		task, node := &pb.Task{Rank: uint32(rank)}, l.nodes[index]
		if l.input == nil || l.inputRank != everyRank && l.inputRank != rank {
			task.Input = os.DevNull
		}
		if l.describe != nil {
			l.describe(task)
		}
		node.tasks, node.takesInput = append(node.tasks, task), node.takesInput || task.GetInput() == ""
	}
}

// run starts the tasks that place has laid out, and returns their worst exit status.
func (l *launch) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Output passes through a heap that is otherwise tiny, and would be collected every few calls.
	debug.SetGCPercent(800)
	l.divide()
	var others []string
	for _, r := range l.nodes {
		if r.node != l.first {
			others = append(others, r.node)
		}
	}
	l.leaveEnd(ctx, others...)
	var doom context.CancelFunc
	l.doomed, doom = context.WithCancel(context.Background())
	defer doom()
	watchJob := sync.OnceFunc(func() { go func() { l.awaitDoom(ctx); doom() }() })
	if !l.inside {
		defer time.AfterFunc(time.Second, watchJob).Stop()
	}
	l.forwardSignals(ctx, watchJob)
	if l.limit > 0 {
		defer time.AfterFunc(l.limit, func() { l.expire(ctx) }).Stop()
	}
	if l.start.GetTerminal() != nil {
		restore, err := l.takeTerminal(ctx)
		if err != nil {
			return err
		}
		defer restore()
	}

	var polls sync.WaitGroup
	for _, r := range l.nodes {
		polls.Go(func() { r.poll(ctx) })
	}
	go l.feed(ctx)
	polls.Wait()
	if l.variables == nil {
		// The gateway would do this too, but only after the script's next launch has been placed.
		_, _ = l.ask(ctx, l.first, l.endRequest())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if status := cmp.Or(l.cause, l.worst); l.failure == nil && status != 0 {
		return cli.Exit(status)
	}
	return l.failure
}

// ask is allocation.call, but gives a node only a moment once the job is doomed.
func (l *launch) ask(ctx context.Context, node string, request *pb.TasksRequest) (*pb.TasksResponse, error) {
	const moment = 2 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.doomed, func() { time.AfterFunc(moment, cancel) })()
	request.Launch = l.name
	return l.call(ctx, node, request)
}

func (l *launch) signal(ctx context.Context, number syscall.Signal) {
	for _, r := range l.nodes {
		r.control(ctx, &pb.TaskControl{Control: &pb.TaskControl_Signal{Signal: uint32(number)}})
	}
}

// forwardSignals passes signals on to the tasks. A second Ctrl-C within a second kills them.
func (l *launch) forwardSignals(ctx context.Context, onTerm func()) {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	// In the background, reading the terminal then fails in place of stopping this process.
	signal.Ignore(syscall.SIGTTIN)
	go func() {
		var interrupted time.Time
		for received := range signals {
			number, _ := received.(syscall.Signal)
			switch {
			case number == syscall.SIGTERM:
				onTerm()
			case number == syscall.SIGINT && time.Since(interrupted) < time.Second:
				number = syscall.SIGKILL
			case number == syscall.SIGINT:
				interrupted = time.Now()
			}
			l.signal(ctx, number)
		}
	}()
}

func (l *launch) expire(ctx context.Context) {
	const grace = 30 * time.Second
	cli.Notef(l.program, "the tasks have reached their time limit of %v", l.limit)
	l.signal(ctx, syscall.SIGTERM)
	time.Sleep(grace)
	l.signal(ctx, syscall.SIGKILL)
}

// feed copies standard input to the nodes whose tasks take it, as fast as the slowest does.
func (l *launch) feed(ctx context.Context) {
	var takers []*remote
	for _, r := range l.nodes {
		if r.takesInput {
			takers = append(takers, r)
		}
	}
	if len(takers) == 0 {
		return
	}
	buffer := make([]byte, 256<<10)
	for sequence, n := uint64(1), 1; n > 0; sequence++ {
		n, _ = l.input.Read(buffer) // an error ends the input
		var sends sync.WaitGroup
		for _, r := range takers {
			sends.Go(func() {
				r.deliver(ctx, &pb.TasksRequest{Call: &pb.TasksRequest_Feed{Feed: &pb.TaskFeed{Sequence: sequence, Data: buffer[:n]}}})
			})
		}
		sends.Wait()
	}
}
