package admission

import "github.com/ballast-sched/ballast/pkg/pb"

const (
	maxConditionDepth = 64
	maxConditionTests = 20_000
)

// checkCondition checks the dependency of the step with the given number.
func checkCondition(condition *pb.Condition, step uint64) error {
	if condition == nil {
		return nil
	}
	return (&conditionCheck{step: step}).visit(condition, 0, false, false)
}

type conditionCheck struct {
	step  uint64
	tests int
}

func (c *conditionCheck) visit(condition *pb.Condition, depth int, underAll, underAny bool) error {
	if c.tests++; c.tests > maxConditionTests || depth > maxConditionDepth {
		return pb.OverLimit.Errorf("a dependency can have %d tests, nested %d deep, at most", maxConditionTests, maxConditionDepth)
	}
	switch test := condition.GetTest().(type) {
	case nil:
		return pb.Invalid.Errorf("a part of the dependency tests nothing")
	case *pb.Condition_StepCode:
		if uint64(test.StepCode.GetStep()) >= c.step {
			return pb.Invalid.Errorf("step %d depends on step %d, which does not come before it", c.step, test.StepCode.GetStep())
		}
		if comparison := test.StepCode.GetComparison(); comparison <= 0 || pb.Comparison_name[int32(comparison)] == "" {
			return pb.Invalid.Errorf("the test of step %d names no comparison", test.StepCode.GetStep())
		}
	case *pb.Condition_AfterJob:
		test.AfterJob.Settled = nil
		if after := test.AfterJob.GetAfter(); after <= 0 || pb.After_name[int32(after)] == "" {
			return pb.Invalid.Errorf("the dependency on job %d does not say what to wait for", test.AfterJob.GetJob())
		}
		if underAll && underAny {
			return pb.Invalid.Errorf("dependencies on other jobs can be joined by \"and\" or by \"or\", not by both")
		}
	}
	for _, part := range condition.Parts() {
		if err := c.visit(part, depth+1, underAll || condition.GetAll() != nil, underAny || condition.GetAny() != nil); err != nil {
			return err
		}
	}
	return nil
}
