package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/clustertest/browser"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func signedInTab(t *testing.T, c *clustertest.Cluster) *browser.Tab {
	t.Helper()
	tab := browser.Start(t)
	tab.Open(strings.TrimSpace(c.Run("ballast", "web")))
	tab.Await("header", "Sign out")
	return tab
}

func TestThePageSubmitsWatchesHoldsAndCancels(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--cpus", "1", "--memory", "1000MB")
	c.Env = append(c.Env, "GREETING=<img src=x>hello")
	tab := signedInTab(t, c)
	tab.Await("main", "No jobs are queued or running")
	tab.Eval(`window.loaded = 'once'`)

	tab.Click("Submit")
	tab.Type("textarea", "# @ wall_clock_limt = 1:00\r# @ queue\r")
	tab.Await(".verdict", "wall_clock_limit")
	tab.Do(chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{
		c.Write("first.cmd", "\ufeff# @ job_name = <b>first</b>\r\n# @ environment = $GREETING\r\n# @ queue\r\necho $GREETING\r\nexec sleep 600\r\n"),
	}))
	tab.Await(".verdict.good", "Ready to submit: 1 step")
	tab.Type("[name=time]", "10")
	tab.Await(".verdict.bad", "Time limit: add a unit")
	tab.Type("[name=time]", "m")
	tab.Await(".verdict.good", "")
	tab.Keep("submit")
	tab.Click("Submit job")
	tab.Await("h1", "Job 1 <b>first</b>")
	tab.Await("pre", "<img src=x>hello")
	if steps := c.Steps(); len(steps) != 1 || steps[0].Request.GetWallLimitS() != 600 || steps[0].Job.GetSubmitDir() != c.Work {
		t.Fatalf("want one job of 10 minutes from %s, got %v", c.Work, steps)
	}

	tab.Click("Jobs")
	tab.Await("tbody", "running")
	c.Run("ballast", "submit", "--name", "second", "--output", "caf\xe9.out", "--", "true")
	tab.Await("tbody", "queued")
	tab.Click("Select 2.0")
	tab.Click("Hold")
	tab.Await("tbody", "held by its owner")
	tab.Click("Priority…")
	tab.Do(chromedp.KeyEvent(kb.End + kb.Backspace + kb.Backspace + "70" + kb.Enter))
	c.Eventually("the priority is set", func() bool { return c.Steps(2)[0].GetUserPriority() == 70 })

	// From here on, the keyboard alone.
	tab.Type("[aria-label='Select 2.0']", " "+kb.ArrowDown+" ")
	tab.Type(".buttons button:last-child", kb.Enter)
	tab.Await("dialog[open]", "Cancel step 1.0?")
	tab.Do(chromedp.KeyEvent(kb.Tab + kb.Enter))
	tab.Await("tbody", "cancelled")
	tab.Do(chromedp.KeyEvent("/" + kb.Backspace + "SECOND")) // chromedp types the slash even though the page takes it
	c.Eventually("the search leaves one row", func() bool { return !strings.Contains(tab.Text("tbody"), "first") })
	tab.Type("tbody a", kb.Enter)
	tab.Await(".callout", "Held by its owner")
	tab.Click("Release")
	tab.Await(".badge", "completed")
	tab.Await(".advice", "A limit of 5m would do")
	if tab.Eval(`window.loaded ?? ''`) != "once" {
		t.Error("the page was reloaded")
	}

	tab.Click("Machines")
	tab.Await(".services", "leader")
	tab.Click("Select all on this page")
	tab.Click("Drain…")
	tab.Do(chromedp.KeyEvent("new fan" + kb.Enter))
	tab.Await("tbody", "new fan")
	tab.Click("Resume")
	tab.Await("tbody", "idle")
	tab.Click("Sign out")
	tab.Await("main", "You have signed out")
}

// busyWebCluster leaves 16 CPUs free for 8 hours, until a job that needs all of its nodes.
func busyWebCluster(t *testing.T, c *clustertest.Cluster) {
	t.Helper()
	other := c
	if os.Geteuid() == 0 {
		other = c.As("nobody")
	}
	c.Run("ballast", "account", "set", "climate", "genomics")
	c.Run("ballast", "account", "grant", "climate", "50k")
	c.Run("ballast", "account", "grant", "genomics", "1")
	c.Run("ballast", "account", "charge", "climate", "31000")
	submit := func(as *clustertest.Cluster, job uint64, flags string, state pb.StepState) {
		as.Run("ballast", append(strings.Fields("submit "+flags), "--", "sh", "-c", "seq -f 'iteration %g converged' 40; exec sleep 600")...)
		c.Await(job, state)
	}
	for i, flags := range []string{
		"--name ocean-spinup -N 2 -c 8 -t 8h", "--name assembly -N 1 -c 8 -t 5h", "--name md-equilibrate -N 1 -c 8 -t 3h",
		"--name fit-spectra -N 1 -c 4 -t 6h", "--name regrid -N 1 -c 4 -t 90m",
	} {
		submit([]*clustertest.Cluster{c, other, other}[i%3], uint64(i+1), flags, pb.StepState_STEP_STATE_RUNNING)
	}
	submit(other, 6, "--name coupled-run -N 7 -c 8 -t 6h", pb.StepState_STEP_STATE_QUEUED)
	submit(c, 7, "--name ensemble -N 2 -c 8 -t 18h", pb.StepState_STEP_STATE_QUEUED)
	c.Run("llsubmit", c.Write("chain.cmd", `# @ job_name = pipeline
# @ step_name = prepare
# @ wall_clock_limit = 2:00:00
# @ queue
# @ step_name = solve
# @ dependency = (prepare == 0)
# @ queue
# @ step_name = plot
# @ dependency = (solve == 0)
# @ queue
[ $LOADL_STEP_NAME = prepare ] || exit 3
echo prepared
`))
	c.Try("ballast", "wait", "8")
}

