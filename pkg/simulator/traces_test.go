package simulator

import (
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/swf"
)

// These need real logs, which are not ours to hand out: see docs/scheduling.md.

var busyLogs = []string{"KTH-SP2", "CTC-SP2", "CEA-Curie", "RICC"}

func openTrace(t testing.TB, name string) io.Reader {
	t.Helper()
	dir := os.Getenv("BALLAST_TEST_TRACES")
	if dir == "" {
		t.Skip("BALLAST_TEST_TRACES does not name a folder of workload logs")
	}
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func readTrace(t testing.TB, name string) *swf.Log {
	t.Helper()
	log, err := swf.Read(openTrace(t, name+".swf.gz"))
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func readTable(t *testing.T, input io.Reader) [][]string {
	t.Helper()
	table := csv.NewReader(input)
	table.Comma = '\t'
	rows, err := table.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestRealLogsGiveTheReferenceFigures(t *testing.T) {
	for _, row := range readTable(t, openTrace(t, "reference.tsv"))[1:] {
		name, scheduler, rule := row[0], row[2], map[string]PassRule{"event": EachEvent, "instant": Instant}[row[3]]
		if _, known := Preset(scheduler); !known {
			continue
		}
		result := replayed(t, readTrace(t, name), Config{Policy: preset(scheduler), Pass: rule})
		s := result.Summary
		if got, want := fmt.Sprintf("%d %.2f %.4f %d %d", s.Jobs, s.MeanWait, s.MeanBoundedSlowdown, s.P99Wait, s.MaxWait), strings.Join(row[5:10], " "); got != want {
			t.Errorf("%v gives %s, want %s", row[:4], got, want)
		}
		if scheduler == "easy" && rule == EachEvent {
			checkWaits(t, name, result)
		}
	}
}

func checkWaits(t *testing.T, name string, result *Result) {
	t.Helper()
	unzipped, err := gzip.NewReader(openTrace(t, "easy-waits/"+name+".tsv.gz"))
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{}
	for _, row := range readTable(t, unzipped) {
		want[row[0]] = row[1]
	}
	for _, job := range result.Jobs {
		if wait := want[fmt.Sprint(job.Number)]; fmt.Sprint(job.Wait) != wait {
			t.Fatalf("%s: job %d waits %d, want %s", name, job.Number, job.Wait, wait)
		}
	}
}

func TestTheDefaultBeatsEASYOnRealLogs(t *testing.T) {
	product := 1.0
	for _, name := range busyLogs {
		log := readTrace(t, name)
		easy, ours := replayed(t, log, Config{Policy: preset("easy")}).Summary, replayed(t, log, Config{}).Summary
		better, longest := easy.MeanBoundedSlowdown/ours.MeanBoundedSlowdown, float64(ours.MaxWait)/float64(easy.MaxWait)
		if t.Logf("%s: slowdown %.2fx better, longest wait %.2fx", name, better, longest); better < 2 || longest > 1.3 {
			t.Errorf("%s misses 2x better or 1.3x as long", name)
		}
		product *= better
	}
	mean := math.Pow(product, 1/float64(len(busyLogs)))
	if t.Logf("geometric mean %.2fx", mean); mean < 3 {
		t.Error("the geometric mean misses 3x")
	}
}

// BenchmarkReplay reads and replays each log. The targets are 200,000 jobs a second under easy and 50,000 by default.
func BenchmarkReplay(b *testing.B) {
	for _, name := range busyLogs {
		for _, scheduler := range []string{"easy", "default"} {
			b.Run(name+"/"+scheduler, func(b *testing.B) {
				jobs := 0
				for b.Loop() {
					jobs += replayed(b, readTrace(b, name), Config{Policy: preset(scheduler)}).Summary.Jobs
				}
				b.ReportMetric(float64(jobs)/b.Elapsed().Seconds(), "jobs/s")
			})
		}
	}
}
