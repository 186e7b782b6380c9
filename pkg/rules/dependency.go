package rules

import (
	"fmt"
	"strings"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

type truth uint8

const (
	unknown truth = iota
	holds
	fails
)

func truthOf(value bool) truth {
	if value {
		return holds
	}
	return fails
}

// checkParents refuses a dependency on a job that is neither in the state nor settled from history.
func (r *Rules) checkParents(condition *pb.Condition) error {
	for parent := range condition.Parents() {
		id := state.JobID(parent.GetJob())
		switch {
		case parent.Settled != nil || r.state.Resolve(parent.Ref()) != nil:
		case r.state.Job(id) == nil && id <= r.state.LastJob:
			return pb.Unavailable.Errorf("job %d has just moved to history: try again", id)
		default:
			return pb.NotFound.Errorf("the dependency names job %s, which does not exist", state.RefText(parent.Ref()))
		}
	}
	return nil
}

// checkDependency releases a step, ends it or leaves it watching; then so for all that follow from it.
func (r *Rules) checkDependency(step *state.Step) { r.checkDependencies([]*state.Step{step}) }

// wakeWatchers checks the steps that waited for one that has just started or ended.
func (r *Rules) wakeWatchers(step *state.Step) {
	if len(r.watchers) > 0 {
		r.checkDependencies(r.watchers.take(step, nil))
	}
}

// checkDependencies works through a queue, since a chain of steps can be too long for recursion.
func (r *Rules) checkDependencies(queue []*state.Step) {
	for ; len(queue) > 0; queue = queue[1:] {
		step := queue[0]
		if step.Phase != state.Waiting || !step.AwaitsDependency {
			continue
		}
		check := dependencyCheck{state: r.state, step: step}
		switch check.condition(step.Spec.GetDependency(), holds) {
		case unknown:
			r.watchers.add(step, check.awaited)
		case holds:
			r.record(&pb.Event{Fact: &pb.Event_DependencyMet{DependencyMet: &pb.DependencyMet{Job: uint64(step.Job.ID), Step: step.Index}}})
		case fails:
			r.recordEnd(step, &pb.Result{Outcome: pb.Outcome_OUTCOME_NOT_RUN, Message: "its dependency cannot hold: " + strings.Join(check.causes, "; ")})
			queue = r.watchers.take(step, queue)
		}
	}
}

// dependencyCheck evaluates one step's condition in three-valued logic.
type dependencyCheck struct {
	state   *state.State
	step    *state.Step
	awaited []state.StepID
	causes  []string
}

// condition takes the value that changes nothing in the enclosing `all` or `any`. A parent that has
// left the state has that value: with the other, the step would have been settled when the parent ended.
func (c *dependencyCheck) condition(condition *pb.Condition, neutral truth) truth {
	switch test := condition.GetTest().(type) {
	case *pb.Condition_All:
		return c.join(test.All.GetOf(), holds)
	case *pb.Condition_Any:
		return c.join(test.Any.GetOf(), fails)
	case *pb.Condition_StepCode:
		return c.stepCode(test.StepCode)
	case *pb.Condition_AfterJob:
		return c.afterJob(test.AfterJob, neutral)
	case *pb.Condition_Singleton:
		return c.singleton()
	}
	return holds
}

func (c *dependencyCheck) join(parts []*pb.Condition, neutral truth) truth {
	joined := neutral
	for _, part := range parts {
		if value := c.condition(part, neutral); value == unknown {
			joined = unknown
		} else if value != neutral {
			return value
		}
	}
	return joined
}

func (c *dependencyCheck) await(id state.StepID) truth {
	c.awaited = append(c.awaited, id)
	return unknown
}

// because notes the cause of a test that failed.
func (c *dependencyCheck) because(held bool, format string, args ...any) truth {
	const maxCauses = 3
	if !held && len(c.causes) < maxCauses {
		c.causes = append(c.causes, fmt.Sprintf(format, args...))
	}
	return truthOf(held)
}

func (c *dependencyCheck) stepCode(test *pb.StepCode) truth {
	earlier := &c.step.Job.Steps[test.GetStep()]
	if earlier.Phase != state.Ended {
		return c.await(earlier.ID())
	}
	code, want := earlier.Result.CompletionCode(), test.GetValue()
	held := [...]bool{
		pb.Comparison_COMPARISON_EQUAL: code == want, pb.Comparison_COMPARISON_NOT_EQUAL: code != want,
		pb.Comparison_COMPARISON_LESS: code < want, pb.Comparison_COMPARISON_LESS_OR_EQUAL: code <= want,
		pb.Comparison_COMPARISON_GREATER: code > want, pb.Comparison_COMPARISON_GREATER_OR_EQUAL: code >= want,
	}[test.GetComparison()]
	return c.because(held, "step %s ended with code %d", earlier.Values().Expand("%n"), code)
}

func (c *dependencyCheck) afterJob(test *pb.AfterJob, neutral truth) truth {
	ref := test.Ref()
	if test.Settled != nil {
		return c.verdict(test, ref, test.GetSettled())
	}
	parent := c.state.Job(state.JobID(test.GetJob()))
	if parent == nil {
		return c.verdict(test, ref, neutral == holds)
	}
	if test.GetAfter() == pb.After_AFTER_CORRESPONDING && parent.Spec().GetArray() != nil && c.step.Job.Spec().GetArray() != nil {
		ref.ArrayIndex = new(c.step.ArrayIndex())
	}
	awaited := state.StepID{Job: parent.ID, Step: wholeJob}
	started, ended, succeeded := parent.Live == parent.Active, parent.Live == 0, parent.Unsuccessful == 0
	if ref.ArrayIndex != nil {
		tasks := c.state.Resolve(ref)
		if tasks == nil {
			return c.because(false, "there is no task %s", state.RefText(ref))
		}
		task := &tasks[0]
		awaited, started, ended, succeeded = task.ID(), task.Phase != state.Waiting, task.Phase == state.Ended, task.Succeeded()
	}
	if ended || started && test.GetAfter() == pb.After_AFTER_START {
		return c.verdict(test, ref, test.HoldsFor(succeeded))
	}
	return c.await(awaited)
}

func (c *dependencyCheck) verdict(test *pb.AfterJob, ref *pb.JobRef, held bool) truth {
	if held {
		return holds
	}
	if test.GetAfter() == pb.After_AFTER_FAILURE {
		return c.because(false, "job %s did not fail", state.RefText(ref))
	}
	return c.because(false, "job %s did not succeed", state.RefText(ref))
}

func (c *dependencyCheck) singleton() truth {
	own := c.step.Job
	name := own.Name()
	for job := range c.state.JobsBefore(own.ID) {
		if job.Live > 0 && job.User == own.User && job.Name() == name {
			return c.await(state.StepID{Job: job.ID, Step: wholeJob})
		}
	}
	return holds
}
