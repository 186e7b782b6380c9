package telemetry

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Scope is the instrumentation scope of every span and metric.
const Scope = "github.com/ballast-sched/ballast"

// usable passes on an instrument, which the API returns even with an error.
func usable[Instrument any](instrument Instrument, err error) Instrument {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

// Counter makes a metric that only grows.
func Counter(name, description string) metric.Int64Counter {
	return usable(otel.Meter(Scope).Int64Counter(name, metric.WithDescription(description)))
}

// Seconds makes a histogram of lengths of time.
func Seconds(name, description string, bounds ...float64) metric.Float64Histogram {
	return usable(otel.Meter(Scope).Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(bounds...)))
}

// Report gives one value of a gauge.
type Report func(value int64, attributes ...metric.ObserveOption)

// Gauge has read called at each collection, until ctx ends.
func Gauge(ctx context.Context, name, description string, read func(context.Context, Report) error) {
	meter := otel.Meter(Scope)
	gauge := usable(meter.Int64ObservableGauge(name, metric.WithDescription(description)))
	registration, err := meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		return read(ctx, func(value int64, attributes ...metric.ObserveOption) {
			observer.ObserveInt64(gauge, value, attributes...)
		})
	}, gauge)
	if usable(registration, err); err == nil {
		context.AfterFunc(ctx, func() { usable(registration, registration.Unregister()) })
	}
}

// Word is an enum's value as an attribute: OUTCOME_NOT_RUN is "not_run".
func Word(value protoreflect.Enum) string {
	values := value.Descriptor().Values()
	named := values.ByNumber(value.Number())
	if named == nil {
		return "unknown"
	}
	prefix := strings.TrimSuffix(string(values.Get(0).Name()), "UNSPECIFIED")
	return strings.ToLower(strings.TrimPrefix(string(named.Name()), prefix))
}
