// Package web measures the web page on a large cluster: `make bench-web`.
package web

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/loadtest/fleet"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/clustertest/browser"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var (
	jobs    = flag.Int("jobs", 100_000, "jobs in the queue")
	nodes   = flag.Int("nodes", 10_000, "simulated nodes")
	domains = flag.Int("domains", 2, "their network domains")
)

func TestMain(m *testing.M) {
	if flag.Parse(); flag.Lookup("test.bench").Value.String() != "" {
		clustertest.Main(m)
	}
}

func fill(b *testing.B, c *clustertest.Cluster) {
	access, err := bus.ReadAccess(c.Dir)
	if err != nil {
		b.Fatal(err)
	}
	conn, err := access.Connect("fleet")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(conn.Close)
	ctx, fail := context.WithCancelCause(b.Context())
	if _, err := fleet.Join(ctx, conn, *nodes, *domains, time.Hour, fail); err != nil {
		b.Fatal(err)
	}
	var submitters errgroup.Group
	submitters.SetLimit(256)
	for n := range *jobs {
		shape := n * 7919 % 2000
		request := &pb.Request{CpusPerTask: uint32(1 + shape%8), WallLimitS: int64(1+shape/20) * 900, Requirements: fmt.Sprintf("Feature == %q", fleet.Feature)}
		if n%1000 == 999 {
			request.MinNodes, request.MaxNodes, request.TasksPerNode = 100, 100, 4
		}
		submitters.Go(func() error {
			_, err := bus.CallAs(ctx, conn, fmt.Sprint("user", n%97*n%500), api.Submit, &pb.SubmitRequest{Job: &pb.JobSpec{
				Name: fmt.Sprint("Sample-", n), SubmitDir: "/", Script: "true\n", Steps: []*pb.StepSpec{{Request: request}},
			}})
			return err
		})
	}
	if err := submitters.Wait(); err != nil {
		b.Fatal(err, context.Cause(ctx))
	}
}

// BenchmarkViews reports the time from the start of a fresh load to the frame after the view's data is shown.
func BenchmarkViews(b *testing.B) {
	tab := browser.Start(b)
	c := clustertest.Start(b)
	fill(b, c)
	link := strings.TrimSpace(c.Run("ballast", "web"))
	origin, _, _ := strings.Cut(link, "#")
	tab.Open(link)
	tab.Await("tbody", "Sample")
	for _, view := range []struct{ name, path, shown string }{
		{"jobs", "jobs", "tbody tr"},
		{"jobs-sorted", "jobs?sort=name&dir=up&from=50000", "tbody tr"},
		{"jobs-searched", "jobs?q=sample-77+user1", "tbody tr"},
		{"job", fmt.Sprint("jobs/", *jobs), ".columns"},
		{"machines", "machines", "tbody tr"},
		{"schedule", "schedule", "svg.schedule"},
		{"schedule-zoomed", "schedule?first=1&nodes=40", "svg.schedule"},
		{"shares", "shares", "main:has(svg):has(tbody tr)"},
	} {
		var total, worst float64
		b.Run(view.name, func(b *testing.B) {
			for b.Loop() {
				tab.Open(origin + "#/" + view.path)
				ms, err := strconv.ParseFloat(tab.Eval(`new Promise(done => {
					const look = () => document.querySelector(%s) ? setTimeout(() => done(String(performance.now()))) : requestAnimationFrame(look);
					requestAnimationFrame(look);
				})`, view.shown), 64)
				if err != nil {
					b.Fatal(err)
				}
				total, worst = total+ms, max(worst, ms)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total/float64(b.N), "ms-mean")
			b.ReportMetric(worst, "ms-worst")
		})
		// What a view adds later, such as an estimate, is not to slow the next one.
		c.Eventually("all is loaded", func() bool { return tab.Text(".loading") == "" })
		tab.Keep("large-" + view.name)
	}
	c.Server.End(syscall.SIGKILL) // its simulated jobs need no cancelling
}
