package admission

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func parse(t *testing.T, text string) *pb.JobSpec {
	t.Helper()
	job := &pb.JobSpec{}
	if err := prototext.Unmarshal([]byte(text), job); err != nil {
		t.Fatal(err)
	}
	job.Script = "true"
	if job.GetSubmitDir() == "" {
		job.SubmitDir = "/"
	}
	return job
}

func TestLayoutsTakeTheirNormalForm(t *testing.T) {
	for asked, want := range map[string]string{
		"":                                 "min_nodes:1 max_nodes:1 tasks_per_node:1",
		"total_tasks:1":                    "min_nodes:1 max_nodes:1 tasks_per_node:1",
		"max_nodes:4 tasks_per_node:3":     "min_nodes:1 max_nodes:4 tasks_per_node:3",
		"min_nodes:3 total_tasks:14":       "min_nodes:3 max_nodes:3 total_tasks:14",
		"min_nodes:2 total_tasks:8":        "min_nodes:2 max_nodes:2 tasks_per_node:4",
		"total_tasks:7 tasks_per_node:4":   "min_nodes:2 max_nodes:2 total_tasks:7",
		"total_tasks:7 blocking:2":         "total_tasks:7 blocking:2",
		"node_tasks:[2,1] cpus_per_task:1": "node_tasks:[2,1]",
	} {
		job, wanted := parse(t, "steps{request{"+asked+"}}"), parse(t, "steps{request{cpus_per_task:1 "+want+"} launch{}}")
		if err := Check(job); err != nil || !proto.Equal(job, wanted) {
			t.Errorf("%s gives %v, %v", asked, job, err)
		}
	}
}

func TestMalformedJobsAreRefusedWithTheCause(t *testing.T) {
	for job, want := range map[string]string{
		``:                                          "no steps",
		`steps{count:2000001}`:                      "2000000 is the most",
		`steps{} submit_dir:"here"`:                 "not an absolute path",
		`steps{} name:"a\nBcc: x"`:                  "control character",
		`steps{} environment:"A=\x00"`:              "NUL",
		`steps{user_priority:101}`:                  "from 0 to 100",
		`steps{request{blocking:2}}`:                "blocking needs",
		`steps{request{wall_limit_s:-5}}`:           "out of range",
		`steps{request{min_nodes:3 max_nodes:2}}`:   "above the greatest",
		`steps{request{min_nodes:3 total_tasks:2}}`: "cannot use 3 nodes",
		`steps{request{min_nodes:2 total_tasks:9 tasks_per_node:4}}`:            "do not fit",
		`steps{request{min_nodes:4000000000 tasks_per_node:4000000000}}`:        "tasks at most",
		`steps{} array{ranges{first:1 last:5} ranges{first:5 last:6}}`:          "out of order",
		`steps{count:2} steps{dependency{step_code{step:2 comparison:1}}}`:      "does not come before",
		`steps{dependency{all{of{any{of{after_job{job:1 after:AFTER_END}}}}}}}`: "not by both",
	} {
		if err := Check(parse(t, job)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error that says %q, got %v", job, want, err)
		}
	}
}

func TestWhatTheClusterSetsCannotBeSetByAUser(t *testing.T) {
	job := parse(t, `steps{launch{environment_hash:"abc"} dependency{after_job{job:1 after:AFTER_SUCCESS settled:true}}}`)
	if err := Check(job); err != nil || job.Steps[0].Launch.EnvironmentHash != nil || job.Steps[0].Dependency.GetAfterJob().Settled != nil {
		t.Errorf("got %v, %v", job, err)
	}
}

// Whatever is admitted must be something that every replica can apply.
func FuzzAdmittedJobsApply(f *testing.F) {
	for _, seed := range []*pb.JobSpec{
		{SubmitDir: "/", Script: "x", Steps: []*pb.StepSpec{{Count: 2, Request: &pb.Request{MinNodes: 2, TotalTasks: 3, Requirements: `Memory > 5`}}}},
		{SubmitDir: "/", Script: "x", Steps: []*pb.StepSpec{{}}, Array: &pb.Array{Ranges: []*pb.IndexRange{{First: 1, Last: 9, Stride: 2}}}},
	} {
		data, _ := proto.Marshal(seed)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		job, s := &pb.JobSpec{}, state.New(state.Options{})
		if proto.Unmarshal(data, job) != nil || Check(job) != nil || job.StepCount() > 1000 {
			return
		}
		if _, err := Admit(s, Owner{Name: "ann"}, job); err != nil {
			return
		}
		record := &pb.JobRecord{Id: 1, User: "ann", Spec: job}
		if err := s.Apply(&pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: record}}}); err != nil || s.LiveSteps == 0 {
			t.Errorf("%v: %v", job, err)
		}
	})
}
