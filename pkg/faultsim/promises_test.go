package faultsim

import (
	"fmt"

	"github.com/ballast-sched/ballast/pkg/state"
)

// checkNodes looks at what really runs, after every step.
func (w *world) checkNodes() {
	running := make([]attempt, 0, 16)
	for _, a := range w.agents {
		busy := 0
		for id, p := range a.journal {
			if p.result != nil {
				continue
			}
			for _, other := range running {
				if other.step == id.step && other.number != id.number {
					w.fail("step %v runs twice at once", id.step)
				}
			}
			running, busy = append(running, id), busy+1
		}
		if busy > nodeCPUs {
			w.fail("%s runs %d steps on %d CPUs", a.name, busy, nodeCPUs)
		}
	}
}

// checkLog finds that each acknowledged job is there, and that each of its steps ended once.
func (w *world) checkLog() {
	keys, ends, last := map[uint64]string{}, map[state.StepID]int{}, int64(0)
	for _, batch := range w.log {
		for _, event := range batch {
			if event.GetTimeMs() < last {
				w.fail("time goes back in the log")
			}
			last = event.GetTimeMs()
			job := event.GetJobSubmitted().GetJob()
			keys[job.GetId()] = job.GetIdempotencyKey()
			ends[state.StepIDOf(event.GetStepEnded())]++
			if event.GetStepRequeued() != nil {
				w.reached["requeued"]++
			} else if event.GetNodeLost() != nil {
				w.reached["node lost"]++
			}
		}
	}
	for key, job := range w.acknowledged {
		for step := range uint32(stepsPerJob) {
			if id := (state.StepID{Job: state.JobID(job), Step: step}); keys[job] != key || ends[id] != 1 {
				w.fail("step %v, acknowledged for key %s, has key %q and ended %d times", id, key, keys[job], ends[id])
			}
		}
	}
	for _, node := range w.load().Nodes {
		if node.Used.CPUs != 0 || node.Used.MemoryMB != 0 || len(node.Parts) != 0 {
			w.fail("%s still holds %+v", node.Name, node.Used)
		}
	}
}

func (w *world) describeLive() (text string) {
	for step := range w.load().Live() {
		text += fmt.Sprintf("\n%v is %v, with %v and %+v", step.ID(), step.State(), step.Shape.Request, step.Run)
	}
	return text
}
