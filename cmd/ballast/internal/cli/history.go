package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// EveryStep lists steps in order, with those that have ended, however long ago.
func EveryStep(ctx context.Context, c *client.Client, request *pb.JobsRequest) iter.Seq2[client.Step, error] {
	request = proto.CloneOf(request)
	request.IncludeEnded = true
	return func(yield func(client.Step, error) bool) {
		past := &pastSteps{historyFrom: func(job uint64) iter.Seq2[client.Step, error] {
			return c.History(ctx, &pb.HistoryRequest{Selection: request.GetSelection(), Details: request.GetDetails(), From: &pb.StepRef{Job: job}})
		}}
		defer past.close()
		for _, ref := range request.GetSelection().GetJobs() {
			past.named = append(past.named, ref.GetJob())
		}
		slices.Sort(past.named)
		var job uint64
		for step, err := range c.Steps(ctx, request) {
			if err == nil && step.Job.GetId() != job {
				if job = step.Job.GetId(); !past.yieldBefore(job, yield) {
					return
				}
			}
			if !yield(step, err) || err != nil {
				return
			}
		}
		past.yieldBefore(^uint64(0), yield)
	}
}

// pastSteps fills in, from history, the jobs that have left the cluster's state.
// History is not asked until a job is found missing there, so a database that is down delays no lookup of a live job.
type pastSteps struct {
	historyFrom func(job uint64) iter.Seq2[client.Step, error]
	// named are the jobs asked for, in order; empty for all.
	named []uint64
	// listed is the last job that came from the state.
	listed uint64
	head   *client.Step
	next   func() (client.Step, error, bool)
	stop   func()
}

// yieldBefore yields the steps of the jobs between the last one listed and this one.
func (p *pastSteps) yieldBefore(job uint64, yield func(client.Step, error) bool) bool {
	after := p.listed
	p.listed = job
	if p.next == nil {
		if !p.wantsBetween(after, job) {
			return true
		}
		p.next, p.stop = iter.Pull2(p.historyFrom(after + 1))
	}
	for ; ; p.head = nil {
		if p.head == nil {
			step, err, more := p.next()
			if err != nil {
				yield(step, fmt.Errorf("history: %w", err))
			}
			if err != nil || !more {
				return err == nil
			}
			p.head = &step
		}
		if id := p.head.Job.GetId(); id >= job {
			return true
		} else if id > after && !yield(*p.head, nil) {
			return false
		}
	}
}

func (p *pastSteps) wantsBetween(after, before uint64) bool {
	if len(p.named) == 0 {
		return after+1 < before
	}
	i, _ := slices.BinarySearch(p.named, after+1)
	return i < len(p.named) && p.named[i] < before
}

func (p *pastSteps) close() {
	if p.stop != nil {
		p.stop()
	}
}

// Missing returns an error for the first of the jobs, steps or tasks named that is not among the steps, which are in order.
func Missing(named []*pb.JobRef, steps []client.Step) error {
	for _, ref := range named {
		first, _ := slices.BinarySearchFunc(steps, ref.GetJob(), func(step client.Step, job uint64) int { return cmp.Compare(step.Job.GetId(), job) })
		found := false
		for _, step := range steps[first:] {
			if found || step.Job.GetId() != ref.GetJob() {
				break
			}
			found = (ref.Step == nil || ref.GetStep() == step.GetStep()) && (ref.ArrayIndex == nil || ref.GetArrayIndex() == step.GetArrayIndex())
		}
		if !found {
			id := fmt.Sprint(ref.GetJob())
			if ref.Step != nil {
				id += fmt.Sprint(".", ref.GetStep())
			} else if ref.ArrayIndex != nil {
				id += fmt.Sprint("_", ref.GetArrayIndex())
			}
			return fmt.Errorf("there is no job %s: `ballast jobs --all` lists them", id)
		}
	}
	return nil
}
