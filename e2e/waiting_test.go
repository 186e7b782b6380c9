package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestTheAnswersAboutAWaitAreTrue(t *testing.T) {
	s := startSite(t, 2, 4, 1, "[scheduler]\norder = \"arrival\"\n")
	s.says("showbf", "8      2      INFINITY")
	started := time.UnixMilli(s.running(s.queue(sleepForLong, "request{total_tasks:5 wall_limit_s:20700}")).GetStartedMs())
	s.queue("true", "request{total_tasks:8 wall_limit_s:3600}")
	long := s.queue("true", "request{total_tasks:2 wall_limit_s:36000}")
	s.queue("true", "count:50 request{total_tasks:6 wall_limit_s:600}")
	s.waitsFor(long, pb.ReasonCode_REASON_CODE_PRIORITY)

	reserved := started.Add(20700 * time.Second)
	s.says("ballast why 1 2", "Job 1.0 is running", "needs 8 CPUs, and 3 are free", reserved.Format(time.DateTime), "with at most 3 tasks")
	s.says("ballast why 3", "it would delay job 2.0", "with a wall limit of 5:4", reserved.Add(time.Hour).Format(time.DateTime))
	s.says("ballast why 4", "with at most 3 tasks", "49 more steps, up to 4.49")
	s.says("llq -s 4.0", "Estimated start", "with at most 3 tasks")
	s.says("showstart 2", "requires 8 procs for 1:00:00", "Estimated Rsv based start in             5:4", reserved.Format("Mon Jan _2 15:04:05"))
	s.says("showbf", " 3      1       5:4")
	s.says("showbf -d 6:00:00 --json", "[]")
	s.Refused("no job 99", "ballast", "why", "99")

	trial := &pb.JobSpec{Script: "true", SubmitDir: s.Work, Steps: []*pb.StepSpec{{Request: &pb.Request{TotalTasks: 4, WallLimitS: 60}}}}
	estimates, err := s.Client.Estimates(t.Context(), &pb.EstimatesRequest{Trial: trial})
	if err != nil || len(estimates) != 1 || estimates[0].GetStartMs() < reserved.UnixMilli() || len(s.Steps(5)) != 0 {
		t.Errorf("a trial: %v, %v", estimates, err)
	}

	s.Run("ballast", "edit", fmt.Sprint(long), "--time", "5:40:00")
	s.completed(long)
}

func TestEstimatesComeInPages(t *testing.T) {
	const steps = 25_000
	s := startSite(t, 1, 1, 1, "")
	s.queue("true", "count:%d user_hold:true", steps)
	estimates, err := s.Client.Estimates(t.Context(), &pb.EstimatesRequest{})
	if err != nil || len(estimates) != steps || estimates[steps-1].GetStep() != steps-1 {
		t.Errorf("%d estimates: %v", len(estimates), err)
	}
}
