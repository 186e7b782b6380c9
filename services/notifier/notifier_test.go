package notifier

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/services/notifier/internal/facts"
)

var onEnd = &pb.Mail{OnSuccess: true, OnFailure: true}

func TestAStandbyTakesOverAndNothingIsDoubled(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	server := r.withMail()
	stopFirst := r.start()
	r.start()
	r.runJobs(20, onEnd)
	r.eventually("mail is under way", func() bool { return len(server.Mails()) > 0 })
	r.runJobs(20, onEnd)
	stopFirst()
	r.runJobs(20, onEnd)
	r.wantEachOnce(0, 0)
	r.wantMails(server, 60)
}

func TestNotifiersThatAllThinkTheyLeadDoubleNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	server := r.withMail()
	live, err := r.conn.SubscribeSync(string(bus.Events("ann", "job.ended")))
	must(t, err)
	for range 3 {
		r.run(func(ctx context.Context, conn *bus.Conn, ready func()) error {
			s := &service{conn: conn, config: r.config}
			err := s.open(ctx)
			for err == nil && ctx.Err() == nil {
				_ = s.lead(ctx, ready) // it fails each time another has written first
			}
			return err
		})
	}
	for range 5 {
		r.runJobs(10, onEnd)
		r.runJobs(600, nil) // more than one batch of the feed holds
		r.wantEachOnce(0, 0)
	}
	r.wantMails(server, 50)
	r.eventually("each end has been announced once", func() bool {
		count, _, _ := live.Pending()
		return count == int(r.state.LastJob)
	})
}

func TestACrashWithinAMessageOfTheLogRepeatsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.runJobs(600, nil)
	stop := r.start()
	r.wantEachOnce(0, 0)
	stop()
	// What a crash leaves: the first of the batches that the message made.
	stream, err := r.conn.JS.Stream(t.Context(), "BALLAST_FEED")
	must(t, err)
	first, err := stream.GetMsg(t.Context(), 1)
	must(t, errors.Join(err, stream.Purge(t.Context())))
	_, err = r.conn.JS.Publish(t.Context(), first.Subject, first.Data)
	must(t, err)
	r.start()
	r.wantEachOnce(0, 0)
}

func TestAGapIsAnnouncedAndCostsOnlyForgottenJobs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	server := r.withMail()
	stop := r.start()
	r.runJobs(2, onEnd)
	r.wantMails(server, 2)
	stop()
	r.runJobs(3, onEnd)
	r.record(&pb.Event{Fact: &pb.Event_JobForgotten{JobForgotten: &pb.JobForgotten{Job: 3}}},
		&pb.Event{Fact: &pb.Event_AccountChanged{AccountChanged: &pb.AccountChanged{Changes: []*pb.AccountChange{
			{Account: "a", Change: &pb.AccountChange_Set{Set: &pb.AccountSettings{}}},
			{Account: "a", Change: &pb.AccountChange_SetMember{SetMember: &pb.MemberSettings{User: "bob"}}},
			{Account: "a", Change: &pb.AccountChange_Standing{Standing: &pb.StandingChange{Standing: pb.Standing_STANDING_SUSPENDED}}},
		}}}})
	r.trim()
	r.runJobs(1, onEnd)
	stop = r.start()
	r.wantEachOnce(1, 1)
	if mails := r.wantMails(server, 6); !strings.Contains(mails[4].Subject, "a is suspended") {
		t.Errorf("the fifth mail: %+v", mails[4])
	}

	r.trim() // behind the notifier, which is no gap
	stop()
	r.start()
	r.runJobs(1, onEnd)
	r.wantEachOnce(1, 1)
	r.wantMails(server, 7)
}

func TestWithNoMailConfiguredNothingPilesUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stop := r.start()
	r.runJobs(5, onEnd)
	r.wantEachOnce(0, 0)
	if _, err := r.conn.JS.Stream(t.Context(), "BALLAST_OUTBOX"); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("looking for an outbox: %v", err)
	}
	stop()
	server := r.withMail()
	r.start()
	r.runJobs(1, onEnd)
	if mails := r.wantMails(server, 1); !strings.Contains(mails[0].Subject, "Job 6.0") {
		t.Errorf("got %+v", mails[0])
	}
}

