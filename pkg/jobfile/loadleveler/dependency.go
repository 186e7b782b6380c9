package loadleveler

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// The completion codes of a step that has no exit code.
const (
	CodeRemoved = 1001
	CodeNotRun  = 1002
)

// Longer operators come first, so that <= is not read as <.
var comparisons = []struct {
	operator   string
	comparison pb.Comparison
}{
	{"==", pb.Comparison_COMPARISON_EQUAL},
	{"!=", pb.Comparison_COMPARISON_NOT_EQUAL},
	{"<=", pb.Comparison_COMPARISON_LESS_OR_EQUAL},
	{">=", pb.Comparison_COMPARISON_GREATER_OR_EQUAL},
	{"<", pb.Comparison_COMPARISON_LESS},
	{">", pb.Comparison_COMPARISON_GREATER},
}

func (p *parser) dependency(step *pb.StepSpec) {
	if step.DependencyText = p.text("dependency"); step.DependencyText == "" {
		return
	}
	reader := &dependencyReader{rest: step.DependencyText, names: p.stepNames, step: p.step}
	condition, err := reader.anyOf(0)
	if err == nil && trim(reader.rest) != "" {
		err = reader.expected("&& or ||")
	}
	p.check("dependency", err)
	step.Dependency = condition
}

// dependencyReader reads comparisons joined by && and, more loosely, by ||.
type dependencyReader struct {
	rest  string
	names map[string]uint32 // of the earlier steps
	step  uint32
}

func (r *dependencyReader) take(token string) (found bool) {
	r.rest, found = strings.CutPrefix(strings.TrimLeft(r.rest, blanks), token)
	return found
}

func (r *dependencyReader) word() string {
	r.rest = strings.TrimLeft(r.rest, blanks)
	word := r.rest[:nameLength(r.rest, ".-+")]
	r.rest = r.rest[len(word):]
	return word
}

func (r *dependencyReader) expected(what string) error {
	place := "the end"
	if rest := trim(r.rest); rest != "" {
		place = jobfile.Quote(rest)
	}
	return fmt.Errorf("expected %s at %s; a dependency reads like (build == 0) && (fetch != CC_NOTRUN)", what, place)
}

func (r *dependencyReader) list(separator string, item func(depth int) (*pb.Condition, error), depth int) ([]*pb.Condition, error) {
	var list []*pb.Condition
	for more := true; more; more = r.take(separator) {
		condition, err := item(depth)
		if err != nil {
			return nil, err
		}
		list = append(list, condition)
	}
	return list, nil
}

func (r *dependencyReader) anyOf(depth int) (*pb.Condition, error) {
	list, err := r.list("||", r.allOf, depth)
	if len(list) == 1 {
		return list[0], nil
	}
	return &pb.Condition{Test: &pb.Condition_Any{Any: &pb.Conditions{Of: list}}}, err
}

func (r *dependencyReader) allOf(depth int) (*pb.Condition, error) {
	list, err := r.list("&&", r.term, depth)
	if len(list) == 1 {
		return list[0], nil
	}
	return &pb.Condition{Test: &pb.Condition_All{All: &pb.Conditions{Of: list}}}, err
}

func (r *dependencyReader) term(depth int) (*pb.Condition, error) {
	if !r.take("(") {
		return r.comparison()
	}
	if depth == MaxNesting {
		return nil, fmt.Errorf("brackets may nest at most %d deep", MaxNesting)
	}
	condition, err := r.anyOf(depth + 1)
	if err == nil && !r.take(")") {
		err = r.expected("a closing bracket")
	}
	return condition, err
}

func (r *dependencyReader) comparison() (*pb.Condition, error) {
	test := &pb.StepCode{}
	var err error
	if test.Step, err = r.earlierStep(); err != nil {
		return nil, err
	}
	for _, c := range comparisons {
		if r.take(c.operator) {
			test.Comparison = c.comparison
			test.Value, err = r.code()
			return &pb.Condition{Test: &pb.Condition_StepCode{StepCode: test}}, err
		}
	}
	return nil, r.expected("one of == != < <= > >=")
}

func (r *dependencyReader) earlierStep() (uint32, error) {
	name := r.word()
	if name == "" {
		return 0, r.expected("the name of a step")
	}
	if step, known := r.names[name]; known {
		return step, nil
	}
	if step, err := jobfile.Count(name, 0); err == nil && step < r.step {
		return step, nil
	}
	return 0, errors.New(name + " is not an earlier step: a step can depend only on those queued above it" +
		jobfile.DidYouMean(name, slices.Sorted(maps.Keys(r.names))))
}

func (r *dependencyReader) code() (int32, error) {
	word := r.word()
	switch strings.ToUpper(word) {
	case "CC_REMOVED":
		return CodeRemoved, nil
	case "CC_NOTRUN":
		return CodeNotRun, nil
	}
	code, err := strconv.ParseInt(word, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is not an exit code, CC_REMOVED or CC_NOTRUN%s", jobfile.Quote(word), jobfile.DidYouMean(word, []string{"CC_REMOVED", "CC_NOTRUN"}))
	}
	return int32(code), nil
}
