package starter

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
	"github.com/ballast-sched/ballast/services/node-agent/internal/layout"
)

// maxLaunches bounds those of one job that their clients have not ended.
const maxLaunches = 4096

// door is the part of a job that its owner's calls reach. The job's lock guards it.
type door struct {
	// open is set once the job can take tasks, and stays set. The job's ctx says when it no longer can.
	open bool
	// starting counts the launches that may yet fork.
	starting sync.WaitGroup
	launches map[string]*launch
	tasks    int

	// The first node keeps the books of the CPUs in use on all of them.
	placed  map[string]*placement
	waiting []*placement
	busy    map[string]uint32
	count   uint32

	clientHeard time.Time
	// exitCode is what the client of an interactive job ended it with.
	exitCode *int32
	usage    contain.Usage
}

type placement struct {
	want *pb.TaskPlace
	// layout is nil while it waits.
	layout *pb.TaskLayout
}

func (p *placement) overlaps() bool { return p.want.GetOverlap() || p.want.GetOvercommit() }

// admit waits until the job takes tasks. The job's lock must be held.
func (j *job) admit(ctx context.Context) (bool, error) {
	j.mu.await(ctx, func() bool { return j.door.open || j.ctx.Err() != nil })
	if j.ctx.Err() != nil {
		return false, pb.NotFound.Errorf("job %d has ended", j.ID.Job)
	}
	return j.door.open, nil
}

// shut turns tasks away from here on, and waits for those being started.
func (j *job) shut() {
	j.mu.Lock()
	j.cancel()
	j.mu.announce()
	j.mu.Unlock()
	j.door.starting.Wait()
}

func (j *job) join(ctx context.Context) (*pb.TasksResponse, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.door.clientHeard = time.Now()
	open, err := j.admit(ctx)
	response := &pb.TasksResponse{Done: open, RenewMs: j.settings.GetClientTimeoutMs() / 4}
	if open && j.NodeIndex == 0 {
		response.Environment = j.Allocation()
	}
	return response, err
}

// clientSilence does not count the time in which no call could have arrived for want of an agent.
func (j *job) clientSilence() time.Duration {
	j.mu.Lock()
	heard := j.door.clientHeard
	j.mu.Unlock()
	return min(time.Since(heard), j.clock.elapsed(), j.node.attendedFor())
}

func (j *job) release(exitCode int32) (*pb.TasksResponse, error) {
	if !j.Launch().GetInteractive() || j.NodeIndex != 0 {
		return nil, pb.Invalid.Errorf("only an interactive job is released, on its first node: cancel job %d instead", j.ID.Job)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ctx.Err() == nil {
		j.door.exitCode = &exitCode
		j.cancel()
		nudge(j.mail)
	}
	return &pb.TasksResponse{Done: true}, nil
}

func (j *job) released() *int32 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.door.exitCode
}

func (j *job) lastUsage() *pb.TasksResponse {
	j.mu.Lock()
	defer j.mu.Unlock()
	response := &pb.TasksResponse{Done: true, Usage: usageProto(j.door.usage)}
	// The box goes back only after the door is shut.
	if j.door.open && j.ctx.Err() == nil {
		pids := j.pids()
		response.Processes, response.MemoryKb = uint32(len(pids)), contain.ResidentBytes(pids)>>10
	}
	return response
}

