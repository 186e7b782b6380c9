package notifier

import (
	"context"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/bustest"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/mailtest"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/services/notifier/internal/facts"
	"github.com/ballast-sched/ballast/services/notifier/internal/mailer"
)

// rig is a real bus and job log, with the test in the dispatcher's place.
type rig struct {
	t       testing.TB
	connect func() *bus.Conn
	conn    *bus.Conn
	log     *joblog.Log
	end     joblog.Position
	state   *state.State
	config  Config
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t testing.TB) *rig {
	t.Helper()
	r := &rig{t: t, connect: bustest.Start(t), state: state.New(state.Options{})}
	r.conn, r.config = r.connect(), Config{GiveUpAfter: time.Hour, FeedBytes: 64 << 20, Mail: mailer.Config{Domain: "example.org", PerHour: 10_000}}
	var err error
	r.log, err = joblog.Open(t.Context(), r.conn)
	must(t, err)
	must(t, bus.Serve(t.Context(), r.conn, api.Cluster, func(_ context.Context, user string, _ *pb.ClusterRequest) (*pb.ClusterResponse, error) {
		return &pb.ClusterResponse{CallerIsAdmin: user == "root"}, nil
	}))
	r.record(&pb.Event{Fact: &pb.Event_DispatcherStarted{DispatcherStarted: &pb.DispatcherStarted{Cluster: "test"}}}, facts.Node())
	return r
}

func (r *rig) withMail() *mailtest.Server {
	server := new(mailtest.Server).Start(r.t)
	r.config.Mail.SMTPURL = "smtp://" + server.Address()
	return server
}

// run runs a task of a notifier until the function that it returns is called, or the test ends.
func (r *rig) run(task func(ctx context.Context, conn *bus.Conn, ready func()) error) (stop func()) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	conn, ready, done := r.connect(), make(chan struct{}), make(chan error, 1)
	go func() { done <- task(ctx, conn, sync.OnceFunc(func() { close(ready) })) }()
	select {
	case <-ready:
	case err := <-done:
		r.t.Fatal("the notifier did not start: ", err)
	}
	stop = sync.OnceFunc(func() {
		if cancel(); <-done != nil {
			r.t.Error("the notifier failed")
		}
		conn.Close()
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) start() (stop func()) {
	config := r.config
	return r.run(func(ctx context.Context, conn *bus.Conn, ready func()) error { return Run(ctx, conn, config, ready) })
}

func (r *rig) record(events ...*pb.Event) {
	r.t.Helper()
	for _, event := range events {
		event.TimeMs = max(time.Now().UnixMilli(), int64(r.state.Now))
		must(r.t, r.state.Apply(proto.CloneOf(event)))
	}
	_, err := r.log.Append(r.t.Context(), r.end, events)
	must(r.t, err)
	r.end++
}

// runJobs records jobs from their submit to their end, in one message.
func (r *rig) runJobs(count int, mail *pb.Mail) {
	r.t.Helper()
	var events []*pb.Event
	for job := uint64(r.state.LastJob) + 1; len(events) < 3*count; job++ {
		events = append(events, facts.Submit(job, 0, mail), facts.Start(job, 0), facts.End(job, 0, pb.Outcome_OUTCOME_COMPLETED))
	}
	r.record(events...)
}

func (r *rig) trim() {
	r.t.Helper()
	head, jobs := r.state.Snapshot()
	_, err := r.log.SaveSnapshot(r.t.Context(), r.end, head, jobs)
	must(r.t, err)
	must(r.t, r.log.SetAccounted(r.t.Context(), r.end))
	must(r.t, r.log.Trim(r.t.Context(), r.end))
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 90*time.Second {
			r.t.Fatalf("it never came to pass that %s", what)
		}
	}
}

// events reads ann's feed from its start to the end of the last job.
func (r *rig) events() (all []*pb.CloudEvent) {
	r.t.Helper()
	after := new(uint64(0))
	r.eventually("the last job's end is in the feed", func() bool {
		page, err := bus.CallAs(r.t.Context(), r.conn, "ann", api.Events, &pb.EventsRequest{After: after, NoWait: true})
		must(r.t, err)
		all, after = append(all, page.GetEvents()...), page.Next
		return page.GetAtEnd() && len(all) > 0 && all[len(all)-1].GetType() == "ballast.job.ended" && all[len(all)-1].GetData().GetJob() == uint64(r.state.LastJob)
	})
	return all
}

// wantEachOnce checks that the feed has four events for every job but some, and so many gaps.
func (r *rig) wantEachOnce(missing, gaps int) {
	r.t.Helper()
	seen, all := map[string]bool{}, r.events()
	for _, event := range all {
		if event.GetType() == "ballast.feed.gap" {
			gaps--
			continue
		}
		key := event.GetType() + " " + event.GetSubject()
		if seen[key] {
			r.t.Fatalf("%s is in the feed twice", key)
		}
		seen[key] = true
	}
	if want := 4 * (int(r.state.LastJob) - missing); len(seen) != want || gaps != 0 {
		r.t.Fatalf("the feed has %d events, want %d; gaps are off by %d", len(seen), want, -gaps)
	}
}

func (r *rig) outbox() (listed *pb.OutboxResponse) {
	r.t.Helper()
	r.eventually("a notifier leads", func() bool {
		var err error
		listed, err = bus.CallAs(r.t.Context(), r.conn, "root", api.Outbox, &pb.OutboxRequest{})
		return err == nil
	})
	return listed
}

// wantMails waits until the outbox is empty, and checks that so many mails came, all different.
func (r *rig) wantMails(server *mailtest.Server, count int) []mailtest.Mail {
	r.t.Helper()
	r.eventually("the mail has come", func() bool { return len(server.Mails()) >= count && r.outbox().GetDestinations()[0].GetWaiting() == 0 })
	mails, different := server.Mails(), map[string]bool{}
	for _, mail := range mails {
		different[mail.Subject+mail.To[0]] = true
	}
	if len(mails) != count || len(different) != count {
		r.t.Fatalf("got %d mails of which %d differ, want %d", len(mails), len(different), count)
	}
	return mails
}
