package nodeagent

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// BenchmarkLaunch keeps 64 slots full of empty scripts.
func BenchmarkLaunch(b *testing.B) {
	for _, cgroup := range []string{"auto", "off"} {
		b.Run("cgroup="+cgroup, func(b *testing.B) {
			const slots = 64
			r := newRig(b, Config{Cgroup: cgroup, CPUs: 1024})
			r.succeed(r.shell("echo $PPID > starter"))
			starter, err := procfs.NewProc(r.awaitPid("starter"))
			check(b, err)
			clear(r.results)
			b.ResetTimer()
			for sent, ended := 0, 0; ended < b.N; {
				var batch []*order
				for ; sent < b.N && sent-ended < slots; sent++ {
					o := r.shell("true")
					o.launch.Output = os.DevNull
					batch = append(batch, o)
				}
				r.send(startOrders(batch...))
				r.eventually("an end", func() bool {
					before := ended
					ended = len(r.results)
					return ended > before
				})
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
			stat, err := starter.Stat()
			check(b, err)
			b.ReportMetric(stat.CPUTime()*1e6/float64(b.N), "starter-µs/job")
			b.ReportMetric(float64(stat.CUTime+stat.CSTime)*1e4/float64(b.N), "script-µs/job")
			for _, result := range r.results {
				equal(b, result.GetOutcome(), completed)
			}
		})
	}
}

// BenchmarkOrderToOutput times an order, on an idle node, until the script's first line arrives.
func BenchmarkOrderToOutput(b *testing.B) {
	r := newRig(b, Config{})
	path := filepath.Join(r.work, "pipe")
	check(b, unix.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	check(b, err)
	defer pipe.Close()
	var times []time.Duration
	for lines := bufio.NewScanner(pipe); b.Loop(); {
		o := r.shell("echo")
		o.launch.Output = path
		began := time.Now()
		r.start(o)
		lines.Scan()
		times = append(times, time.Since(began))
		r.expect(o, completed)
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
}
