package starter

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/unixsock"
	"github.com/ballast-sched/ballast/pkg/users"
	"github.com/ballast-sched/ballast/pkg/version"
	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
	"github.com/ballast-sched/ballast/services/node-agent/internal/journal"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// node is the starter's state.
type node struct {
	journal  *journal.Journal
	keeper   contain.Keeper
	scratch  *scratch
	accounts users.Directory
	cpus     pool
	gpus     pool

	mu monitor
	// jobs maps an attempt to nil from its end until it is forgotten.
	jobs    map[wire.ID]*job
	running int
	// lingering holds ended jobs for a while, for their clients to collect the last output.
	lingering map[wire.ID]*job
	// attendedSince is zero while there is no agent.
	attendedSince time.Time
	unsent        *wire.FromStarter
	// news tells the sender of something unsent, and emptied that the last job has ended.
	news, emptied chan struct{}
}

func openNode(dir string, settings *wire.Settings) (*node, error) {
	n := &node{
		jobs: map[wire.ID]*job{}, lingering: map[wire.ID]*job{}, unsent: &wire.FromStarter{},
		news: make(chan struct{}, 1), emptied: make(chan struct{}, 1),
	}
	calls, err := unixsock.Listen(filepath.Join(dir, wire.CallSocket), 0o600)
	if err != nil {
		return nil, err
	}
	if n.journal, err = journal.Open(filepath.Join(dir, "journal")); err != nil {
		return nil, err
	}
	if err := n.recover(); err != nil {
		return nil, err
	}
	name := fmt.Sprintf("ballast-%s-%.8s", bus.Name(filepath.Base(settings.GetNode())), n.journal.ID)
	if n.scratch, err = newScratch(settings.GetTmpDir(), name); err != nil {
		return nil, err
	}
	if n.keeper, err = contain.Open(settings.GetCgroup(), name); err != nil {
		return nil, errors.Join(err, os.RemoveAll(n.scratch.dir))
	}
	go acceptAll(calls, func(conn *wire.Conn) { go n.serveCall(conn) })
	return n, n.journal.Append(&wire.Entry{Premises: &wire.Premises{Scratch: n.scratch.dir, Cgroups: n.keeper.Cgroups()}})
}

// recover ends what a starter that died has left. Nobody can wait for those processes, so their outcome is unknown.
func (n *node) recover() error {
	lost, tags := &wire.Entry{}, map[string]bool{}
	for id, ended := range n.journal.Held() {
		n.jobs[id] = nil
		if ended == nil {
			tags[n.tag(id)] = true
			result := &pb.Result{Outcome: pb.Outcome_OUTCOME_LOST, Message: "the node restarted, or its starter died, while the job was running"}
			lost.Ended = append(lost.Ended, &wire.Ended{Report: &pb.Report{Attempt: id.Proto(), Result: result}})
		}
	}
	if len(tags) > 0 {
		if err := contain.KillTagged(tags); err != nil {
			return fmt.Errorf("cannot end the jobs of the last starter: %w", err)
		}
	}
	if err := n.vacate(); err != nil {
		return fmt.Errorf("cannot clear up after the last starter: %w", err)
	}
	return n.journal.Append(lost)
}

// vacate removes the cgroups and scratch files that the journal names.
func (n *node) vacate() error {
	premises := n.journal.Premises()
	if err := errors.Join(contain.Remove(premises.GetCgroups()), removeScratch(premises.GetScratch())); err != nil {
		return err
	}
	return n.journal.Append(&wire.Entry{Premises: &wire.Premises{}})
}

func (n *node) close() error { return errors.Join(n.vacate(), n.journal.Close()) }

// tag can be worked out again by the next starter, but not from another job's.
func (n *node) tag(id wire.ID) string {
	return fmt.Sprintf("%v@%.8x", id, sha256.Sum256([]byte(n.journal.ID+id.String())))
}

func (n *node) idle() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.running == 0
}

// awaitAgent returns nil if the last job ends first.
func (n *node) awaitAgent(agents <-chan *wire.Conn) *wire.Conn {
	for !n.idle() {
		select {
		case agent := <-agents:
			return agent
		case <-n.emptied:
		}
	}
	return nil
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// attend serves an agent until it leaves.
func (n *node) attend(agent *wire.Conn, settings *wire.Settings) {
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.attendedSince = time.Time{}
	}()
	if agent.Send(n.welcome()) != nil {
		return
	}
	left := make(chan struct{})
	var sender sync.WaitGroup
	sender.Go(func() { n.send(agent, left) })
	defer sender.Wait()
	defer close(left)

	// Whatever has arrived together shares one sync.
	const maxBatch = 512
	for pending := newBatch(); ; {
		message := &wire.ToStarter{}
		err := agent.Receive(message)
		if err == nil {
			n.obey(message, settings, pending)
		}
		if err != nil || !agent.More() || len(pending.entry.GetAccepted()) >= maxBatch {
			n.commit(pending)
			pending = newBatch()
		}
		if err != nil {
			return
		}
	}
}

func (n *node) attendedFor() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.attendedSince.IsZero() {
		return 0
	}
	return time.Since(n.attendedSince)
}

