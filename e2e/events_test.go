package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func readEvents(t *testing.T, lines string) (events []*pb.CloudEvent) {
	t.Helper()
	for line := range strings.Lines(lines) {
		event := &pb.CloudEvent{}
		if err := api.Unmarshal("application/json", []byte(line), event); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		events = append(events, event)
	}
	return events
}

func wantEvents(t *testing.T, lines string, want ...string) {
	t.Helper()
	var got []string
	for _, event := range readEvents(t, lines) {
		got = append(got, strings.TrimSpace(strings.TrimPrefix(event.GetType(), api.EventTypePrefix)+" "+event.GetSubject()))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("events: got %q, want %q", got, want)
	}
}

// following starts a command, and returns a way to wait for its next lines.
func following(t *testing.T, command *exec.Cmd) (next func(count int) string) {
	t.Helper()
	output, err := command.StdoutPipe()
	if command.Stderr = command.Stdout; err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() }) // it may have ended
	lines := bufio.NewReader(output)
	return func(count int) (text string) {
		t.Helper()
		for range count {
			line, err := lines.ReadString('\n')
			if text += line; err != nil {
				t.Fatalf("%s: %v after %q", command, err, text)
			}
		}
		return text
	}
}

func TestWatchFollowsAJobAcrossARestartAndResumes(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	submitScript(t, c, "#@ hold = user\n#@ job_name = watched\n#@ environment = TOKEN=secret-variable\n#@ arguments = secret-argument", "exit 7 # secret-script")
	next := following(t, c.Command("ballast", "watch", "--json", "1"))
	seen := next(1)
	c.Restart(syscall.SIGKILL)
	c.Run("ballast", "release", "1")
	seen += next(4)
	wantEvents(t, seen, "job.submitted 1", "step.released 1.0", "step.started 1.0", "step.ended 1.0", "job.ended 1")
	if strings.Contains(seen, "secret") {
		t.Errorf("the events give a secret away:\n%s", seen)
	}

	started := fmt.Sprint(readEvents(t, seen)[2].GetId())
	wantEvents(t, c.Run("ballast", "watch", "--json", "--no-follow", "--after", started), "step.ended 1.0", "job.ended 1")
	wantEvents(t, c.Run("ballast", "watch", "--json", "--no-follow", "--since", "1h", "--type", "job"), "job.submitted 1", "job.ended 1")
	wantEvents(t, c.Run("ballast", "watch", "--json", "--type", "step.started", "1"), "step.started 1.0")
	wantEvents(t, c.Run("ballast", "watch", "--json", "--no-follow", "--since", "2200-01-01"))
	if text := c.Run("ballast", "watch", "1"); !strings.Contains(text, "watched") || !strings.Contains(text, "failed, exit code 7") {
		t.Errorf("ballast watch 1:\n%s", text)
	}
	c.Refused("no type of event", "ballast", "watch", "--type", "job.finished")
	c.Refused("not from this cluster", "ballast", "watch", "--after", "999999999")
	c.Refused("not a time", "ballast", "watch", "--since", "lately")
	c.Refused("99", "ballast", "watch", "99")
}

func TestUsersSeeOnlyTheirOwnEvents(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	nobody := c.As("nobody")
	submitScript(t, c, "#@ hold = user", "true")
	submitScript(t, nobody, "#@ hold = user", "true")
	wantEvents(t, following(t, nobody.Command("ballast", "watch", "--json", "--after", "0"))(1), "job.submitted 2")
	wantEvents(t, c.Run("ballast", "watch", "--json", "--no-follow"), "job.submitted 1")
	wantEvents(t, c.Run("ballast", "watch", "--json", "--no-follow", "--all"), "job.submitted 1", "job.submitted 2")
	wantEvents(t, c.Run("ballast", "watch", "--json", "--no-follow", "--user", "nobody"), "job.submitted 2")
	for _, others := range []string{"--all", "--user=root", "1"} {
		nobody.Refused("only an admin", "ballast", "watch", "--no-follow", others)
	}
}

func TestEventsArriveAtTheNATSTool(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	credentials, user := c.Credentials(), testUser(t).Username
	c.NATS(credentials, "--version") // skips the test without the tool
	following(t, c.Command("sh", "-c", `exec nats --no-context --server "$0" --creds "$1" subscribe --raw "$2" >heard`, c.BusURL(), credentials, "ballast.events."+user+".job.*"))
	c.Eventually("the subscriber hears of a refusal", func() bool {
		c.NATS(credentials, "publish", "ballast.intake."+user, `{"idempotency_key": "order-7", "job": {"submit_dir": "/"}}`)
		return strings.HasSuffix(c.Read("heard"), "\n")
	})
	refusal, _, _ := strings.Cut(c.Read("heard"), "\n")
	wantEvents(t, refusal, "job.refused")
	if data := readEvents(t, refusal)[0].GetData(); data.GetIdempotencyKey() != "order-7" || data.GetError().GetCode() != pb.Invalid {
		t.Errorf("the refusal: %s", refusal)
	}
	c.NATS(credentials, "request", "ballast.api."+user+".submit", fmt.Sprintf(`{"job": {"submit_dir": %q, "script": "true"}}`, c.Work))
	c.Eventually("the subscriber hears of the end", func() bool { return strings.Contains(c.Read("heard"), "job.ended") })
	heard := slices.DeleteFunc(slices.Collect(strings.Lines(c.Read("heard"))), func(line string) bool { return strings.Contains(line, "job.refused") })
	wantEvents(t, strings.Join(heard, ""), "job.submitted 1", "job.ended 1")

	c.Restart(syscall.SIGKILL)
	submitScript(t, c, "#@ hold = user", "true")
	c.Eventually("the feed has the next job", func() bool { return strings.Count(c.Run("ballast", "watch", "--no-follow"), "job.submitted") == 2 })
	var page struct{ Events []json.RawMessage }
	answer := c.NATS(credentials, "request", "--raw", "ballast.api."+user+".events", `{"after": 0, "types": ["job.submitted", "job.ended"]}`)
	if err := json.Unmarshal([]byte(answer.Stdout), &page); err != nil || len(page.Events) != 3 {
		t.Errorf("the stored events (%v): %+v", err, answer)
	}
}

func TestTheAPIExamplesRun(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	c.Env = append(c.Env, "NATS_URL="+c.BusURL(), "NATS_CREDS="+c.Credentials(), "XDG_CONFIG_HOME="+t.TempDir())
	job := 0
	for _, example := range []struct{ file, needs, prints, greeting string }{
		{"nats.sh", "nats", "OUTCOME_COMPLETED", "nats"}, {"curl.sh", "curl", "OUTCOME_COMPLETED", "curl"}, {"follow.py", "python3", "ballast.job.ended", "Python"},
	} {
		if _, err := exec.LookPath(example.needs); err != nil {
			t.Logf("%s is skipped: %v", example.file, err)
			continue
		}
		job++
		output := c.Run(filepath.Join(clustertest.Root, "examples", "api", example.file))
		if !strings.Contains(output, example.prints) || c.Read(fmt.Sprintf("ballast-%d.0.out", job)) != "Hello from "+example.greeting+"\n" {
			t.Errorf("%s printed:\n%s", example.file, output)
		}
	}
	if job == 0 {
		t.Skip("none of nats, curl and python3 is installed")
	}
}
