package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/databasetest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func (s site) caller() string { return strings.TrimSpace(s.Run("id", "-un")) }

// reportOf runs a command with --json, and returns some fields of each row.
func (s site) reportOf(fields string, command ...string) (lines []string) {
	s.t.Helper()
	var rows []map[string]any
	if err := json.Unmarshal([]byte(s.Run(command[0], append(command[1:], "--json")...)), &rows); err != nil {
		s.t.Fatal(err)
	}
	for _, row := range rows {
		var values []string
		for field := range strings.FieldsSeq(fields) {
			values = append(values, fmt.Sprint(row[field]))
		}
		lines = append(lines, strings.Join(values, " "))
	}
	return lines
}

func (s site) expectReport(want, fields string, command ...string) {
	s.t.Helper()
	if got := strings.Join(s.reportOf(fields, command...), "; "); got != want {
		s.t.Errorf("%s: got %q, want %q", command, got, want)
	}
}

// awaitLimit waits until so many steps of a job run, and the next is held back by a limit.
func (s site) awaitLimit(job uint64, running int, limit string) {
	s.t.Helper()
	s.Eventually(fmt.Sprint(running, " steps run under ", limit), func() bool {
		steps := s.Steps(job)
		waiting := slices.DeleteFunc(slices.Clone(steps), func(step client.Step) bool { return step.GetState() == pb.StepState_STEP_STATE_RUNNING })
		return len(steps)-len(waiting) == running && (len(waiting) == 0 || waiting[0].Reason.GetResource() == limit)
	})
}

func TestProjectIsOverdrawnSuspendedAndRestored(t *testing.T) {
	s := startSite(t, 1, 8, 1, "[fairshare]\nrefresh = '100ms'\nbilling.cpu = 3600\n[admission]\nrequire_account = true\n[priority]\nlevels = true")
	s.Refused("valid account", "ballast", "submit", "--", "true")
	file := s.Write("accounts.csv", "account,user,level,hours,mail\nfusion,,3,1000,\nfusion,"+s.caller()+",,,me@example.org\n")
	s.Run("ballast", "account", "load", file)
	s.Run("ballast", "account", "load", s.Write("dump.csv", s.Run("ballast", "account", "dump")))
	s.Run("ballast", "account", "charge", "fusion", "999.9", "--note", "=1+1")
	first := s.queue("sleep 600", "") // an hour for each second: it overdraws the project as it runs
	s.Eventually("the project is overdrawn", func() bool { return s.reportOf("standing", "ballast", "account", "list")[0] == "overdrawn" })
	job := s.queue("sleep 600", "count: 3")
	s.awaitLimit(job, 0, "overdrawn")
	s.expectReport("2.0 5; 2.1 5; 2.2 5", "id level", "sprio")
	if got := s.Run("sprio", "-h", "-o", "%i,%l,%o", "-S", "-i"); got != "2.2,5,fusion\n2.1,5,fusion\n2.0,5,fusion\n" {
		t.Errorf("sprio printed %q", got)
	}
	s.Run("ballast", "account", "charge", "fusion", "1000")
	s.awaitLimit(job, 0, "suspended")
	s.running(first)
	s.Run("ballast", "exempt", "all", "2.2")
	s.awaitLimit(job, 1, "suspended")

	s.Restart(syscall.SIGKILL)
	s.expectReport("suspended", "standing", "ballast", "account", "list")
	s.Run("ballast", "account", "grant", "fusion", "100k")
	s.expectReport("good 101000", "standing hours_granted", "ballast", "account", "balance")
	s.awaitLimit(job, 3, "")
	if ledger := s.Run("ballast", "account", "ledger", "fusion", "--csv"); strings.Count(ledger, ",grant,") != 2 || !strings.Contains(ledger, ",charge,999.9,") ||
		!strings.Contains(ledger, s.caller()+",'=1+1") || !strings.Contains(ledger, ",jobs,") {
		t.Errorf("the ledger is\n%s", ledger)
	}
}