func (n *node) welcome() *wire.FromStarter {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unsent, n.attendedSince = &wire.FromStarter{}, time.Now()
	message := &wire.FromStarter{Welcome: &wire.Welcome{Version: version.Version, Journal: n.journal.ID, Containment: n.keeper.String()}}
	for id, ended := range n.journal.Held() {
		j := n.jobs[id]
		if j == nil {
			message.Ended = append(message.Ended, ended)
			continue
		}
		message.Welcome.Running = append(message.Welcome.Running, id.Proto())
		if j.rollCall != nil {
			message.RollCalls = append(message.RollCalls, j.rollCall)
		}
	}
	return message
}

func (n *node) send(agent *wire.Conn, left <-chan struct{}) {
	for {
		select {
		case <-left:
			return
		case <-n.news:
		}
		n.mu.Lock()
		message := n.unsent
		n.unsent = &wire.FromStarter{}
		n.mu.Unlock()
		if agent.Send(message) != nil {
			return // the next agent's welcome has these results
		}
	}
}

// batch is a journal entry in the making. Its jobs prepare while it is synced, and start nothing before.
type batch struct {
	entry   *wire.Entry
	written chan struct{}
	err     error
}

func newBatch() *batch { return &batch{entry: &wire.Entry{}, written: make(chan struct{})} }

func (n *node) commit(b *batch) {
	if len(b.entry.GetAccepted()) > 0 {
		b.err = n.journal.Commit(b.entry)
	} else if len(b.entry.GetForgotten()) > 0 {
		n.note(b.entry)
	}
	close(b.written)
}

// note appends an entry whose loss is safe: the attempt would be reported lost, or a second time.
func (n *node) note(entry *wire.Entry) {
	if err := n.journal.Append(entry); err != nil {
		slog.Error("the journal is behind", "error", err)
	}
}

func (n *node) obey(message *wire.ToStarter, settings *wire.Settings, pending *batch) {
	blobs := map[string][]byte{}
	for _, blob := range message.GetOrders().GetBlobs() {
		blobs[string(blob.GetHash())] = blob.GetContent()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, order := range message.GetOrders().GetOrders() {
		id := wire.IDOf(order.GetAttempt())
		j, held := n.jobs[id]
		if j != nil {
			j.post(order)
		} else if !held && order.GetStart() != nil {
			j = newJob(n, settings, id, order.GetStart(), blobs)
			n.jobs[id] = j
			n.running++
			pending.entry.Accepted = append(pending.entry.Accepted, order.GetAttempt())
			n.mu.announce()
			go j.run(pending)
		}
	}
	if j := n.jobs[wire.IDOf(message.GetAssembled())]; j != nil && j.rollCall != nil {
		j.rollCall = nil
		n.mu.announce()
	}
	for _, attempt := range message.GetKill() {
		if j := n.jobs[wire.IDOf(attempt)]; j != nil {
			j.kill()
		}
	}
	for _, attempt := range message.GetForget() {
		if j, held := n.jobs[wire.IDOf(attempt)]; held && j == nil {
			delete(n.jobs, wire.IDOf(attempt))
			pending.entry.Forgotten = append(pending.entry.Forgotten, attempt)
		}
	}
}

// awaitPeers returns once the other nodes of a job are ready, so that it starts on all or none.
func (n *node) awaitPeers(ctx context.Context, j *job) error {
	call := &wire.RollCall{Attempt: j.ID.Proto(), User: j.GetUser()}
	for _, share := range j.GetShares()[1:] {
		call.Nodes = append(call.Nodes, share.GetNode())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	j.rollCall, n.unsent.RollCalls = call, append(n.unsent.RollCalls, call)
	nudge(n.news)
	n.mu.await(ctx, func() bool { return j.rollCall == nil })
	return ctx.Err()
}

// linger keeps an ended job's launches within reach of their clients.
func (n *node) linger(j *job) {
	j.mu.Lock()
	names := slices.Collect(maps.Keys(j.door.launches))
	j.mu.Unlock()
	if len(names) == 0 {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lingering[j.ID] = j
	time.AfterFunc(time.Duration(j.settings.GetClientTimeoutMs())*time.Millisecond, func() {
		for _, name := range names {
			j.endLaunch(name)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.lingering, j.ID)
	})
}

// finish records the end of a job that has no process left.
func (n *node) finish(j *job, result *pb.Result, fault error) {
	id := j.ID
	result.EndedMs = time.Now().UnixMilli()
	ended := &wire.Ended{
		Report: &pb.Report{Attempt: id.Proto(), Result: result}, Traceparent: j.GetJob().GetTraceparent(), AcceptedMs: j.accepted.UnixMilli(),
	}
	if fault != nil {
		ended.Fault = fault.Error()
		slog.Error("node fault", "attempt", id, "error", fault)
	}
	n.note(&wire.Entry{Ended: []*wire.Ended{ended}})
	n.mu.Lock()
	defer n.mu.Unlock()
	n.jobs[id] = nil
	n.unsent.Ended = append(n.unsent.Ended, ended)
	nudge(n.news)
	if n.running--; n.running == 0 {
		nudge(n.emptied)
	}
}

// complain drains the node, if an agent is there to hear.
func (n *node) complain(fault string) {
	slog.Error("node fault", "error", fault)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unsent.Fault = fault
	nudge(n.news)
}
