package clustertest

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/users"
)

// Patience bounds every wait. It is far longer than any should take, so that no test depends on the machine's speed.
const Patience = 90 * time.Second

// Cluster is a directory for a cluster, and a user's shell beside it.
type Cluster struct {
	// Dir is the cluster's data, and Work is where commands run. Every user can write to Work.
	Dir, Work string
	// Env is added to the environment of the servers and commands started from here on.
	Env    []string
	Client *client.Client
	// Server is `ballastd up`, once started.
	Server *Server

	t      testing.TB
	user   *users.User // nil for the test's own
	upArgs []string
}

// Start runs `ballastd up` with extra arguments until the test ends.
func Start(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c := New(t)
	c.Up(args...)
	return c
}

// New makes the directories and starts nothing, so that a test can first set Env or write a policy.
func New(t testing.TB) *Cluster {
	t.Helper()
	top, err := os.MkdirTemp("", "ballast-") // t.TempDir is closed to other users
	must(t, err)
	c := &Cluster{t: t, Dir: filepath.Join(top, "cluster"), Work: filepath.Join(top, "work")}
	c.Client = client.New(filepath.Join(c.Dir, api.SocketName))
	t.Cleanup(func() { _ = os.RemoveAll(top) }) // a starter may still be writing its last line
	must(t, os.Chmod(top, 0o755))
	for _, dir := range []string{c.Dir, c.Work} {
		must(t, os.Mkdir(dir, 0o755))
	}
	must(t, os.Chmod(c.Work, 0o777|os.ModeSticky))
	return c
}

// Up starts `ballastd up` and waits until it is ready. When the test ends, its jobs are cancelled and it is stopped.
func (c *Cluster) Up(args ...string) {
	c.t.Helper()
	if c.user != nil {
		must(c.t, os.Chown(c.Dir, int(c.user.UID), int(c.user.GID)))
	}
	c.upArgs = args
	server := c.Serve(append([]string{"up"}, args...)...)
	c.Server = server
	c.t.Cleanup(func() {
		if server.running() {
			c.CancelAll()
		}
	})
}

// Restart ends the server with a signal, and starts it again with the same arguments.
func (c *Cluster) Restart(signal syscall.Signal) {
	c.t.Helper()
	c.Server.End(signal)
	c.Up(c.upArgs...)
}

// CancelAll ends every job, since jobs outlive the server. It does its best, and fails no test.
func (c *Cluster) CancelAll() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	live := &pb.Selection{States: []pb.StepState{
		pb.StepState_STEP_STATE_QUEUED, pb.StepState_STEP_STATE_HELD, pb.StepState_STEP_STATE_RUNNING,
		pb.StepState_STEP_STATE_SUSPENDED, pb.StepState_STEP_STATE_STOPPING,
	}}
	for _, request := range []*pb.ControlRequest{
		{Selection: live, Action: &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}},
		{Selection: live, Action: &pb.ControlRequest_Signal{Signal: &pb.Signal{Number: uint32(syscall.SIGKILL)}}},
	} {
		if count, err := c.Client.Control(ctx, request); count == 0 || err != nil {
			return
		}
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if page, err := client.Call(ctx, c.Client, api.Jobs, &pb.JobsRequest{}); err != nil || len(page.GetJobs()) == 0 {
			return
		}
	}
}

// As returns the same cluster with commands run as another user, such as nobody or daemon. Without root it skips the test.
func (c *Cluster) As(name string) *Cluster {
	c.t.Helper()
	if os.Geteuid() != 0 {
		c.t.Skip("acting as another user needs root")
	}
	user, err := new(users.Directory).ByName(name)
	must(c.t, err)
	as := *c
	as.user = user
	return &as
}

// Steps lists the steps of some jobs, or of all, ended ones included and with reasons.
func (c *Cluster) Steps(jobs ...uint64) []client.Step {
	c.t.Helper()
	request := &pb.JobsRequest{Selection: &pb.Selection{}, IncludeEnded: true, Reasons: true}
	for _, job := range jobs {
		request.Selection.Jobs = append(request.Selection.Jobs, &pb.JobRef{Job: job})
	}
	var steps []client.Step
	for step, err := range c.Client.Steps(c.t.Context(), request) {
		must(c.t, err)
		steps = append(steps, step)
	}
	return steps
}

// Await waits until the first step of a job is in a state, and returns it.
func (c *Cluster) Await(job uint64, state pb.StepState) (step client.Step) {
	c.t.Helper()
	c.Eventually("the job is in "+state.String(), func() bool {
		steps := c.Steps(job)
		if len(steps) > 0 {
			step = steps[0]
		}
		return step.GetState() == state
	})
	return step
}

// Eventually waits until something holds, and fails the test if it never does.
func (c *Cluster) Eventually(what string, holds func() bool) {
	c.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > Patience {
			c.t.Fatalf("it never came to pass that %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
