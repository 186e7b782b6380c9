package notifier

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/notifier/internal/facts"
)

// BenchmarkFeed takes the tasks of an array from the log to the feed and to its subjects.
func BenchmarkFeed(b *testing.B) { benchmarkTasks(b, false) }

// BenchmarkDeadMail also puts a mail for each task in the outbox, which holds 20,000.
func BenchmarkDeadMail(b *testing.B) {
	if b.N > 20_000 {
		b.Skip("give -benchtime 20000x")
	}
	benchmarkTasks(b, true)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// benchmarkTasks reports what a task costs the notifier and the bus together.
func benchmarkTasks(b *testing.B, mail bool) {
	r := newRig(b)
	if r.config.FeedBytes, r.config.Mail.PerHour = 256<<20, uint32(b.N); mail {
		r.withMail().Stop()
	}
	r.record(facts.Submit(1, uint32(b.N), &pb.Mail{OnSuccess: true, EachTask: true}))
	var events []*pb.Event
	for step := range uint32(b.N) {
		events = append(events, facts.Start(1, step), facts.End(1, step, pb.Outcome_OUTCOME_COMPLETED))
		if len(events) == 200 || int(step) == b.N-1 {
			r.record(events...)
			events = nil
		}
	}
	ended, err := r.conn.SubscribeSync(string(bus.Events("ann", "job.ended")))
	must(b, errors.Join(err, r.conn.Flush()))
	b.ResetTimer()
	before := cpuTime(b)
	r.start()
	_, err = ended.NextMsg(5 * time.Minute)
	must(b, err)
	r.eventually("all mail waits", func() bool { return !mail || r.outbox().GetDestinations()[0].GetWaiting() == uint64(b.N) })
	b.StopTimer()
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
	stream, err := r.conn.JS.Stream(b.Context(), "BALLAST_FEED")
	must(b, err)
	b.ReportMetric(float64(stream.CachedInfo().State.Bytes)/float64(b.N), "stored-B/op")
}