func TestCoordinatorsAndMembers(t *testing.T) {
	s := startSite(t, 1, 1, 1, "")
	head, member := site{s.As("daemon"), t}, site{s.As("nobody"), t}
	s.Run("ballast", "account", "set", "lab")
	s.Run("ballast", "account", "set-member", "lab", "daemon", "--coordinator", "--mail", "head@example.org")
	s.Run("ballast", "account", "set-member", "lab", "nobody")
	head.Run("ballast", "account", "set-member", "lab", "nobody", "--shares", "3")
	member.Run("ballast", "account", "set-member", "lab", "nobody", "--mail", "me@example.org")
	member.Refused("only an admin", "ballast", "account", "set-member", "lab", "nobody", "--shares", "9")
	head.Refused("allocations staff", "ballast", "account", "grant", "lab", "5")
	member.Refused("admin", "ballast", "favor", "--user", "nobody")
	member.Refused("choose from lab", "ballast", "submit", "--account", "invented", "--", "true")
	member.expectReport("daemon 1 <nil>; nobody 3 me@example.org", "user shares mail", "ballast", "account", "members")
	member.Run("ballast", "submit", "--", "sleep", "0.05")
	member.Run("ballast", "wait", "--all")
	s.expectReport("daemon 0.25 1; nobody 0.75 0.5", "user normalized_shares fairshare", "sshare", "-a", "-U")
	if got := strings.TrimSpace(member.Run("sshare", "-U", "--format", "Account%256", "--noheader")); got != "lab" {
		t.Errorf("sshare names the accounts %q", got)
	}
}

func TestLimitsHoldAcrossDomains(t *testing.T) {
	s := startSite(t, 4, 8, 4, "[limits]\nover_queue_limit = 'park'\neach_user = {running_jobs = 3, queued_jobs = 40}")
	job := s.queue("sleep 0.02", "count: 60 user_hold: true")
	s.Run("ballast", "release", fmt.Sprint(job))
	s.Run("ballast", "wait", fmt.Sprint(job))
	steps := s.Steps(job)
	for _, step := range steps {
		together := 0
		for _, other := range steps {
			if other.GetStartedMs() <= step.GetStartedMs() && step.GetStartedMs() < other.GetEndedMs() {
				together++
			}
		}
		if together > 3 {
			t.Fatalf("%d steps ran at once", together)
		}
	}
	s.awaitLimit(s.queue("sleep 600", "count: 45"), 3, "running_jobs")
	if parked := strings.Count(s.Run("llq"), " NQ "); parked != 5 {
		t.Errorf("llq shows %d steps as NQ, want 5", parked)
	}
	s.apply("[limits.each_user]\nqueued_jobs = 45")
	s.Refused("queued_jobs limit of 45", "ballast", "submit", "--", "true")
}

func TestSubmitFilterDecides(t *testing.T) {
	s := startSite(t, 1, 1, 1, "")
	filter := s.Write("filter", "#!/bin/sh\nif grep -q mining; then echo not here, $BALLAST_USER >&2; exit 1; fi\n")
	s.apply(fmt.Sprintf("[admission]\nfilter = [%q]", filter))
	s.Refused("not here, "+s.caller(), "ballast", "submit", "--name", "mining", "--", "true")
	s.Run("ballast", "submit", "--", "true")
}

