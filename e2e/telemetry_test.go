package e2e

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	collectormetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collectortrace "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/clustertest"
)

type collectedSpan struct{ label, trace, id, parent string }

// collector takes OTLP over HTTP.
type collector struct {
	sync.Mutex
	spans   []collectedSpan
	metrics []string
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	traces, metrics := &collectortrace.ExportTraceServiceRequest{}, &collectormetrics.ExportMetricsServiceRequest{}
	body, _ := io.ReadAll(r.Body)
	if proto.Unmarshal(body, map[string]proto.Message{"/v1/traces": traces, "/v1/metrics": metrics}[r.URL.Path]) != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	c.Lock()
	defer c.Unlock()
	for _, origin := range traces.GetResourceSpans() {
		var service string
		for _, attribute := range origin.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				service = strings.TrimPrefix(attribute.GetValue().GetStringValue(), "ballast-")
			}
		}
		for _, span := range origin.GetScopeSpans()[0].GetSpans() {
			c.spans = append(c.spans, collectedSpan{
				service + " " + span.GetName(), hex.EncodeToString(span.GetTraceId()), hex.EncodeToString(span.GetSpanId()), hex.EncodeToString(span.GetParentSpanId()),
			})
		}
	}
	for _, origin := range metrics.GetResourceMetrics() {
		for _, scope := range origin.GetScopeMetrics() {
			for _, metric := range scope.GetMetrics() {
				c.metrics = append(c.metrics, metric.GetName())
			}
		}
	}
}

func (c *collector) has(label string) bool {
	c.Lock()
	defer c.Unlock()
	return slices.ContainsFunc(c.spans, func(span collectedSpan) bool { return span.label == label })
}

func TestAJobHasOneTraceThroughARestart(t *testing.T) {
	t.Parallel()
	const trace, caller = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	collected := &collector{}
	server := httptest.NewServer(collected)
	defer server.Close()
	c := clustertest.New(t)
	c.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_BSP_SCHEDULE_DELAY=20", "TRACEPARENT=00-" + trace + "-" + caller + "-01"}
	c.Up()
	job := fmt.Sprint(submitScript(t, c, "#@ hold = user", "echo $TRACEPARENT"))
	c.Eventually("the wait has a reason", func() bool { return collected.has("submit waiting: user_hold") })
	c.Restart(syscall.SIGKILL)
	c.Run("llhold", "-r", job)
	c.Run("ballast", "wait", job)
	for _, label := range []string{
		"gateway submit", "submit admit", "dispatcher append", "dispatcher wait", "scheduler match",
		"dispatcher dispatch", "node-agent run", "dispatcher end", "accounting account",
	} {
		c.Eventually("there is a span "+label, func() bool { return collected.has(label) })
	}
	c.Server.End(syscall.SIGTERM)

	known := map[string]bool{caller: true}
	for _, span := range collected.spans {
		known[span.id] = true
	}
	for _, span := range collected.spans {
		if span.trace != trace || !known[span.parent] {
			t.Errorf("%+v is not connected to the submitter's span", span)
		}
	}
	if inJob := strings.Split(c.Read("ballast-1.0.out"), "-"); len(inJob) != 4 || inJob[1] != trace || !known[inJob[2]] {
		t.Errorf("the job's TRACEPARENT is %q", inJob)
	}
	if !slices.Contains(collected.metrics, "ballast.step.wait") {
		t.Errorf("metrics sent by OTLP: %v", collected.metrics)
	}
}

func TestTheDashboardAndAlertsUseMetricsThatAreServed(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Env = []string{"BALLAST_MONITOR_ADDRESS=127.0.0.1:0"}
	c.Up("--cpus", "3")
	c.Run("ballast", "wait", fmt.Sprint(submitScript(t, c, "", "true")))
	submitScript(t, c, "#@ hold = user", "true")
	c.Try("llcancel", "99")
	address := regexp.MustCompile(`serving health and metrics" address=(\S+)`).FindStringSubmatch(c.Server.Log())[1]
	get := func(path string) string {
		response, err := http.Get("http://" + address + path)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %v, %v", path, response, err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	get("/healthz")
	get("/readyz")
	served := get("/metrics")
	for _, line := range []string{`ballast_steps{state="held"} 1`, `ballast_cpus{state="idle"} 3`, `ballast_steps_ended_total{outcome="completed"} 1`} {
		if !strings.Contains(served, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	for _, file := range []string{"dashboard.json", "alerts.yaml"} {
		text, err := os.ReadFile(filepath.Join(clustertest.Root, "deploy", "telemetry", file))
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range regexp.MustCompile(`ballast_[a-z_]+`).FindAllString(string(text), -1) {
			if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).MatchString(served) {
				t.Errorf("%s uses %s, which is not served", file, name)
			}
		}
	}
}
