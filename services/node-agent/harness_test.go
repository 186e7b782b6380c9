package nodeagent

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/bustest"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
	"github.com/ballast-sched/ballast/services/node-agent/starter"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == starter.Command {
		if err := starter.Main(os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	_ = flag.Set("test.parallel", "8") // the tests mostly wait; the flag is there, and the command line overrides it
	os.Exit(m.Run())
}

// patience bounds waits that take milliseconds on an idle machine.
const patience = time.Minute

// rig is one real agent and starter on a real bus, with the test in the dispatcher's place.
type rig struct {
	testing.TB
	cfg  Config
	conn *bus.Conn
	// work is the jobs' directory, which anyone may write.
	work      string
	user      string
	stopAgent func()

	mu                     sync.Mutex
	registration, sequence uint64
	registered             *pb.RegisterRequest
	strays                 []*pb.Attempt
	deaf                   bool
	lastJob                uint64
	results                map[wire.ID]*pb.Result
	fault                  string
	reported               chan struct{}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t testing.TB, cfg Config) *rig {
	t.Helper()
	r := newIdleRig(t, cfg)
	r.startAgent()
	return r
}

func newIdleRig(t testing.TB, cfg Config) *rig {
	t.Helper()
	base, err := os.MkdirTemp("", "agent")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(base)) })
	me, err := user.Current()
	check(t, err)
	r := &rig{TB: t, cfg: cfg, user: me.Username, work: filepath.Join(base, "work"), results: map[wire.ID]*pb.Result{}, reported: make(chan struct{}, 1)}
	r.cfg.Dir, r.cfg.Name, r.cfg.TmpDir, r.cfg.Socket = filepath.Join(base, "node"), "n1", base, "/run/test.sock"
	r.cfg.Heartbeat = 200 * time.Millisecond
	check(t, os.Mkdir(r.work, 0o777))
	check(t, os.Chmod(r.work, 0o777))
	check(t, os.Chmod(base, 0o755))
	r.conn = bustest.Start(t)()
	check(t, bus.Listen(t.Context(), r.conn, bus.Node(bus.Any, bus.Register), "", r.onRegister))
	check(t, bus.Listen(t.Context(), r.conn, bus.Node(bus.Any, bus.Report), "", r.onReport))
	check(t, bus.Listen(t.Context(), r.conn, bus.Node(bus.Any, bus.Heartbeat), "", func(caller bus.Caller, _ *pb.HeartbeatRequest) {
		r.locked(func() { caller.Answer(&pb.HeartbeatResponse{Registration: r.registration, Sequence: r.sequence}, nil) })
	}))
	// The other nodes of a job are ready at once.
	check(t, bus.Listen(t.Context(), r.conn, bus.ComputeNode.Vouched(bus.Any, bus.Any, ">"), "", func(caller bus.Caller, _ *pb.TasksRequest) {
		caller.Answer(&pb.TasksResponse{Done: true}, nil)
	}))
	return r
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) onRegister(caller bus.Caller, request *pb.RegisterRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if strays := r.strays; strays != nil {
		r.strays = nil
		caller.Answer(&pb.RegisterResponse{Strays: strays}, nil)
		return
	}
	r.registration, r.sequence, r.registered = r.registration+1, 0, request
	caller.Answer(&pb.RegisterResponse{Registration: r.registration}, nil)
}

func (r *rig) onReport(caller bus.Caller, request *pb.ReportRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.deaf {
		caller.Answer(nil, pb.Unavailable.Errorf("away"))
		return
	}
	for _, report := range request.GetReports() {
		r.results[wire.IDOf(report.GetAttempt())] = report.GetResult()
	}
	r.fault += request.GetFault()
	caller.Answer(&pb.ReportResponse{}, nil)
	select {
	case r.reported <- struct{}{}:
	default:
	}
}

func (r *rig) startAgent() {
	r.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan struct{}), make(chan error, 1)
	go func() { done <- Run(ctx, r.conn, r.cfg, func() { close(ready) }) }()
	select {
	case <-ready:
	case err := <-done:
		r.Fatal(err)
	}
	r.stopAgent = sync.OnceFunc(func() {
		cancel()
		check(r, <-done)
	})
	r.Cleanup(r.stopAgent)
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); ; {
		var held bool
		if r.locked(func() { held = holds() }); held {
			return
		}
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(r.cfg.Dir, "starter.log"))
			r.Fatalf("waited in vain for %s\n%s", what, log)
		}
		select {
		case <-r.reported:
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// order is a Start in the making.
type order struct {
	*pb.Start
	id      wire.ID
	request *pb.Request
	launch  *pb.Launch
	blobs   []*pb.Blob
}

func (o *order) blob(content string) []byte {
	hash := sha256.Sum256([]byte(content))
	o.blobs = append(o.blobs, &pb.Blob{Hash: hash[:], Content: []byte(content)})
	return hash[:]
}

func (r *rig) job(script string) *order {
	r.lastJob++
	o := &order{id: wire.ID{Job: r.lastJob, Attempt: 1}, request: &pb.Request{WallLimitS: 120}, launch: &pb.Launch{Output: "%j.out"}}
	o.Start = &pb.Start{
		User: r.user, Cluster: "test", Job: &pb.JobSpec{SubmitDir: r.work}, Step: &pb.StepSpec{Request: o.request, Launch: o.launch},
		Shares: []*pb.Share{{Node: "n1", Tasks: 1, Cpus: 1, MemoryMb: 64}}, ScriptHash: o.blob(script),
	}
	return o
}

func (r *rig) shell(body string) *order { return r.job("#!/bin/sh\n" + body + "\n") }

func (r *rig) send(orders *pb.Orders) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sequence++
	orders.Registration, orders.Sequence = r.registration, r.sequence
	check(r, r.conn.Send(bus.Node("n1", bus.Orders), orders))
}

