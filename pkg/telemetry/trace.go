// Package telemetry adds spans to jobs' traces, and makes metrics. Until package export is started,
// all of it does nothing.
//
// A job's trace context is stored with the job, and every later span is made from it and from
// times in the state. So no span is ever held open, and a trace survives any restart.
package telemetry

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Header carries W3C trace context, in HTTP and on the bus.
const Header = "traceparent"

// maxTracedSteps keeps a million-task array from making a trace that no tool can open.
const maxTracedSteps = 2000

// Service is whose spans they are. Services that share a process still appear apart.
type Service string

// The services.
const (
	Gateway    Service = "gateway"
	Submit     Service = "submit"
	Scheduler  Service = "scheduler"
	Dispatcher Service = "dispatcher"
	NodeAgent  Service = "node-agent"
	Accounting Service = "accounting"
	Notifier   Service = "notifier"
)

// Services lists them all.
var Services = []Service{Gateway, Submit, Scheduler, Dispatcher, NodeAgent, Accounting, Notifier}

var tracers atomic.Pointer[map[Service]trace.Tracer]

// SetTracers turns tracing on.
func SetTracers(byService map[Service]trace.Tracer) { tracers.Store(&byService) }

// Tracing says whether spans go anywhere.
func Tracing() bool { return tracers.Load() != nil }

// Traces says whether a step gets spans, so that a caller can skip preparing one.
func Traces(traceparent string, step uint32) bool {
	// The last digit holds the flag that says whether the job was sampled when it was admitted.
	return traceparent != "" && strings.Contains("13579bdf", traceparent[len(traceparent)-1:]) && step < maxTracedSteps && Tracing()
}

// Under returns a context whose spans continue a trace. A malformed traceparent changes nothing.
func Under(ctx context.Context, traceparent string) context.Context {
	if traceparent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{Header: traceparent})
}

// Traceparent names the context's span; "" if it has none.
func Traceparent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[Header]
}

// Start opens a span for work that is done within one request. With tracing off, the context's trace is passed on as it is.
func (s Service) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if all := tracers.Load(); all != nil {
		return (*all)[s].Start(ctx, name, options...)
	}
	return ctx, noop.Span{}
}

// Span is something that has happened to a step.
type Span struct {
	// Traceparent is the job's, from its spec.
	Traceparent string
	Step        state.StepID
	Name        string
	Start, End  time.Time
	Attributes  []attribute.KeyValue
	// Failure marks the span as an error, with this description.
	Failure string
}

// SpanOf begins describing a span of a step.
func SpanOf(step *state.Step, name string, start, end time.Time, attributes ...attribute.KeyValue) Span {
	return Span{Traceparent: step.Job.Spec().GetTraceparent(), Step: step.ID(), Name: name, Start: start, End: end, Attributes: attributes}
}

// TracesStep is Traces for a step in a state.
func TracesStep(step *state.Step) bool {
	return Tracing() && Traces(step.Job.Spec().GetTraceparent(), step.Index)
}

// WithResult adds how an attempt ended.
func (s Span) WithResult(result *pb.Result) Span {
	s.Attributes = append(s.Attributes, attribute.String("ballast.outcome", Word(result.GetOutcome())))
	if result != nil && result.ExitCode != nil {
		s.Attributes = append(s.Attributes, attribute.Int("process.exit.code", int(result.GetExitCode())))
	}
	if result.GetOutcome() != pb.Outcome_OUTCOME_COMPLETED {
		s.Failure = Word(result.GetOutcome()) + " " + result.GetMessage()
	}
	return s
}

// Record adds a finished span to its job's trace. It never blocks.
func (s Service) Record(span Span) {
	if !Traces(span.Traceparent, span.Step.Step) {
		return
	}
	_, made := s.Start(Under(context.Background(), span.Traceparent), span.Name, trace.WithTimestamp(span.Start),
		trace.WithAttributes(JobID(span.Step.Job), attribute.Int("ballast.step", int(span.Step.Step))), trace.WithAttributes(span.Attributes...))
	if span.Failure != "" {
		made.SetStatus(codes.Error, span.Failure)
	}
	made.End(trace.WithTimestamp(span.End))
}

// JobID is the attribute to search for a job's trace by.
func JobID(id state.JobID) attribute.KeyValue { return attribute.Int64("ballast.job", int64(id)) }
