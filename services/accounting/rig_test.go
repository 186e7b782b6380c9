package accounting

import (
	"context"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/bustest"
	"github.com/ballast-sched/ballast/pkg/databasetest"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state/statetest"
)

const patience = 90 * time.Second

// rig is the service on a real bus and database, with a story in place of the dispatcher.
type rig struct {
	*statetest.Story
	t       testing.TB
	connect func() *bus.Conn
	conn    *bus.Conn
	log     *joblog.Log
	end     joblog.Position
	config  Config
	stop    func()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t testing.TB, config Config, policy string) *rig {
	r := &rig{Story: statetest.New(t, policy), t: t, connect: bustest.Start(t), config: config, stop: func() {}}
	r.conn = r.connect()
	var err error
	r.log, err = joblog.Open(t.Context(), r.conn)
	must(t, err)
	return r
}

// onEachDatabase gives a test or a benchmark a way to get new databases, first of one kind and then of the other.
func onEachDatabase[T interface {
	testing.TB
	Run(string, func(T)) bool
}](t T, test func(t T, newDatabase func() Config),
) {
	t.Run("sqlite", func(t T) { test(t, func() Config { return Config{Dir: t.TempDir()} }) })
	t.Run("server", func(t T) {
		server := databasetest.Open(t)
		test(t, func() Config { return Config{DatabaseURL: server.NewDatabase(t)} })
	})
}

// run starts an instance of the service, and returns a way to stop it that does not let it finish anything.
func (r *rig) run() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	conn, ready, ended := r.connect(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		if err := Run(ctx, conn, r.config, func() { close(ready) }); err != nil {
			r.t.Errorf("the service failed: %v", err)
		}
	}()
	select {
	case <-ready:
	case <-ended:
		r.t.FailNow()
	}
	stop = func() {
		cancel()
		<-ended
		conn.Close()
	}
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) restart() {
	r.stop()
	r.stop = r.run()
}

// commit appends the story so far to the log, in messages of up to so many events.
func (r *rig) commit(perMessage int) {
	for events := r.Events; len(events) > 0; events = events[min(perMessage, len(events)):] {
		_, err := r.log.Append(r.t.Context(), r.end, events[:min(perMessage, len(events))])
		must(r.t, err)
		r.end++
	}
	r.Events = nil
}

// call asks again while the service is unavailable, as a client does.
func call[Request, Response proto.Message](r *rig, method api.Method[Request, Response], request Request) Response {
	r.t.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		response, err := bus.CallAs(r.t.Context(), r.conn, "ann", method, request)
		if err == nil || pb.AsError(err).GetCode() != pb.Unavailable || time.Since(began) > patience {
			must(r.t, err)
			return response
		}
	}
}

// total also has the pending rows written.
func (r *rig) total() *pb.UsageRow {
	r.t.Helper()
	if rows := call(r, api.Usage, &pb.UsageRequest{LastDay: 20251231}).GetRows(); len(rows) > 0 {
		return rows[0]
	}
	return nil
}

// listed is a step of a listing, with all that it refers to.
type listed struct {
	job     *pb.JobInfo
	step    *pb.StepInfo
	request *pb.Request
}

func rowsOf(page *pb.JobsResponse) (rows []listed) {
	for _, job := range page.GetJobs() {
		steps := job.GetSteps()
		job.Steps = nil
		for _, step := range steps {
			rows, step.Request = append(rows, listed{job, step, page.GetRequests()[step.GetRequest()]}), 0
		}
	}
	return rows
}

func (r *rig) history(request *pb.HistoryRequest) (rows []listed) {
	r.t.Helper()
	for request = proto.CloneOf(request); ; {
		page := call(r, api.History, request)
		if rows, request.From = append(rows, rowsOf(page)...), page.GetNext(); request.GetFrom() == nil {
			return rows
		}
	}
}