func (j *job) place(ctx context.Context, name string, want *pb.TaskPlace) (*pb.TasksResponse, error) {
	if j.NodeIndex != 0 {
		return nil, pb.Invalid.Errorf("tasks are placed by the job's first node")
	}
	if _, err := j.allocation().Place(want, nil); err != nil {
		return nil, pb.Invalid.Errorf("job %d cannot hold these tasks: %v; ask for fewer, or for a larger job", j.ID.Job, err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	d := &j.door
	if open, err := j.admit(ctx); !open {
		return &pb.TasksResponse{}, err
	}
	if d.placed == nil {
		d.placed, d.busy = map[string]*placement{}, map[string]uint32{}
	}
	p := d.placed[name]
	if p == nil && len(d.placed) >= maxLaunches {
		return nil, pb.OverLimit.Errorf("a job can have %d launches running or waiting: wait for some to end", maxLaunches)
	}
	if p == nil {
		p = &placement{want: want}
		d.placed[name], d.waiting = p, append(d.waiting, p)
		j.placeWaiting()
	}
	j.mu.await(ctx, func() bool { return j.ctx.Err() != nil || p.layout != nil || d.placed[name] != p })
	_, err := j.admit(ctx)
	return &pb.TasksResponse{Done: p.layout != nil, Layout: p.layout}, err
}

func (j *job) allocation() layout.Job {
	return layout.Job{Shares: j.GetShares(), CPUsPerTask: j.GetStep().GetRequest().GetCpusPerTask(), TaskIDs: j.Launch().GetTaskIds()}
}

// placeWaiting gives free CPUs to the launches that wait, oldest first. The job's lock must be held.
func (j *job) placeWaiting() {
	d := &j.door
	var refused *pb.TaskPlace
	d.waiting = slices.DeleteFunc(d.waiting, func(p *placement) bool {
		busy := d.busy
		if p.overlaps() {
			busy = nil
		}
		// A script's launches are mostly alike, and one refusal covers them.
		if !proto.Equal(p.want, refused) {
			p.layout, _ = j.allocation().Place(p.want, busy) // it fits once the others have ended
		}
		if p.layout == nil {
			refused = p.want
			return false
		}
		p.layout.Number, d.count = d.count, d.count+1
		d.book(p, 1)
		j.mu.announce()
		return true
	})
}

func (d *door) book(p *placement, sign int) {
	if p.overlaps() {
		return
	}
	for _, node := range p.layout.GetNodeOfRank() {
		d.busy[p.layout.GetNodes()[node]] += uint32(sign * int(p.layout.GetCpusPerTask()))
	}
}

func (j *job) endLaunch(name string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if p := j.door.placed[name]; p != nil {
		j.door.book(p, -1)
		delete(j.door.placed, name)
		j.door.waiting = slices.DeleteFunc(j.door.waiting, func(other *placement) bool { return other == p })
		j.placeWaiting()
		j.mu.announce()
	}
	if l := j.door.launches[name]; l != nil {
		l.cancel()
		delete(j.door.launches, name)
	}
}

// findLaunch starts a launch if there is a start for it. Input and signals can overtake the start,
// and wait for it. With neither a launch nor an error, the client should ask again.
func (j *job) findLaunch(ctx context.Context, name string, start *pb.TaskStart, wait bool) (*launch, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	d := &j.door
	if wait {
		j.mu.await(ctx, func() bool { return d.launches[name] != nil || j.ctx.Err() != nil })
	}
	if d.launches[name] != nil {
		return d.launches[name], nil
	}
	if open, err := j.admit(ctx); !open || wait || d.launches[name] != nil {
		return d.launches[name], err
	}
	if start == nil {
		return nil, pb.NotFound.Errorf("its tasks are gone")
	}
	if err := checkStart(start); err != nil {
		return nil, pb.Invalid.Errorf("%v", err)
	}
	if most := max(layout.MaxTasksPerNode, int(j.Share().GetCpus())); d.tasks+len(start.GetTasks()) > most || len(d.launches) >= maxLaunches {
		return nil, pb.OverLimit.Errorf("a job can have %d tasks on this node at once: wait for some to end", most)
	}
	if d.launches == nil {
		d.launches = map[string]*launch{}
	}
	d.tasks += len(start.GetTasks())
	d.launches[name] = newLaunch(j, start)
	j.mu.announce()
	d.starting.Go(d.launches[name].start)
	return d.launches[name], nil
}

func checkStart(start *pb.TaskStart) error {
	layout := start.GetLayout()
	for _, node := range layout.GetNodeOfRank() {
		if int(node) >= len(layout.GetNodes()) {
			return fmt.Errorf("the layout puts a rank on node %d of %d", node, len(layout.GetNodes()))
		}
	}
	for _, task := range start.GetTasks() {
		if len(task.GetArguments())+len(start.GetArguments()) == 0 {
			return fmt.Errorf("task %d has no program", task.GetRank())
		}
	}
	return nil
}

// signalTasks signals the tasks that are running, and tells whether there were any.
func (j *job) signalTasks(signal uint32) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, l := range j.door.launches {
		l.signal(signal)
	}
	return j.door.tasks > 0
}
