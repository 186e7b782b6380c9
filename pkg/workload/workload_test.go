package workload_test

import (
	"math"
	"slices"
	"testing"

	"github.com/ballast-sched/ballast/pkg/workload"
)

func TestTheSeedDecidesTheLog(t *testing.T) {
	of := func(seed uint64) workload.Config { return workload.Config{Seed: seed, Jobs: 500, Load: 0.7} }
	first := workload.Generate(of(1)).Records
	if !slices.Equal(first, workload.Generate(of(1)).Records) || slices.Equal(first, workload.Generate(of(2)).Records) {
		t.Error("a log must follow from its seed, and from nothing else")
	}
}

func TestJobsFitTheMachineAndAddUpToTheLoad(t *testing.T) {
	for seed := range uint64(5) {
		config := workload.Config{Seed: seed, Jobs: 20_000, Load: 0.6}
		jobs := workload.Generate(config).Records
		var work, parallelWork, serial, last float64
		for i, job := range jobs {
			if job.Number != int64(i+1) || float64(job.Submit) < last || job.Run < 1 || job.Run > job.RequestedTime ||
				job.Procs < 1 || job.Procs > 1024 || job.RequestedMemoryKB*min(job.Procs, workload.NodeCPUs) > workload.NodeMemoryMB*1024 {
				t.Fatalf("seed %d: %+v", seed, job)
			}
			work, last = work+float64(job.Run*job.Procs), float64(job.Submit)
			if job.Procs == 1 {
				serial++
			} else {
				parallelWork += float64(job.Run * job.Procs)
			}
		}
		load := work / last / (workload.Nodes * workload.NodeCPUs)
		if len(jobs) != config.Jobs || math.Abs(load-config.Load) > 0.03 || serial < float64(len(jobs))/2 || parallelWork < work/2 {
			t.Errorf("seed %d: %d jobs, %.0f serial, load %.2f, of which %.2f parallel", seed, len(jobs), serial, load, parallelWork/work)
		}
	}
}
