// Package workload makes up job logs shaped like that of the Potsdam Institute's iDataPlex cluster.
//
// The machine and the bounds on a job are the real ones. The mix is a model, not a fit to the real log:
// a few users submit most of the jobs, in working hours, as campaigns of similar runs; most jobs are serial,
// most CPU time is parallel, and limits are round numbers far above the run times.
package workload

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/ballast-sched/ballast/pkg/swf"
)

// The machine.
const (
	Nodes        = 320
	NodeCPUs     = 8
	NodeMemoryMB = 28000
	Domains      = 2

	// The widest job has 128 nodes.
	widestJobDoublings = 7
)

const (
	users = 60
	hour  = 3600
	day   = 24 * hour
)

// Config chooses a workload. The same one always gives the same jobs.
type Config struct {
	Seed uint64
	Jobs int
	// Load is the CPU time asked for, as a share of what the machine has from the first submit to the last.
	Load float64
}

// Generate returns a log that starts on a Monday at midnight. Its queues are 1 (limits up to a day), 2 (a week) and 3.
func Generate(config Config) *swf.Log {
	random := rand.New(rand.NewPCG(config.Seed, 0))
	habits := make([][3]application, users)
	for user := range habits {
		for i := range habits[user] {
			habits[user][i] = newApplication(random)
		}
	}
	activity := rand.NewZipf(random, 1.3, 3, users-1)
	jobs := make([]swf.Record, 0, config.Jobs)
	var campaigns [][]swf.Record
	var cpuSeconds float64
	for len(jobs) < config.Jobs {
		user, first := int(activity.Uint64()), len(jobs)
		app := habits[user][random.IntN(len(habits[user]))]
		for range min(app.campaignLength(random), config.Jobs-first) {
			job := app.job(random)
			job.User = int64(user + 1)
			jobs = append(jobs, job)
			cpuSeconds += float64(job.Run) * float64(job.Procs)
		}
		campaigns = append(campaigns, jobs[first:])
	}
	span := cpuSeconds / (config.Load * Nodes * NodeCPUs)
	for _, campaign := range campaigns {
		at := workingTime(random, span)
		for i := range campaign {
			campaign[i].Submit = int64(at)
			at += 2 * random.ExpFloat64() // a script's loop
		}
	}
	slices.SortStableFunc(jobs, func(a, b swf.Record) int { return cmp.Compare(a.Submit, b.Submit) })
	for i := range jobs {
		jobs[i].Number = int64(i + 1)
	}
	return &swf.Log{Header: header(config), Records: jobs}
}

func header(config Config) []swf.Field {
	return []swf.Field{
		{Name: "Version", Value: "2.2"},
		{Name: "Computer", Value: fmt.Sprintf("%d nodes of %d cores in %d network domains", Nodes, NodeCPUs, Domains)},
		{Name: "Note", Value: fmt.Sprintf("synthetic, with seed %d and load %g", config.Seed, config.Load)},
		{Name: "UnixStartTime", Value: "1767571200"}, // Monday 2026-01-05, UTC
		{Name: "MaxJobs", Value: strconv.Itoa(config.Jobs)},
		{Name: "MaxRecords", Value: strconv.Itoa(config.Jobs)},
		{Name: "MaxNodes", Value: strconv.Itoa(Nodes)},
		{Name: "MaxProcs", Value: strconv.Itoa(Nodes * NodeCPUs)},
	}
}

// application is a program that a user runs again and again.
type application struct {
	cpus, memoryMB int
	usualRun       float64
	limit          int64
}

func newApplication(random *rand.Rand) application {
	app := application{cpus: 1, memoryMB: NodeMemoryMB / NodeCPUs}
	usualRun := 20 * 60.0
	switch kind := random.Float64(); {
	case kind < 0.04: // one task with a whole node's memory
		app.memoryMB = NodeMemoryMB
	case kind < 0.45:
	case kind < 0.6: // part of a node
		app.cpus = 2 << random.IntN(2)
	default: // whole nodes, the wider the rarer
		app.cpus = NodeCPUs << (int(2.5*random.ExpFloat64()) % (widestJobDoublings + 1))
		usualRun = 2 * hour
	}
	app.usualRun = min(logNormal(random, usualRun, 1.4), 4*day)
	limits := []int64{hour / 2, hour, 4 * hour, 12 * hour, day, 3 * day, 7 * day, 30 * day}
	covering, _ := slices.BinarySearch(limits, int64(app.usualRun*(2+4*random.Float64())))
	app.limit = limits[covering]
	return app
}

func (a application) campaignLength(random *rand.Rand) int {
	if a.cpus < NodeCPUs {
		return 1 + int(min(logNormal(random, 4, 1.5), 2000))
	}
	return 1 + int(random.ExpFloat64())
}

func (a application) job(random *rand.Rand) swf.Record {
	run := logNormal(random, a.usualRun, 0.5)
	if random.Float64() < 0.1 { // it fails at once
		run = logNormal(random, 15, 1)
	}
	class, _ := slices.BinarySearch([]int64{day, 7 * day}, a.limit) // short, medium, long
	job := swf.Blank()
	job.Run, job.RequestedTime, job.Queue = min(1+int64(run), a.limit), a.limit, int64(class+1)
	job.Procs, job.RequestedProcs, job.RequestedMemoryKB = int64(a.cpus), int64(a.cpus), int64(a.memoryMB)*1024
	return job
}

// workingTime draws a time within the span, four times as likely in office hours as outside them.
func workingTime(random *rand.Rand, span float64) float64 {
	for {
		at := span * random.Float64()
		weekday, clock := int(at/day)%7, int(at/hour)%24
		if weekday < 5 && clock >= 8 && clock < 19 || random.Float64() < 0.25 {
			return at
		}
	}
}

func logNormal(random *rand.Rand, median, sigma float64) float64 {
	return median * math.Exp(sigma*random.NormFloat64())
}
