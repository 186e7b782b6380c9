package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// site is a cluster whose policy and jobs a test writes in a line or two.
type site struct {
	*clustertest.Cluster
	t *testing.T
}

func startSite(t *testing.T, nodes, cpus, domains int, policy string) site {
	t.Parallel()
	s := site{clustertest.Start(t, "--nodes", fmt.Sprint(nodes), "--cpus", fmt.Sprint(cpus), "--domains", fmt.Sprint(domains), "--memory", "4000MB"), t}
	s.apply(policy)
	return s
}

func (s site) apply(policy string) {
	s.t.Helper()
	s.Run("ballast", "policy", "apply", s.Write("policy.toml", "allow_root = true\ntime_zone = \"UTC\"\n"+policy))
}

// queue submits a script with one StepSpec, given as text.
func (s site) queue(script, format string, args ...any) uint64 {
	s.t.Helper()
	step := &pb.StepSpec{}
	if err := prototext.Unmarshal(fmt.Appendf(nil, format, args...), step); err != nil {
		s.t.Fatal(err)
	}
	response, err := s.Client.Submit(s.t.Context(), &pb.JobSpec{Script: "#!/bin/sh\n" + script + "\n", SubmitDir: s.Work, Steps: []*pb.StepSpec{step}})
	if err != nil {
		s.t.Fatal(err)
	}
	return response.GetJob()
}

func (s site) running(job uint64) client.Step {
	s.t.Helper()
	return s.Await(job, pb.StepState_STEP_STATE_RUNNING)
}

func (s site) ended(job uint64, want pb.Outcome) client.Step {
	s.t.Helper()
	step := s.Await(job, pb.StepState_STEP_STATE_ENDED)
	if step.GetResult().GetOutcome() != want {
		s.t.Fatalf("job %d: %v, want %v", job, step.GetResult(), want)
	}
	return step
}

func (s site) completed(job uint64) client.Step {
	s.t.Helper()
	return s.ended(job, pb.Outcome_OUTCOME_COMPLETED)
}

func (s site) waitsFor(job uint64, code pb.ReasonCode) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("job %d waits with %v", job, code), func() bool { return s.Steps(job)[0].Reason.GetCode() == code })
}

// says runs a command whose output must hold each text.
func (s site) says(command string, texts ...string) {
	s.t.Helper()
	output := s.Run("sh", "-c", command)
	for _, text := range texts {
		if !strings.Contains(output, text) {
			s.t.Errorf("%s: want %q in:\n%s", command, text, output)
		}
	}
}

const sleepForLong = "exec sleep 600"

func tomlTime(from time.Time, offset time.Duration) string {
	return from.Add(offset).UTC().Format(`"2006-01-02 15:04:05"`)
}

func TestAPolicyIsAppliedWholeOrNotAtAll(t *testing.T) {
	s := startSite(t, 2, 1, 1, "[classes.only]\nnodes = \"node01\"\n")
	before := s.Run("ballast", "policy", "show")
	s.Write("bad.toml", "[classes.only]\nnodes = \"node00\"\n\n[scheduler]\nbackfill = \"WORSTFIT\"\n")
	s.Refused("bad.toml:5: scheduler.backfill", "ballast", "policy", "check", "bad.toml")
	s.Refused("bad.toml:5: scheduler.backfill", "ballast", "policy", "apply", "bad.toml")
	s.Refused("empty", "ballast", "policy", "apply", "-")
	if after := s.Run("ballast", "policy", "show"); after != before || after != s.Read("policy.toml") {
		t.Errorf("the policy is now:\n%s", after)
	}
	first, second := s.queue(sleepForLong, ""), s.queue("true", "")
	s.waitsFor(second, pb.ReasonCode_REASON_CODE_RESOURCES)
	s.apply("[classes.only]\n")
	if a, b := s.running(first).GetShares()[0].GetNode(), s.completed(second).GetShares()[0].GetNode(); a != "node01" || b != "node00" {
		t.Errorf("the jobs ran on %s and %s", a, b)
	}
	s.Run("ballast", "policy", "apply", "--default")
	s.says("ballast policy show --json", `"default": true`)
}

func TestOnlyAdminsChangeThePolicyNodesAndPauses(t *testing.T) {
	s := startSite(t, 1, 1, 1, "admins = [\"daemon\"]\n")
	for _, args := range [][]string{{"policy", "apply", "policy.toml"}, {"node", "drain", "node00"}, {"pause"}} {
		s.As("nobody").Refused("only an admin", "ballast", args...)
		s.As("daemon").Run("ballast", args...)
	}
}

