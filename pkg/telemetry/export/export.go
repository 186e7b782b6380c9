// Package export sends a process's spans and metrics where the standard OTEL_* variables say.
package export

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/pkg/version"
)

const (
	// spanQueue holds a burst's spans. Once it is full, as behind a dead collector, spans are dropped.
	spanQueue = 16384
	// flushPatience bounds how long a dead collector can delay a stop.
	flushPatience = 2 * time.Second
)

// Exporters are a process's.
type Exporters struct {
	// Prometheus serves the metrics, if that was asked for.
	Prometheus http.Handler
	stops      []func(context.Context) error
}

// Start sets up a signal only if a variable asks for it: the SDK's own default would post to localhost for ever.
func Start(ctx context.Context, process string, withPrometheus bool) (*Exporters, error) {
	seldom := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		seldom.Do(func() { slog.Warn("telemetry is being lost", "error", err) })
	}))
	e := &Exporters{}
	return e, errors.Join(e.startTraces(ctx), e.startMetrics(ctx, process, withPrometheus))
}

func wanted(signal string) bool {
	exporter := os.Getenv("OTEL_" + signal + "_EXPORTER")
	return os.Getenv("OTEL_SDK_DISABLED") != "true" && exporter != "none" &&
		exporter+os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT") != ""
}

func resourceOf(ctx context.Context, service string) (*resource.Resource, error) {
	return resource.New(ctx, resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", "ballast-"+service), attribute.String("service.version", version.Version)),
		resource.WithFromEnv())
}

func (e *Exporters) startTraces(ctx context.Context) error {
	if !wanted("TRACES") {
		return nil
	}
	exporter, err := autoexport.NewSpanExporter(ctx)
	if err != nil {
		return err
	}
	var options []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		options = append(options, sdktrace.WithMaxQueueSize(spanQueue))
	}
	processor := sdktrace.NewBatchSpanProcessor(exporter, options...)
	e.stops = append(e.stops, processor.Shutdown)
	tracers := map[telemetry.Service]trace.Tracer{}
	for _, service := range telemetry.Services {
		origin, err := resourceOf(ctx, string(service))
		if err != nil {
			return err
		}
		tracers[service] = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(processor), sdktrace.WithResource(origin)).Tracer(telemetry.Scope)
	}
	telemetry.SetTracers(tracers)
	return nil
}

func (e *Exporters) startMetrics(ctx context.Context, process string, withPrometheus bool) error {
	var options []metric.Option
	if wanted("METRICS") {
		reader, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return err
		}
		options = append(options, metric.WithReader(reader))
	}
	if withPrometheus {
		reader, err := prometheus.New(prometheus.WithoutScopeInfo())
		if err != nil {
			return err
		}
		options, e.Prometheus = append(options, metric.WithReader(reader)), promhttp.Handler()
	}
	if len(options) == 0 {
		return nil
	}
	origin, err := resourceOf(ctx, process)
	provider := metric.NewMeterProvider(append(options, metric.WithResource(origin))...)
	otel.SetMeterProvider(provider)
	e.stops = append(e.stops, provider.Shutdown)
	return err
}

// Stop sends what is still held.
func (e *Exporters) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), flushPatience)
	defer cancel()
	for _, stop := range e.stops {
		if err := stop(ctx); err != nil {
			otel.Handle(err)
		}
	}
}
