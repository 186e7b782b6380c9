package pb

import "iter"

// The completion codes of steps that have no exit code of their own.
const (
	CodeRemoved = 1001
	CodeNotRun  = 1002
)

// CompletionCode is what a StepCode compares. It is zero only for a step that completed:
// one that caught its time limit's signal and exited 0 has not succeeded.
func (r *Result) CompletionCode() int32 {
	const killed = 128 + 9
	switch {
	case r.GetOutcome() == Outcome_OUTCOME_COMPLETED:
		return 0
	case r.GetOutcome() == Outcome_OUTCOME_CANCELLED:
		return CodeRemoved
	case r.GetOutcome() == Outcome_OUTCOME_NOT_RUN:
		return CodeNotRun
	case r.GetExitCode() != 0:
		return r.GetExitCode()
	case r.GetOutcome() == Outcome_OUTCOME_FAILED:
		return 1
	}
	return killed
}

// Parts are the conditions that this one joins, if any.
func (c *Condition) Parts() []*Condition {
	if all := c.GetAll(); all != nil {
		return all.GetOf()
	}
	return c.GetAny().GetOf()
}

// Parents yields each test of another job.
func (c *Condition) Parents() iter.Seq[*AfterJob] {
	return func(yield func(*AfterJob) bool) { c.eachParent(yield) }
}

func (c *Condition) eachParent(yield func(*AfterJob) bool) bool {
	for _, part := range c.Parts() {
		if !part.eachParent(yield) {
			return false
		}
	}
	return c.GetAfterJob() == nil || yield(c.GetAfterJob())
}

// Ref names the job or task waited for.
func (a *AfterJob) Ref() *JobRef { return &JobRef{Job: a.GetJob(), ArrayIndex: a.ArrayIndex} }

// HoldsFor says whether the test holds of steps that have all ended.
func (a *AfterJob) HoldsFor(allSucceeded bool) bool {
	switch a.GetAfter() {
	case After_AFTER_SUCCESS, After_AFTER_CORRESPONDING:
		return allSucceeded
	case After_AFTER_FAILURE:
		return !allSucceeded
	}
	return true
}
