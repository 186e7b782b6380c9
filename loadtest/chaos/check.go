package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// A promise is named as it reads when broken.
type promise string

const (
	lost           promise = "lost"
	sharedID       promise = "given another job's id"
	twiceAtOnce    promise = "run twice at once"
	runAgain       promise = "run again"
	oversubscribed promise = "started on an oversubscribed node"
	misrecorded    promise = "missing or wrong in history"
	mischarged     promise = "charged twice or not in full"
)

// uptimeStepMS is how coarse the jobs' clock is.
const uptimeStepMS = 10

type findings map[promise][]string

func (f findings) add(broken promise, format string, args ...any) {
	f[broken] = append(f[broken], fmt.Sprintf(format, args...))
}

// testimony is what the runs of one job wrote.
type testimony struct {
	starts, ends int
	id           uint64
	node         string
	from, to     float64
}

// record is a job in the cluster's history.
type record struct {
	id      uint64
	outcome pb.Outcome
	node    string
	heldMS  int64
}

// books are what the cluster says of the run.
type books struct {
	history      []record
	steps, cpuMS int64
}

// hear replays the witness file.
func (f findings) hear(witness string, jobs []job, nodeCPUs int) (heard []testimony, peak int, err error) {
	heard = make([]testimony, len(jobs))
	used := map[string]int{}
	for line := range strings.Lines(witness) {
		var word, node string
		var serial, cpus int
		var id uint64
		var now float64
		if _, err := fmt.Sscan(line, &word, &serial, &id, &node, &cpus, &now); err != nil || serial < 0 || serial >= len(jobs) {
			return nil, 0, fmt.Errorf("no job wrote the line %q", line)
		}
		t := &heard[serial]
		if word == "end" {
			t.ends, t.to, used[node] = t.ends+1, now, used[node]-cpus
			continue
		}
		if t.starts > t.ends {
			f.add(twiceAtOnce, "serial %d as job %d on %s and job %d on %s", serial, t.id, t.node, id, node)
		} else if t.starts > 0 {
			f.add(runAgain, "serial %d as job %d on %s, then job %d on %s", serial, t.id, t.node, id, node)
		}
		t.starts, t.id, t.node, t.from = t.starts+1, id, node, now
		if used[node] += cpus; used[node] > nodeCPUs {
			f.add(oversubscribed, "job %d made %d CPUs of %s's %d", id, used[node], node, nodeCPUs)
		}
		peak = max(peak, used[node])
	}
	return heard, peak, nil
}

// checkRuns holds what the jobs wrote against the ids that were returned.
func (f findings) checkRuns(jobs []job, heard []testimony) {
	owners := map[uint64]int{}
	for serial, j := range jobs {
		if j.id == 0 {
			continue
		}
		if other, taken := owners[j.id]; taken {
			f.add(sharedID, "serials %d and %d are both job %d", other, serial, j.id)
		}
		owners[j.id] = serial
		if t := heard[serial]; t.ends == 0 || t.id != j.id {
			f.add(lost, "job %d (serial %d) wrote %d starts and %d ends, as job %d", j.id, serial, t.starts, t.ends, t.id)
		}
	}
}

// checkBooks wants one record of each job that covers the run it wrote of, and usage that is their sum to the millisecond.
func (f findings) checkBooks(jobs []job, heard []testimony, b books) {
	records := map[uint64][]record{}
	for _, r := range b.history {
		records[r.id] = append(records[r.id], r)
	}
	var steps, cpuMS int64
	for serial, t := range heard {
		if t.ends == 0 {
			continue
		}
		steps++
		found, ranMS := records[t.id], int64((t.to-t.from)*1000)
		if len(found) != 1 || found[0].outcome != pb.Outcome_OUTCOME_COMPLETED || found[0].node != t.node || found[0].heldMS < ranMS-2*uptimeStepMS {
			f.add(misrecorded, "job %d ran %d ms on %s, and history has %+v", t.id, ranMS, t.node, found)
			continue
		}
		cpuMS += found[0].heldMS * int64(jobs[serial].cpus)
	}
	if b.steps != steps || b.cpuMS != cpuMS {
		f.add(mischarged, "%d jobs ran and held %d CPU ms, and usage has %d jobs and %d CPU ms", steps, cpuMS, b.steps, b.cpuMS)
	}
}

func readBooks(ctx context.Context, s *site) (b books, err error) {
	ctx, cancel := context.WithTimeout(ctx, *patience)
	defer cancel()
	for step, err := range s.gateway.History(ctx, &pb.HistoryRequest{}) {
		if err != nil {
			return b, err
		}
		r := record{id: step.Job.GetId(), outcome: step.GetResult().GetOutcome(), heldMS: step.GetEndedMs() - step.GetStartedMs()}
		for _, share := range step.GetShares() {
			r.node += share.GetNode()
		}
		b.history = append(b.history, r)
	}
	usage, err := s.gateway.Usage(ctx, &pb.UsageRequest{})
	for _, row := range usage.GetRows() {
		b.steps, b.cpuMS = b.steps+row.GetSteps(), b.cpuMS+row.GetCpuMs()
	}
	return b, err
}

// audit prints the verdict. It judges what the jobs wrote even if the cluster no longer answers.
func audit(ctx context.Context, s *site, load *workload) error {
	witness, err := os.ReadFile(load.witness)
	if err != nil {
		return err
	}
	found := findings{}
	heard, peak, err := found.hear(string(witness), load.jobs, *cpus)
	if err != nil {
		return err
	}
	found.checkRuns(load.jobs, heard)
	checked := []promise{lost, sharedID, twiceAtOnce, runAgain, oversubscribed}
	b, err := readBooks(ctx, s)
	if err == nil {
		found.checkBooks(load.jobs, heard, b)
		checked = append(checked, misrecorded, mischarged)
	} else {
		err = fmt.Errorf("history and charges were not checked: %w", err)
	}
	fmt.Printf("%d acknowledged, %d ended, %d charged; the fullest node ran %d of %d CPUs\n", load.acknowledged.Load(), load.ended(), b.steps, peak, *cpus)
	for _, broken := range checked {
		fmt.Printf("%6d %s\n", len(found[broken]), broken)
		for _, example := range found[broken][:min(3, len(found[broken]))] {
			fmt.Println("        ", example)
		}
	}
	if len(found) > 0 {
		err = errors.Join(err, errors.New("a promise was broken"))
	}
	return err
}
