package cli

import (
	"iter"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestJobRef(t *testing.T) {
	job, step, task := &pb.JobRef{Job: 41}, &pb.JobRef{Job: 41, Step: new(uint32(0))}, &pb.JobRef{Job: 41, ArrayIndex: new(uint32(7))}
	for id, want := range map[string]*pb.JobRef{
		"41": job, "head.41": job, "my_head.example.org.41": job, "41.0": step, "fr2n02.41.0": step, "a.b.41.0": step,
		"41_7": task, "41[7]": task, "head.41_7": task,
	} {
		if got, err := JobRef(id); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s is %v, %v", id, got, err)
		}
	}
	for _, id := range []string{"", "head", "41.", "41.x", "-1", "41_", "41]", "41[]", "41.99999999999", "99999999999999999999"} {
		if got, err := JobRef(id); err == nil {
			t.Errorf("%q was read as %v", id, got)
		}
	}
}

func TestCellsAreSafeAndNeverCut(t *testing.T) {
	if got := string(AppendCell(AppendCell(AppendCell(nil, "é\x1b\u202e", 4), "toolong", 2), "r", -3)); got != "é?? toolong  r" {
		t.Errorf("got %q", got)
	}
}

func TestHistoryFillsInExactlyTheForgottenJobs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		subset := func(label string) []uint64 {
			return slices.Sorted(slices.Values(rapid.SliceOfDistinct(rapid.Uint64Range(1, 8), rapid.ID).Draw(t, label)))
		}
		named, inState := subset("named"), subset("in the state")
		want := named
		if len(named) == 0 {
			want = []uint64{1, 2, 3, 4, 5, 6, 7, 8}
		}
		var got []uint64
		fromHistory := 0
		past := &pastSteps{named: named, historyFrom: func(first uint64) iter.Seq2[client.Step, error] {
			fromHistory++
			return func(yield func(client.Step, error) bool) {
				for _, job := range want {
					if job >= first && !yield(client.Step{Job: &pb.JobInfo{Id: job}}, nil) {
						return
					}
				}
			}
		}}
		defer past.close()
		collect := func(step client.Step, _ error) bool { got = append(got, step.Job.GetId()); return true }
		live := slices.DeleteFunc(inState, func(job uint64) bool { return !slices.Contains(want, job) })
		for _, job := range live {
			past.yieldBefore(job, collect)
			got = append(got, job)
		}
		past.yieldBefore(^uint64(0), collect)
		if !slices.Equal(got, want) || len(named) > 0 && len(live) == len(named) && fromHistory > 0 {
			t.Fatalf("got %v, want %v; history was asked %d times", got, want, fromHistory)
		}
	})
}
