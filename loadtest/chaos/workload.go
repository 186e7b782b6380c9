package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	submitters = 64
	widestJob  = 4
)

// jobScript takes the witness file, the job's serial number, its CPUs and how long to sleep.
// Appends to one file have one order, so the checker needs no clock to see what ran at once.
const jobScript = `say() { read now _ </proc/uptime; echo "$1 $serial $BALLAST_JOB_ID $BALLAST_NODE $cpus $now" >>"$witness"; }
witness=$1 serial=$2 cpus=$3
say start
[ "$4" = 0 ] || sleep "$4"
say end`

type job struct {
	cpus   uint32
	length time.Duration
	// id is the one that its submit returned.
	id uint64
}

// workload is separately submitted jobs, known by their serial numbers.
type workload struct {
	jobs    []job
	witness string
	due     chan int
	// released counts the jobs that are due, or soon will be.
	released, acknowledged atomic.Int64
}

func newWorkload(random *rand.Rand, count int, witness string) *workload {
	w := &workload{jobs: make([]job, count), witness: witness, due: make(chan int, count)}
	for i := range w.jobs {
		w.jobs[i].cpus = 1 + random.Uint32N(widestJob)
		switch kind := random.IntN(1000); {
		case kind < 3: // long enough to outlive a fault
			w.jobs[i].length = time.Duration(5+random.IntN(15)) * time.Second
		case kind < 400:
			w.jobs[i].length = time.Duration(1+random.IntN(300)) * time.Millisecond
		}
	}
	return w
}

// release makes the jobs before a serial number due, evenly over a time.
func (w *workload) release(ctx context.Context, upTo int, over time.Duration) {
	from, began := int(w.released.Swap(int64(upTo))), time.Now()
	go func() {
		for serial := from; serial < upTo; serial++ {
			sleep(ctx, time.Until(began.Add(over*time.Duration(serial-from)/time.Duration(upTo-from))))
			w.due <- serial
		}
	}()
}

// submit sends jobs as they fall due, until ctx ends.
func (w *workload) submit(ctx context.Context, gateway *client.Client, fail func(error)) *sync.WaitGroup {
	var all sync.WaitGroup
	for range submitters {
		all.Go(func() {
			for {
				select {
				case serial := <-w.due:
					if err := w.submitOne(ctx, gateway, serial); err != nil {
						fail(fmt.Errorf("submitting serial %d: %w", serial, err))
					}
				case <-ctx.Done():
					return
				}
			}
		})
	}
	return &all
}

// submitOne repeats one request, with one key, through outages longer than a command would wait out.
func (w *workload) submitOne(ctx context.Context, gateway *client.Client, serial int) error {
	j := &w.jobs[serial]
	request := &pb.SubmitRequest{IdempotencyKey: fmt.Sprint("chaos-", serial), Job: &pb.JobSpec{SubmitDir: "/", Steps: []*pb.StepSpec{{
		Request: &pb.Request{CpusPerTask: j.cpus, MemoryPerTaskMb: 64, WallLimitS: 3600},
		Launch: &pb.Launch{Executable: "/bin/sh", Output: os.DevNull, Arguments: []string{
			"-c", jobScript, "job", w.witness, fmt.Sprint(serial), fmt.Sprint(j.cpus), fmt.Sprint(j.length.Seconds()),
		}},
	}}}}
	for ; ; sleep(ctx, 250*time.Millisecond) {
		queued, err := client.Call(ctx, gateway, api.Submit, request)
		if err == nil {
			j.id = queued.GetJob()
			w.acknowledged.Add(1)
			return nil
		}
		if code := pb.AsError(err).GetCode(); ctx.Err() != nil || code != pb.Unavailable && code != pb.OverLimit {
			return err
		}
	}
}

// ended counts the jobs that have written their last line.
func (w *workload) ended() int {
	text, _ := os.ReadFile(w.witness) // the first job makes it
	return bytes.Count(text, []byte("end "))
}

// drain waits for every job, for as long as some keep ending.
func (w *workload) drain(ctx context.Context, gateway *client.Client) error {
	for ended, moved := 0, time.Now(); ctx.Err() == nil; sleep(ctx, time.Second) {
		if int(w.acknowledged.Load()) == len(w.jobs) {
			asking, cancel := context.WithTimeout(ctx, 5*time.Second)
			_, err := gateway.Wait(asking, &pb.WaitRequest{})
			if cancel(); err == nil {
				return nil
			}
		}
		if now := w.ended(); now > ended {
			ended, moved = now, time.Now()
		} else if time.Since(moved) > *patience {
			return errors.New("jobs have stopped ending")
		}
	}
	return context.Cause(ctx)
}