func TestHistoryIsReportedAndReplayed(t *testing.T) {
	s := startSite(t, 1, 2, 1, "")
	accounts := s.Write("accounts.csv", "account,user\nocean,\nocean,"+s.caller()+"\n")
	s.Run("ballast", "account", "load", accounts)
	s.queue("true", `count: 3 request { class: "short" }`)
	s.queue("exit 3", `request { class: "long" }`)
	s.Try("ballast", "wait", "--all")
	s.expectReport("ocean long 1 1; ocean short 1 3", "account class jobs steps", "ballast", "usage", "--by", "project,class")
	s.expectReport("", "steps", "ballast", "usage", "--to", "2020")
	s.Refused("is not a date", "ballast", "usage", "--from", "01/02/2027")
	if summary := strings.Join(strings.Fields(s.Run("llsummary", "-c", "short")), " "); !strings.Contains(summary, "ocean 1 3 0+00:00:00") {
		t.Errorf("llsummary says %s", summary)
	}
	converted := s.Pipe(s.Run("llsummary", "-l"), "ballast", "swf", "convert", "--procs", "2", "--zone", "Local", "-")
	if !strings.Contains(converted.Stderr, " 4  steps written") {
		t.Errorf("converting llsummary's own stanzas gave %+v", converted)
	}
	log := s.Write("past.swf", s.Run("ballast", "swf", "export", "--names"))
	replay := func(args ...string) (summary struct {
		Jobs    int
		MaxWait int `json:"max_wait_s"`
	},
	) {
		policy := s.Write("proposed.toml", "[limits.account.ocean.total]\nrunning_jobs = 1")
		if err := json.Unmarshal([]byte(s.Run("ballastd", append([]string{"simulate", log, "--cpus", "4", "--json", "--policy", policy}, args...)...)), &summary); err != nil {
			t.Fatal(err)
		}
		return summary
	}
	if free, limited := replay(), replay("--accounts", accounts); free.Jobs != 4 || free.MaxWait != 0 || limited.Jobs != 4 || limited.MaxWait == 0 {
		t.Errorf("the replay gave %+v, and with the account's limit %+v", free, limited)
	}
}

// BALLAST_TEST_OUTAGE sets how long the database is away.
func TestTotalsAreExactAfterAnOutageAndKills(t *testing.T) {
	t.Parallel()
	outage, err := time.ParseDuration(cmp.Or(os.Getenv("BALLAST_TEST_OUTAGE"), "1500ms"))
	if err != nil {
		t.Fatal(err)
	}
	database := databasetest.Start(t)
	s := site{clustertest.New(t), t}
	s.Env = append(s.Env, "BALLAST_DATABASE_URL="+database.NewDatabase(t))
	s.Up("--cpus", "16")
	const stepsEach = 50
	jobs := 0
	load := func(length time.Duration) {
		for began := time.Now(); time.Since(began) < length; jobs++ {
			s.Run("ballast", "wait", fmt.Sprint(s.queue("true", "count: %d", stepsEach)))
		}
	}
	load(time.Second) // a transaction follows the first end by about this long
	s.Restart(syscall.SIGKILL)
	load(300 * time.Millisecond)
	database.Crash()
	before := jobs
	load(outage / 2)
	s.Restart(syscall.SIGKILL)
	load(outage / 2)
	t.Logf("%d steps ran while the database was down", stepsEach*(jobs-before))
	database.Resume()
	s.Restart(syscall.SIGKILL) // as it catches up
	var steps, cpuMs int64
	for step, err := range s.Client.History(t.Context(), &pb.HistoryRequest{}) {
		if err != nil || step.GetResult().GetOutcome() != pb.Outcome_OUTCOME_COMPLETED {
			t.Fatal(step, err)
		}
		steps, cpuMs = steps+1, cpuMs+max(step.GetEndedMs()-step.GetStartedMs(), 0)
	}
	usage, err := s.Client.Usage(t.Context(), &pb.UsageRequest{})
	if err != nil {
		t.Fatal(err)
	}
	if total := usage.GetRows()[0]; steps != int64(jobs*stepsEach) || total.GetSteps() != steps || total.GetJobs() != int64(jobs) || total.GetCpuMs() != cpuMs {
		t.Errorf("of %d jobs, history has %d steps and %d ms, and the total is %v", jobs, steps, cpuMs, total)
	}
}