func TestTheClockAloneStartsJobs(t *testing.T) {
	s := startSite(t, 4, 1, 1, "")
	opens := time.Now().Add(3 * time.Second).Truncate(time.Second)
	s.apply(fmt.Sprintf(`
		[[maintenance]]
		nodes = "node01"
		start = %[1]s
		end = %[2]s
		[reservations.ending]
		nodes = "node02"
		users = ["someone"]
		start = %[1]s
		end = %[2]s
		[[nodes]]
		names = "node03"
		open = ["%[3]s-%[4]s"]`,
		tomlTime(opens, -time.Hour), tomlTime(opens, 0), opens.UTC().Format(time.TimeOnly), opens.Add(time.Hour).UTC().Format(time.TimeOnly)))
	const onNode = `request{wall_limit_s:60 requirements:'Machine == "node0%d"'}`
	// A second later, so that the calendar's wake-up does not stand in for the start date's.
	date := opens.Add(time.Second)
	jobs := map[uint64]time.Time{s.queue(sleepForLong, onNode+" start_after_ms:%d", 0, date.UnixMilli()): date}
	for node := 1; node <= 3; node++ {
		jobs[s.queue(sleepForLong, onNode, node)] = opens
	}
	for job, due := range jobs {
		if started := time.UnixMilli(s.running(job).GetStartedMs()); started.Before(due) {
			t.Errorf("job %d started at %v, before %v", job, started, due)
		}
	}
}

func TestTheClockAloneEndsAReservationThatHasAccumulatedForLongEnough(t *testing.T) {
	s := startSite(t, 1, 2, 1, "[scheduler]\norder = \"arrival\"\naccumulate_for = \"1s\"\ndefer_for = \"1h\"\n")
	s.running(s.queue(sleepForLong, "request{wall_limit_s:600}"))
	wide := s.queue("true", "request{total_tasks:2 wall_limit_s:600}")
	long := s.completed(s.queue("true", "request{wall_limit_s:6000}"))
	if held := long.GetStartedMs() - s.Steps(wide)[0].Job.GetSubmittedMs(); held < 1000 {
		t.Errorf("the reservation was held for %d ms", held)
	}
}

func TestOnlyJobsThatEndInTimeStartBeforeMaintenance(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	s := startSite(t, 1, 2, 1, fmt.Sprintf("[[maintenance]]\nstart = %s\nduration = \"1h\"\n", tomlTime(now, 2*time.Hour)))
	long := s.queue("true", "request{wall_limit_s:10800}")
	s.completed(s.queue("true", "request{wall_limit_s:3600}"))
	s.waitsFor(long, pb.ReasonCode_REASON_CODE_MAINTENANCE)
	s.says("ballast why 1", "maintenance", "with a wall limit of 1:5")
	s.says("ballast why 1 --json", `"estimated_start":"`+now.Add(3*time.Hour).UTC().Format(time.RFC3339))
}

func TestAReservationKeepsItsNodesForThoseWhoNameIt(t *testing.T) {
	now := time.Now()
	s := startSite(t, 2, 1, 1, fmt.Sprintf("[reservations.course]\nnodes = \"node01\"\naccounts = [\"school\"]\nstart = %s\nend = %s\n",
		tomlTime(now, -time.Minute), tomlTime(now, time.Hour)))
	s.running(s.queue(sleepForLong, "request{wall_limit_s:600}"))
	outsider := s.queue("true", "request{wall_limit_s:600}")
	if node := s.completed(s.queue("true", "request{wall_limit_s:600 account:'school' reservation:'course'}")).GetShares()[0].GetNode(); node != "node01" {
		t.Errorf("it ran on %s", node)
	}
	if state := s.Steps(outsider)[0].GetState(); state != pb.StepState_STEP_STATE_QUEUED {
		t.Errorf("the outsider is %v", state)
	}
	s.Write("other.cmd", "#@ ll_res_id = course\n#@ wall_clock_limit = 60\n#@ queue\ntrue\n")
	s.Refused("may not use reservation course", "llsubmit", "other.cmd")
}

func TestDrainedNodesFinishTheirJobsAndDownNodesGiveThemUp(t *testing.T) {
	s := startSite(t, 2, 2, 1, "")
	s.Refused("no node is called node7", "ballast", "node", "drain", "node00", "node7")
	s.Run("ballast", "node", "drain", "node01")
	first := s.queue(sleepForLong, "")
	s.running(first)
	s.says("ballast node drain 'node[00-01]' --reason disks", "node00: drained, running 1 step\nnode01: drained\n")
	second := s.queue("true", "")
	s.waitsFor(second, pb.ReasonCode_REASON_CODE_NODES_UNAVAILABLE)
	s.Refused("node00", "ballast", "node", "remove", "node00")
	s.Run("ballast", "node", "resume", "node01")
	s.completed(second)
	s.Run("ballast", "node", "down", "node00")
	s.Eventually("the job runs again, on the other node", func() bool {
		step := s.Steps(first)[0]
		return step.GetAttempt() == 2 && step.GetShares()[0].GetNode() == "node01"
	})
	s.says("ballast node remove node00 --json", `"mode": "removed"`)
}