func TestThePageShowsWhySixHoursStartNowAndEighteenDoNot(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Env = append(c.Env, "BALLAST_CLUSTER_NAME=example", "BALLAST_WEB_TRACE_URL=https://traces.example/{trace}")
	c.Up("--nodes", "8", "--cpus", "8", "--memory", "28000MB", "--policy", c.Write("policy.toml", fmt.Sprintf(
		"allow_root = true\n[scheduler]\norder = 'arrival'\nreservation_depth = 2\n[[maintenance]]\ncomment = 'firmware'\nstart = %q\nduration = '2h'\n",
		time.Now().Add(20*time.Hour).Format(time.RFC3339))))
	tab := signedInTab(t, c)
	look := func(name string, views [][3]string) {
		for _, view := range views {
			tab.Go(view[0])
			tab.Await(view[1], view[2])
			c.Eventually("all is loaded", func() bool { return tab.Text(".loading") == "" })
			if problem := tab.Text(".problem"); problem != "" {
				t.Errorf("%s: %s", view[0], problem)
			}
			path, _, _ := strings.Cut(view[0], "?")
			tab.Keep(name + "-" + strings.ReplaceAll(path, "/", ""))
		}
	}
	look("empty", [][3]string{
		{"jobs", "main", "No jobs"}, {"jobs/1", "main", "There is no job 1"}, {"machines", "tbody", "idle"},
		{"schedule", ".verdict", "Yes."}, {"shares", "main", "Nothing has run"}, {"submit", ".verdict", "checked as you type"},
	})
	drain := &pb.SetNodes{Names: []string{"node07"}, Mode: pb.NodeMode_NODE_MODE_DRAINED, Reason: "ECC errors"}
	if _, err := client.Call(t.Context(), c.Client, api.Admin, &pb.AdminRequest{Action: &pb.AdminRequest_SetNodes{SetNodes: drain}}); err != nil {
		t.Fatal(err)
	}
	c.Env = append(c.Env, "TRACEPARENT=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
	busyWebCluster(t, c)
	look("busy", [][3]string{
		{"jobs", "tbody", "not run"}, {"jobs/1", "pre", "iteration 40"}, {"jobs/7", ".callout", "With a wall limit of 7:"},
		{"jobs/8", "tbody", "(solve == 0)"}, {"machines", "tbody", "ECC errors"}, {"shares", "main", "19,000"},
		{"schedule?cpus=16&hours=6", ".verdict", "Yes. There is room for 16 CPUs for up to 7h"},
		{"schedule?cpus=16&hours=18", ".verdict.bad", "job 6 (coupled-run) has the nodes from"},
	})
	for _, label := range []string{"1 ocean-spinup", "6 coupled-run", "maintenance", "8 CPUs free for 7h"} {
		tab.Await("svg.schedule", label)
	}
	tab.Go("jobs/1")
	tab.Await("a[href='https://traces.example/0af7651916cd43dd8448eb211c80319c']", "")
}

func TestThePagePagesThroughStepsAndFindsPastJobs(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Env = append(c.Env, "BALLAST_KEEP_ENDED=1ms")
	c.Up()
	tab := signedInTab(t, c)
	c.Run("ballast", "submit", "--wait", "--name", "daily", "--error", "errors", "--", "sh", "-c", "echo fine; echo trouble >&2")
	c.Eventually("the job is forgotten", func() bool { return len(c.Steps()) == 0 })
	tab.Type("[type=search]", "1")
	tab.Click("Look job 1 up in the history")
	tab.Await("pre", "fine")
	tab.Click("Standard error")
	tab.Await("pre", "trouble")

	c.Run("ballast", "submit", "--hold", "--name", "daily", c.Write("many.cmd", strings.Repeat("# @ queue\n", 230)+"true\n"))
	tab.Go("jobs")
	tab.Click("Job")
	tab.Await("tbody tr:first-child", "2.0")
	tab.Click("Next")
	tab.Await(".pager", "101–200 of 230")
	tab.Click("2.150")
	tab.Await("h2", "Step 2.150")
	tab.Await(".advice", "1 run of this name")
	tab.Click("Cancel…")
	tab.Resize(420, 800)
	tab.Keep("narrow")
	tab.Click("Yes, cancel")
	tab.Await("#toast", "Cancelled 230 steps")
}
