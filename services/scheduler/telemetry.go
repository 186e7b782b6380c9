package scheduler

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/telemetry"
)

var (
	passes        = telemetry.Seconds("ballast.scheduler.pass", "One pass of the matcher", 0.00001, 0.0001, 0.001, 0.01, 0.1, 1, 10)
	proposalsMade = telemetry.Counter("ballast.proposals", "Proposals put to the dispatcher")
	proposalsLost = telemetry.Counter("ballast.proposals.refused", "Proposals that no longer held when they reached the dispatcher")
)

func (s *shard) label() metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("domain", s.domain))
}

func (s *shard) recordPass(ctx context.Context, cluster *state.State, began time.Time, proposals []*pb.Proposal) {
	ended := time.Now()
	passes.Record(ctx, ended.Sub(began).Seconds(), s.label())
	if !telemetry.Tracing() {
		return
	}
	for _, proposal := range proposals {
		if start := proposal.GetStart(); start != nil {
			if step := cluster.Step(state.StepIDOf(start)); telemetry.TracesStep(step) {
				telemetry.Scheduler.Record(telemetry.SpanOf(step, "match", began, ended,
					attribute.String("ballast.domain", s.domain), attribute.Bool("ballast.backfilled", start.GetBackfilled())))
			}
		}
	}
}