func TestPausingAClassOrEverything(t *testing.T) {
	s := startSite(t, 1, 2, 1, "[classes.a]\n[classes.b]\n")
	s.Refused("nosuch", "ballast", "pause", "nosuch")
	s.says("ballast pause a", "Class a is paused")
	a := s.queue("true", "request{class:'a'}")
	s.completed(s.queue("true", "request{class:'b'}"))
	s.says("ballast why 1", "paused class a", "Estimated start: none", "ballast resume a")
	s.says("showbf -c a", "no procs available")
	s.Run("ballast", "pause")
	s.says("ballast resume a --json", `"all_paused": true`)
	s.waitsFor(a, pb.ReasonCode_REASON_CODE_PAUSED)
	s.says("ballast resume", "Nothing is paused")
	s.completed(a)
}

func preemptingSite(t *testing.T, mode string) site {
	return startSite(t, 1, 3, 1, fmt.Sprintf("[[preemption.rules]]\nclass = \"urgent\"\nvictim_classes = [\"low\"]\nmode = %q\ngrace = \"1s\"\n", mode))
}

func TestPreemptionCancelsTheFewestVictimsAfterTheirGrace(t *testing.T) {
	s := preemptingSite(t, "cancel")
	small := s.queue(sleepForLong, "request{class:'low'}")
	stubborn := s.queue("trap 'echo warned >warned' TERM; echo >ready; while :; do sleep 0.05; done", "request{class:'low' total_tasks:2}")
	s.Eventually("the victim is ready", func() bool { return s.Read("ready") != "" })
	bystander := s.queue("true", "request{class:'other'}")
	urgent := s.queue(sleepForLong, "request{class:'urgent' total_tasks:2}")
	victim := s.ended(stubborn, pb.Outcome_OUTCOME_PREEMPTED)
	if s.running(urgent).GetStartedMs() < victim.GetEndedMs() || s.Read("warned") == "" {
		t.Errorf("the victim was not warned, or had not ended: %v", victim.StepInfo)
	}
	if a, b := s.Steps(small)[0].GetState(), s.Steps(bystander)[0].GetState(); a != pb.StepState_STEP_STATE_RUNNING || b != pb.StepState_STEP_STATE_QUEUED {
		t.Errorf("the small job is %v, and the bystander %v", a, b)
	}
}

func TestPreemptionRequeues(t *testing.T) {
	s := preemptingSite(t, "requeue")
	victim := s.queue("echo low >>order; [ -e urgent ] || "+sleepForLong, "request{class:'low' total_tasks:3}")
	s.Eventually("the victim runs", func() bool { return s.Read("order") != "" })
	s.queue("echo urgent >>order; echo >urgent", "request{class:'urgent'}")
	if step := s.completed(victim); step.GetAttempt() != 2 || s.Read("order") != "low\nurgent\nlow\n" {
		t.Errorf("attempt %d, order %q", step.GetAttempt(), s.Read("order"))
	}
}

func TestPreemptionSuspendsAndResumes(t *testing.T) {
	s := preemptingSite(t, "suspend")
	victim := s.queue("echo $$ >pid; "+untilReleased, "request{class:'low' total_tasks:3 memory_per_task_mb:100}")
	s.Eventually("the victim runs", func() bool { return s.Read("pid") != "" })
	urgent := s.queue("until [ -e finish ]; do sleep 0.05; done", "request{class:'urgent' memory_per_task_mb:100}")
	s.Await(victim, pb.StepState_STEP_STATE_SUSPENDED)
	s.running(urgent)
	last := s.queue("true", "request{class:'low' total_tasks:3}")
	s.says(fmt.Sprint("ballast why ", victim, last), "is suspended", "(in 4")
	// A process that is really stopped does not notice.
	time.Sleep(300 * time.Millisecond)
	s.Write("release", "")
	time.Sleep(300 * time.Millisecond)
	s.Write("finish", "")
	finished := s.completed(urgent).GetEndedMs()
	if step := s.completed(victim); step.GetAttempt() != 1 || step.GetEndedMs() < finished {
		t.Errorf("the victim did not wait for the job that ended at %d: %v", finished, step.StepInfo)
	}
}

func TestNoJobSpansDomainsOrWaitsWhileAnotherHasRoom(t *testing.T) {
	s := startSite(t, 4, 2, 2, "")
	s.Write("wide.cmd", "#@ job_type = parallel\n#@ node = 3\n#@ queue\ntrue\n")
	s.Refused("any one network domain", "llsubmit", "wide.cmd")
	// With one domain full, the other must run every job, whichever is its home.
	s.running(s.queue(sleepForLong, `request{min_nodes:2 tasks_per_node:2 requirements:'Machine == "node00" || Machine == "node01"'}`))
	many := s.queue("true", "count:8 request{min_nodes:2 tasks_per_node:1}")
	s.Run("ballast", "wait", fmt.Sprint(many))
	for _, step := range s.Steps(many) {
		if shares := step.GetShares(); len(shares) != 2 || min(shares[0].GetNode(), shares[1].GetNode()) != "node02" {
			t.Errorf("step %d ran on %v", step.GetStep(), shares)
		}
	}
}
