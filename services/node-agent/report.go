package nodeagent

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// backoff spaces out the tries of a call.
type backoff struct{ pause time.Duration }

func (b *backoff) next() <-chan time.Time {
	b.pause = min(max(2*b.pause, 5*time.Millisecond), time.Second)
	return time.After(b.pause)
}

// report sends results as they come: all that gathered during one call go in the next.
func (a *agent) report(ctx context.Context) error {
	var retry backoff
	for {
		request, err := a.held.nextReport(ctx)
		if err != nil {
			return err
		}
		request.Node = a.cfg.Name
		if _, err := bus.Call[*pb.ReportResponse](ctx, a.bus, a.subject(bus.Report), request); err != nil {
			a.log.Debug("results are not recorded yet", "error", err)
			select {
			case <-retry.next():
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		retry = backoff{}
		recorded := make([]*pb.Attempt, len(request.GetReports()))
		for i, report := range request.GetReports() {
			recorded[i] = report.GetAttempt()
		}
		if err := a.forget(recorded, request.GetFault()); err != nil {
			return err
		}
	}
}

func (a *agent) forget(attempts []*pb.Attempt, fault string) error {
	for _, ended := range a.held.forget(attempts, fault) {
		a.trace(ended)
	}
	return a.tell(&wire.ToStarter{Forget: attempts})
}

func (a *agent) trace(ended *wire.Ended) {
	attempt, result := ended.GetReport().GetAttempt(), ended.GetReport().GetResult()
	if telemetry.Traces(ended.GetTraceparent(), attempt.GetStep()) {
		telemetry.NodeAgent.Record(telemetry.Span{
			Traceparent: ended.GetTraceparent(), Step: state.StepIDOf(attempt), Name: "run",
			Start: time.UnixMilli(ended.GetAcceptedMs()), End: time.UnixMilli(result.GetEndedMs()),
			Attributes: []attribute.KeyValue{attribute.String("ballast.node", a.cfg.Name), attribute.Int("ballast.attempt", int(attempt.GetAttempt()))},
		}.WithResult(result))
	}
}

// checkHealth drains the node when the site's check fails.
func (a *agent) checkHealth(ctx context.Context) error {
	if a.cfg.HealthCheck == "" {
		return nil
	}
	for {
		select {
		case <-time.After(a.cfg.HealthInterval):
			if fault := a.healthFault(ctx); ctx.Err() == nil {
				a.held.record(nil, fault)
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// healthFault runs the check, and returns what it found wrong.
func (a *agent) healthFault(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, a.cfg.HookTimeout)
	defer cancel()
	check := exec.CommandContext(ctx, "/bin/sh", "-c", a.cfg.HealthCheck)
	check.Env = append(check.Environ(), "BALLAST_NODE="+a.cfg.Name)
	check.SysProcAttr, check.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	check.Cancel = func() error { return syscall.Kill(-check.Process.Pid, syscall.SIGKILL) }
	output, err := check.CombinedOutput()
	switch {
	case err == nil:
		return ""
	case ctx.Err() != nil:
		return fmt.Sprintf("the health check did not end within %v", a.cfg.HookTimeout)
	}
	return fmt.Sprintf("the health check failed (%v): %.200s", err, strings.Join(strings.Fields(string(output)), " "))
}
