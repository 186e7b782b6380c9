package dispatcher

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/telemetry"
)

var (
	waits   = telemetry.Seconds("ballast.step.wait", "From a step's submit to its first start", 0.01, 0.1, 1, 10, 60, 600, 3600, 4*3600, 86400, 7*86400)
	ends    = telemetry.Counter("ballast.steps.ended", "Steps that have reached their final state")
	appends = telemetry.Seconds("ballast.log.append", "One durable append to the job log", 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)
)

// witness notes what operators want to know of each decision. Its spans are sent once that is durable.
type witness struct {
	*term
	outcomes map[pb.Outcome][]metric.AddOption
}

func newWitness(t *term) witness {
	w := witness{term: t, outcomes: map[pb.Outcome][]metric.AddOption{}}
	for number := range pb.Outcome_name {
		w.outcomes[pb.Outcome(number)] = []metric.AddOption{metric.WithAttributes(attribute.String("outcome", telemetry.Word(pb.Outcome(number))))}
	}
	return w
}

func (witness) NodeChanged(*state.Node) {}
func (witness) RulesChanged()           {}

func (w witness) StepChanged(step, was *state.Step) {
	ctx, outcome := context.Background(), step.Result.GetOutcome()
	switch {
	case step.Phase == was.Phase:
		return
	case was.Phase == state.Waiting && step.Phase == state.Running && step.Attempt == 1:
		waits.Record(ctx, step.Run.Started.Sub(step.Job.Submitted).Std().Seconds())
	case step.Phase == state.Ended:
		ends.Add(ctx, 1, w.outcomes[outcome]...)
	}
	if was.Phase.Active() && !step.Phase.Active() && (outcome == pb.Outcome_OUTCOME_LOST || outcome == pb.Outcome_OUTCOME_NODE_FAILED) {
		slog.WarnContext(telemetry.Under(ctx, step.Job.Spec().GetTraceparent()), "a node has failed a step",
			"step", step.ID(), "cause", step.Result.GetMessage(), "requeued", step.Phase == state.Waiting)
	}
	if telemetry.TracesStep(step) {
		w.trace(step, was)
	}
}

func (w witness) trace(step, was *state.Step) {
	now := time.Now()
	// A span with no end lasts until the commit is durable.
	add := func(name string, start, end time.Time, attributes ...attribute.KeyValue) *telemetry.Span {
		w.gathering.spans = append(w.gathering.spans, telemetry.SpanOf(step, name, start, end, attributes...))
		return &w.gathering.spans[len(w.gathering.spans)-1]
	}
	if was.Phase == state.Waiting {
		since := max(step.Job.Submitted, state.Time(was.Result.GetEndedMs()))
		add("wait", since.Std(), now, attribute.String("ballast.class", step.Shape.Request.GetClass()))
	}
	switch {
	case was.Phase == state.Absent:
		if step.Index == 0 {
			add("append", now, time.Time{})
		}
	case was.Phase == state.Waiting && step.Phase == state.Running:
		add("dispatch", now, time.Time{}, attribute.String("ballast.node", step.Run.Parts[0].Node.Name),
			attribute.Int("ballast.nodes", len(step.Run.Parts)), attribute.Int("ballast.attempt", int(step.Attempt)))
	case step.Phase == state.Ended:
		span := add("end", now, time.Time{})
		*span = span.WithResult(step.Result)
	case step.Phase == state.Waiting:
		span := add("requeue", now, time.Time{})
		*span = span.WithResult(step.Result)
	case step.Phase == state.Stopping:
		add("stop", now, time.Time{}, attribute.String("ballast.cause", step.Run.Stop.GetMessage()))
	case step.Phase == state.Suspended:
		add("suspend", now, time.Time{})
	default:
		add("resume", now, time.Time{})
	}
}

func recordSpans(spans []telemetry.Span, durable time.Time) {
	for _, span := range spans {
		if span.End.IsZero() {
			span.End = durable
		}
		telemetry.Dispatcher.Record(span)
	}
}
