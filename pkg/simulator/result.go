package simulator

import (
	"math"
	"slices"
)

// Job is how one job fared. Times are in seconds, and Submit counts from the start of the log.
type Job struct {
	Number, User, CPUs int64
	// Wait runs to the start of the last attempt, and includes any time spent suspended.
	Submit, Wait, Run int64
}

// BoundedSlowdown is the time in the system over the run time, which counts as at least ten seconds.
func (j Job) BoundedSlowdown() float64 {
	return max(1, float64(j.Wait+j.Run)/float64(max(j.Run, 10)))
}

// Summary covers every job that ran.
type Summary struct {
	Jobs                int     `json:"jobs"`
	MeanWait            float64 `json:"mean_wait_s"`
	P99Wait             int64   `json:"p99_wait_s"`
	MaxWait             int64   `json:"max_wait_s"`
	MeanBoundedSlowdown float64 `json:"mean_bounded_slowdown"`
	// Utilization is the part of the CPUs in use, from the first submit to the last end.
	Utilization float64 `json:"utilization"`
}

// Result is the outcome of a replay.
type Result struct {
	Summary Summary
	// Jobs are in the order of their arrival.
	Jobs []Job
	// CPUs is the size of the machine.
	CPUs int64
	// Dropped counts the records that were not replayed, by cause.
	Dropped map[string]int
	// FirstRefusal is why the first job that was not admitted was not.
	FirstRefusal error
}

func (r *Result) refuse(cause error) {
	r.Dropped["the policy or the nodes refuse it"]++
	if r.FirstRefusal == nil {
		r.FirstRefusal = cause
	}
}

func (r *Result) summarize() {
	if len(r.Jobs) == 0 {
		return
	}
	waits, count := make([]int64, len(r.Jobs)), float64(len(r.Jobs))
	var wait, slowdown, work float64
	var last int64
	for i, job := range r.Jobs {
		waits[i], last = job.Wait, max(last, job.Submit+job.Wait+job.Run)
		wait, slowdown, work = wait+float64(job.Wait), slowdown+job.BoundedSlowdown(), work+float64(job.CPUs)*float64(job.Run)
	}
	slices.Sort(waits)
	r.Summary = Summary{
		Jobs: len(r.Jobs), MeanWait: wait / count, P99Wait: waits[int(math.Ceil(0.99*count))-1], MaxWait: waits[len(waits)-1],
		MeanBoundedSlowdown: slowdown / count, Utilization: work / float64(r.CPUs) / float64(max(last-r.Jobs[0].Submit, 1)),
	}
}
