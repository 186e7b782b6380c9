package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// JobRef reads a job's id as any family writes it: 41, 41.0 (a step), 41_7 or 41[7] (a task of
// an array), each with or without a host and a dot before it. The host may hold dots, and is ignored.
func JobRef(id string) (*pb.JobRef, error) {
	parts := strings.Split(id, ".")
	last := parts[len(parts)-1]
	ref := &pb.JobRef{}
	number, index, isTask := strings.Cut(last, "_")
	if inner, closed := strings.CutSuffix(last, "]"); closed && strings.Contains(inner, "[") {
		number, index, isTask = strings.Cut(inner, "[")
	}
	ok := true
	if isTask {
		ref.ArrayIndex, ok = part(index)
	} else if len(parts) > 1 && isNumber(parts[len(parts)-2]) {
		number = parts[len(parts)-2]
		ref.Step, ok = part(last)
	}
	job, err := strconv.ParseUint(number, 10, 64)
	if err != nil || !ok {
		return nil, fmt.Errorf("%s is not a job id: write a job's number such as 41, a step such as 41.0, or a task such as 41_7", jobfile.Quote(id))
	}
	ref.Job = job
	return ref, nil
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func part(digits string) (*uint32, bool) {
	n, err := strconv.ParseUint(digits, 10, 32)
	return new(uint32(n)), err == nil
}

// JobRefs reads ids, each of which may be a list with commas.
func JobRefs(ids []string) ([]*pb.JobRef, error) {
	var refs []*pb.JobRef
	for _, list := range ids {
		for id := range strings.SplitSeq(list, ",") {
			ref, err := JobRef(id)
			if err != nil {
				return nil, err
			}
			refs = append(refs, ref)
		}
	}
	return refs, nil
}
