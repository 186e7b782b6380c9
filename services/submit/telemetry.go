package submit

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/reason"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/telemetry"
)

// observe offers the gauges of the whole cluster. Their labels hold nothing that a user chooses, so they stay few.
func (s *service) observe(ctx context.Context, log *joblog.Log) {
	gauge := func(name, description, label string, count func(*state.State, map[string]int64)) {
		telemetry.Gauge(ctx, name, description, func(_ context.Context, report telemetry.Report) error {
			counts := map[string]int64{}
			s.replica.View(func(cluster *state.State) { count(cluster, counts) })
			for value, n := range counts {
				report(n, metric.WithAttributes(attribute.String(label, value)))
			}
			return nil
		})
	}
	gauge("ballast.steps", "Live steps", "state", countSteps)
	gauge("ballast.nodes", "Nodes", "state", countNodes)
	gauge("ballast.cpus", "The nodes' CPUs", "state", countCPUs)
	telemetry.Gauge(ctx, "ballast.log.unaccounted", "Messages of the job log that accounting has not committed", func(ctx context.Context, report telemetry.Report) error {
		behind, err := log.Unaccounted(ctx)
		if err == nil {
			report(int64(behind))
		}
		return err
	})
}

func countSteps(cluster *state.State, counts map[string]int64) {
	var byState [pb.StepState_STEP_STATE_ENDED]int64
	for step := range cluster.Live() {
		byState[step.State()]++
	}
	for state := pb.StepState_STEP_STATE_QUEUED; state < pb.StepState_STEP_STATE_ENDED; state++ {
		counts[telemetry.Word(state)] = byState[state]
	}
}

func countNodes(cluster *state.State, counts map[string]int64) {
	counts["open"], counts["lost"], counts["closed"] = 0, 0, 0
	for _, node := range cluster.Nodes {
		switch {
		case node.Removed:
		case node.Open():
			counts["open"]++
		case node.Link == state.Lost && node.Mode != pb.NodeMode_NODE_MODE_DOWN:
			counts["lost"]++
		default:
			counts["closed"]++
		}
	}
}

func countCPUs(cluster *state.State, counts map[string]int64) {
	counts["used"], counts["idle"], counts["unavailable"] = 0, 0, 0
	for _, node := range cluster.Nodes {
		counts["used"] += int64(node.Used.CPUs)
		if free := max(int64(node.Spec.GetCpus())-int64(node.Used.CPUs), 0); node.Open() {
			counts["idle"] += free
		} else if !node.Removed {
			counts["unavailable"] += free
		}
	}
}

// The reasons of this many jobs are looked at each second, going round the queue.
const jobsTracedPerRound = 1000

// waitTracer puts a span in a job's trace whenever it is seen to wait for something new.
// It looks at a job's first waiting step, and keeps off the scheduling path like any other reader.
type waitTracer struct {
	*service
	next state.JobID
	// last holds the reasons seen in this lap of the queue, and before those of the last.
	last, before map[state.JobID]pb.ReasonCode
}

func (s *service) traceWaits(ctx context.Context) {
	w := &waitTracer{service: s, last: map[state.JobID]pb.ReasonCode{}}
	for ticks := time.Tick(time.Second); ctx.Err() == nil; {
		select {
		case <-ticks:
			w.round(ctx)
		case <-ctx.Done():
		}
	}
}

func (w *waitTracer) round(ctx context.Context) {
	spans, selection := w.nextJobs()
	if len(spans) > 0 {
		page, _ := w.jobs(ctx, "", &pb.JobsRequest{Selection: selection, Reasons: true}) // the next lap tries again
		for _, job := range page.GetJobs() {
			id, step := state.JobID(job.GetId()), job.GetSteps()[0]
			if step.Reason == nil {
				continue
			}
			why, span := page.GetReasons()[step.GetReason()], spans[id]
			if w.last[id] = why.GetCode(); why.GetCode() != w.before[id] && why.GetCode() != pb.ReasonCode_REASON_CODE_UNSPECIFIED {
				span.Name, span.Attributes = "waiting: "+telemetry.Word(why.GetCode()), []attribute.KeyValue{attribute.String("ballast.reason", reason.Text(why))}
				telemetry.Submit.Record(span)
			}
		}
	}
	if w.next == 0 {
		w.last, w.before = map[state.JobID]pb.ReasonCode{}, w.last
	}
}

func (w *waitTracer) nextJobs() (spans map[state.JobID]telemetry.Span, selection *pb.Selection) {
	spans, selection = map[state.JobID]telemetry.Span{}, &pb.Selection{}
	now := time.Now()
	w.replica.View(func(cluster *state.State) {
		for job := range cluster.Jobs(w.next) {
			if len(spans) == jobsTracedPerRound {
				w.next = job.ID
				return
			}
			for i := 0; job.Live > job.Active && i < len(job.Steps) && telemetry.TracesStep(&job.Steps[i]); i++ {
				if step := &job.Steps[i]; step.Phase == state.Waiting {
					spans[job.ID] = telemetry.SpanOf(step, "", now, now)
					selection.Jobs = append(selection.Jobs, &pb.JobRef{Job: uint64(job.ID), Step: new(step.Index)})
					break
				}
			}
		}
		w.next = 0
	})
	return spans, selection
}