func startOrders(jobs ...*order) *pb.Orders {
	orders := &pb.Orders{}
	for _, o := range jobs {
		orders.Orders = append(orders.Orders, &pb.Order{Attempt: o.id.Proto(), Action: &pb.Order_Start{Start: o.Start}})
		orders.Blobs = append(orders.Blobs, o.blobs...)
	}
	return orders
}

func (r *rig) start(o *order) *order {
	r.send(startOrders(o))
	return o
}

func (r *rig) tell(o *order, action *pb.Order) {
	action.Attempt = o.id.Proto()
	r.send(&pb.Orders{Orders: []*pb.Order{action}})
}

func (r *rig) stop(o *order, stop *pb.Stop) {
	r.tell(o, &pb.Order{Action: &pb.Order_Stop{Stop: stop}})
}

func (r *rig) cancel(o *order) { r.stop(o, &pb.Stop{Outcome: pb.Outcome_OUTCOME_CANCELLED}) }

func (r *rig) result(o *order) (result *pb.Result) {
	r.Helper()
	r.eventually("the result of "+o.id.String(), func() bool {
		result = r.results[o.id]
		return result != nil
	})
	return result
}

// expect checks a job's outcome and, for each text, that its message holds it.
func (r *rig) expect(o *order, outcome pb.Outcome, texts ...string) *pb.Result {
	r.Helper()
	result := r.result(o)
	if result.GetOutcome() != outcome {
		r.Fatalf("job %v: got %v, want %v; output %q", o.id, result, outcome, r.output(o))
	}
	for _, text := range texts {
		if !strings.Contains(result.GetMessage(), text) {
			r.Errorf("job %v: the message %q lacks %q", o.id, result.GetMessage(), text)
		}
	}
	return result
}

// succeed runs a job and returns its output.
func (r *rig) succeed(o *order) string {
	r.Helper()
	r.expect(r.start(o), pb.Outcome_OUTCOME_COMPLETED)
	return r.output(o)
}

func (r *rig) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(r.work, name))
	return strings.TrimSpace(string(text))
}

func (r *rig) write(name, content string, mode os.FileMode) {
	r.Helper()
	// A child forked meanwhile would hold the file open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(r, os.WriteFile(filepath.Join(r.work, name), []byte(content), mode))
}

func (r *rig) output(o *order) string { return r.read(fmt.Sprintf("%d.out", o.id.Job)) }

func (r *rig) awaitOutput(o *order, text string) {
	r.Helper()
	r.eventually(fmt.Sprintf("%q from job %v", text, o.id), func() bool { return strings.Contains(r.output(o), text) })
}

// awaitPid reads the id that a job's process writes to a file.
func (r *rig) awaitPid(name string) (pid int) {
	r.Helper()
	r.eventually(name, func() bool {
		pid, _ = strconv.Atoi(r.read(name))
		return pid > 0
	})
	return pid
}

func stateOf(pid int) string {
	process, _ := procfs.NewProc(pid)
	if process.PID == 0 {
		return ""
	}
	stat, _ := process.Stat()
	return stat.State
}

func alive(pid int) bool { return stateOf(pid) != "" && stateOf(pid) != "Z" }

func (r *rig) noFault() {
	r.Helper()
	r.locked(func() {
		if r.fault != "" {
			r.Errorf("the node was drained: %s", r.fault)
		}
	})
}

func needRoot(t testing.TB) {
	t.Helper()
	if os.Getuid() != 0 {
		t.Skip("needs root")
	}
}

// eachContainment runs a test with every kind of containment that the machine allows.
func eachContainment(t *testing.T, cfg Config, test func(t *testing.T, r *rig)) {
	const besideV1 = "/sys/fs/cgroup/unified"
	for name, setting := range map[string]string{"default": "auto", "tree": "off", "v2": besideV1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if setting == besideV1 && unix.Access(besideV1+"/cgroup.procs", unix.W_OK) != nil {
				t.Skip("needs rights to a cgroup v2 tree beside v1")
			}
			cfg := cfg
			cfg.Cgroup = setting
			test(t, newRig(t, cfg))
		})
	}
}
