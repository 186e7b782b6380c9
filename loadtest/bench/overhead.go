package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

var (
	_ = register("mail", "Ballast's burst when every job asks for mail and the mail server is dead", deadMail)
	_ = register("tracing", "Ballast's burst when every job is traced, to a live collector and to a dead one", tracing)
)

// silentServer takes connections and never answers.
func silentServer(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
}

func deadMail(ctx context.Context, b *bench) error {
	silent, err := silentServer(ctx)
	if err != nil {
		return err
	}
	defer silent.Close()
	// The cap is lifted, so that every job's mail reaches the outbox.
	env := []string{"BALLAST_SMTP_URL=smtp://" + silent.Addr().String(), fmt.Sprint("BALLAST_MAIL_PER_HOUR=", 4**burstJobs)}
	return b.try(ctx, overhead("mail to a dead server", 95, env, func(_ *cluster.Cluster, on bool) (directive string) {
		return "# @ notification = " + map[bool]string{false: "never", true: "complete"}[on] + "\n"
	}))
}

func tracing(ctx context.Context, b *bench) error {
	silent, err := silentServer(ctx)
	if err != nil {
		return err
	}
	defer silent.Close()
	var received atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		received.Add(size)
	}))
	defer collector.Close()
	// A job whose submitter's span is not sampled gets no spans.
	sample := func(c *cluster.Cluster, on bool) (directive string) {
		c.Env = append(c.Env, "TRACEPARENT=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-"+map[bool]string{false: "00", true: "01"}[on])
		return ""
	}
	err = errors.Join(
		b.try(ctx, overhead("every job traced", 90, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL}, sample)),
		b.try(ctx, overhead("traces to a dead collector", 95, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + silent.Addr().String()}, sample)))
	b.notes = append(b.notes, fmt.Sprintf("The live collector received %d kB.", received.Load()>>10))
	return err
}

// overhead compares bursts with and without a feature on one cluster. prepare turns it on or off.
func overhead(feature string, leastPercent float64, env []string, prepare func(c *cluster.Cluster, on bool) (directive string)) trial {
	order := []bool{false, true, true, false, true, false, false, true} // drift cancels out
	return trial{
		systems: onlyBallast,
		rows: []row{
			{Label: "Burst with " + feature + ", jobs/s"},
			{Label: "  against one without, %", Bound: leastPercent},
			{Label: "  added CPU, µs a job", LowerIsBetter: true},
		},
		configure: func(_ cluster.System, options *cluster.Options) { options.Env = append(options.Env, env...) },
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			if err := warm(ctx, c); err != nil {
				return nil, err
			}
			rates, cpu, each := map[bool]float64{}, map[bool]float64{}, float64(len(order)/2)
			for _, on := range order {
				file, err := c.Write("job", "#!/bin/sh\n"+prepare(c, on)+cluster.Directives(*burstJobs)+tally+"\n")
				before, beforeErr := c.Usage()
				if err = errors.Join(err, beforeErr); err != nil {
					return nil, err
				}
				jobsPerSecond, err := rate(ctx, c, *burstJobs, llsubmit(c, file))
				after, afterErr := c.Usage()
				if err = errors.Join(err, afterErr); err != nil {
					return nil, err
				}
				rates[on] += jobsPerSecond / each
				cpu[on] += float64((after.CPU - before.CPU).Microseconds()) / each / float64(*burstJobs)
			}
			return []float64{rates[true], 100 * rates[true] / rates[false], cpu[true] - cpu[false]}, nil
		},
	}
}
