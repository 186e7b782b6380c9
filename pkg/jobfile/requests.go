package jobfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// maxListedIndexes bounds the work of sorting out array ranges that overlap.
const maxListedIndexes = 1 << 21

// Array reads indexes such as 0-9, 1,3,5 or 0-99:5%4, where :5 is a stride and %4 the most that run at once.
func Array(text string) (*pb.Array, error) {
	list, throttle, throttled := strings.Cut(text, "%")
	array := &pb.Array{}
	var err error
	if throttled {
		array.MaxRunning, err = Count(throttle, 0)
	}
	for item := range strings.SplitSeq(strings.TrimSuffix(strings.Trim(list, "[] "), ","), ",") {
		span, stride, strided := strings.Cut(item, ":")
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		if !strided {
			stride = "1"
		}
		first, err1 := Count(from, 0)
		last, err2 := Count(to, first)
		step, err3 := Count(stride, 1)
		if cmp.Or(err, err1, err2, err3) != nil {
			return nil, fmt.Errorf("%s is not a list of array indexes: write it like 0-9, 1,3,5 or 0-99:5%%4", Quote(text))
		}
		array.Ranges = append(array.Ranges, &pb.IndexRange{First: first, Last: last - (last-first)%step, Stride: step})
	}
	slices.SortFunc(array.Ranges, func(a, b *pb.IndexRange) int { return cmp.Compare(a.GetFirst(), b.GetFirst()) })
	for i, r := range array.GetRanges()[1:] {
		if r.GetFirst() <= array.GetRanges()[i].GetLast() {
			return array, separate(array)
		}
	}
	return array, nil
}

// separate rewrites ranges that overlap or interleave as disjoint ones.
func separate(array *pb.Array) error {
	if array.Size() > maxListedIndexes {
		return fmt.Errorf("array ranges that overlap may list at most %d indexes: write ranges that do not", maxListedIndexes)
	}
	var indexes []uint32
	for _, r := range array.GetRanges() {
		for i := r.GetFirst(); i <= r.GetLast(); i += r.GetStride() {
			indexes = append(indexes, i)
		}
	}
	slices.Sort(indexes)
	array.Ranges = nil
	var last *pb.IndexRange
	for _, i := range slices.Compact(indexes) {
		if last != nil && last.GetLast()+1 == i {
			last.Last = i
			continue
		}
		last = &pb.IndexRange{First: i, Last: i, Stride: 1}
		array.Ranges = append(array.Ranges, last)
	}
	return nil
}

// Signal reads a signal's number or name, with or without SIG, in any case.
func Signal(text string) (uint32, error) {
	const highest = 64
	if n, err := strconv.ParseUint(text, 10, 32); err == nil && n >= 1 && n <= highest {
		return uint32(n), nil
	}
	if n := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG")); n != 0 {
		return uint32(n), nil
	}
	return 0, fmt.Errorf("%s is not a signal: write a name such as USR1, or a number from 1 to %d", Quote(text), highest)
}

// Among is the requirement that a node's Machine or Feature is one of the names or, with != for ==, none of them.
func Among(attribute, comparison string, names ...string) (string, error) {
	for _, name := range names {
		if name == "" || strings.ContainsAny(name, "\"\\ \t\n") {
			return "", fmt.Errorf("%s cannot be the name of a node or a feature", Quote(name))
		}
	}
	list := `"` + strings.Join(names, `" "`) + `"`
	if len(names) > 1 {
		list = "{ " + list + " }"
	}
	return attribute + " " + comparison + " " + list, nil
}

// AllOf joins requirements, leaving out empty ones.
func AllOf(requirements ...string) string {
	requirements = slices.DeleteFunc(slices.Clone(requirements), func(r string) bool { return r == "" })
	if len(requirements) < 2 {
		return strings.Join(requirements, "")
	}
	return "(" + strings.Join(requirements, ") && (") + ")"
}

// AfterJobs returns a condition for each id, which is a job's number or a task such as 41_7 or 41[7].
func AfterJobs(after pb.After, ids []string) (conditions []*pb.Condition, err error) {
	for _, id := range ids {
		number, index, isTask := strings.Cut(strings.NewReplacer("[", "_", "]", "").Replace(id), "_")
		test := &pb.AfterJob{After: after}
		if test.Job, err = strconv.ParseUint(number, 10, 64); err == nil && isTask && index != "*" && index != "" {
			test.ArrayIndex = new(uint32)
			*test.ArrayIndex, err = Count(index, 0)
		}
		if err != nil {
			return nil, fmt.Errorf("%s is not a job id: write a job's number such as 41, or a task such as 41_7", Quote(id))
		}
		conditions = append(conditions, &pb.Condition{Test: &pb.Condition_AfterJob{AfterJob: test}})
	}
	return conditions, nil
}

// All is the condition that each of the given ones holds.
func All(conditions []*pb.Condition) *pb.Condition {
	if len(conditions) == 1 {
		return conditions[0]
	}
	return &pb.Condition{Test: &pb.Condition_All{All: &pb.Conditions{Of: conditions}}}
}

// SetHint records a hint, in place of any earlier one of its name.
func SetHint(step *pb.StepSpec, name, value string) {
	others := slices.DeleteFunc(step.GetHints(), func(hint *pb.Hint) bool { return hint.GetName() == name })
	step.Hints = append(others, &pb.Hint{Name: name, Value: value})
}