func TestTheFeedIsBoundedAndSaysWhatAReaderMissed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.config.FeedBytes = leastFeedBytes
	r.start()
	r.runJobs(1, nil)
	first := r.events()[0]
	r.runJobs(5000, nil)
	r.events()
	for _, request := range []*pb.EventsRequest{{After: &first.Id, Limit: 7}, {SinceMs: first.GetData().GetSubmittedMs(), Limit: 7}} {
		page, err := bus.CallAs(t.Context(), r.conn, "ann", api.Events, request)
		if err != nil || !page.GetMissed() || len(page.GetEvents()) != 7 || page.GetNext() != page.GetEvents()[6].GetId() {
			t.Errorf("%v: got %v, %v", request, page, err)
		}
	}
}

func TestTheCapHoldsAcrossARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	server := r.withMail()
	r.config.Mail.PerHour = 3
	stop := r.start()
	r.runJobs(5, onEnd)
	if mails := r.wantMails(server, 3); !strings.Contains(mails[2].Body, "summed up in one") {
		t.Errorf("the last mail does not say so:\n%s", mails[2].Body)
	}
	stop()
	r.start()
	r.runJobs(5, onEnd)
	r.runJobs(1, &pb.Mail{OnSuccess: true, To: []string{"bob"}})
	if mails := r.wantMails(server, 4); mails[3].To[0] != "bob@example.org" {
		t.Errorf("got %+v", mails[3])
	}
}

func TestABacklogLargerThanABatchReachesTheOutboxWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.withMail().Stop()
	r.runJobs(1000, &pb.Mail{OnStart: true, OnSuccess: true})
	r.start()
	r.wantEachOnce(0, 0)
	r.eventually("2,000 mails wait", func() bool { return r.outbox().GetDestinations()[0].GetWaiting() == 2000 })
}

func TestADeferredMailHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	server := r.withMail()
	server.Answer("ann@example.org", 451)
	r.start()
	r.runJobs(1, &pb.Mail{OnSuccess: true, To: []string{"ann", "bob"}})
	r.eventually("bob has his", func() bool { return len(server.Mails()) == 1 })
	server.Answer("ann@example.org", 0)
	r.wantMails(server, 2)
}

func TestWhatOutlastsItsTimeIsSetAsideAndCanBeResent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	server := r.withMail()
	server.Stop()
	r.config.GiveUpAfter = time.Nanosecond
	stop := r.start()
	r.runJobs(3, onEnd)
	r.eventually("all are set aside", func() bool { return len(r.outbox().GetUndelivered()) == 3 })
	if cause := r.outbox().GetUndelivered()[2].GetError(); !strings.Contains(cause, "not delivered in") || !strings.Contains(cause, "connection refused") {
		t.Errorf("the cause: %s", cause)
	}
	stop()
	server.Start(t)
	r.config.GiveUpAfter = time.Hour
	r.start()
	resent, err := bus.CallAs(t.Context(), r.conn, "root", api.Resend, &pb.ResendRequest{All: true})
	if r.wantMails(server, 3); err != nil || resent.GetCount() != 3 || len(r.outbox().GetUndelivered()) > 0 {
		t.Errorf("resend: %v, %v", resent, err)
	}
}

func TestAFeedFromALaterVersionOrDamagedIsRefused(t *testing.T) {
	t.Parallel()
	later, err := proto.Marshal(&pb.FeedBatch{Format: 99})
	must(t, err)
	for want, stored := range map[string][]byte{"format 99": later, "cannot be read": {0xff}} {
		r := newRig(t)
		r.start()()
		_, err := r.conn.JS.Publish(t.Context(), "ballast.feed.batch", stored)
		must(t, err)
		if err := Run(t.Context(), r.conn, r.config, func() {}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAMailAndItsEventsCarryTheJobsTrace(t *testing.T) {
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	spans := tracetest.NewSpanRecorder()
	telemetry.SetTracers(map[telemetry.Service]trace.Tracer{telemetry.Notifier: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("test")})
	r := newRig(t)
	server := r.withMail()
	r.start()
	submit := facts.Submit(1, 0, onEnd)
	submit.GetJobSubmitted().Job.Spec.Traceparent = "00-" + traceID + "-00f067aa0ba902b7-01"
	r.record(submit, facts.End(1, 0, pb.Outcome_OUTCOME_CANCELLED))
	r.wantMails(server, 1)
	if ended := spans.Ended(); len(ended) != 1 || ended[0].Name() != "mail" || ended[0].Parent().TraceID().String() != traceID {
		t.Errorf("spans: %v", ended)
	}
	if event := r.events()[0]; !strings.Contains(event.GetTraceparent(), traceID) {
		t.Errorf("the first event: %v", event)
	}
}
