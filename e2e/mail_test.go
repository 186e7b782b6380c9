package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/mailtest"
)

func mailingCluster(t *testing.T) (*clustertest.Cluster, *mailtest.Server) {
	t.Helper()
	server, c := new(mailtest.Server).Start(t), clustertest.New(t)
	c.Env = []string{"BALLAST_SMTP_URL=smtp://" + server.Address(), "BALLAST_MAIL_DOMAIN=example.org"}
	c.Up("--nodes", "1", "--cpus", "8", "--memory", "8000MB")
	return c, server
}

// delivered waits until so many mails have come and no more are on their way, and returns them.
func delivered(t *testing.T, c *clustertest.Cluster, server *mailtest.Server, count int) []mailtest.Mail {
	t.Helper()
	c.Eventually(fmt.Sprint(count, " mails have come and the outbox is empty"), func() bool {
		return len(server.Mails()) >= count && !strings.Contains(c.Run("ballast", "outbox", "--json"), "waiting")
	})
	mails := server.Mails()
	if len(mails) != count {
		t.Fatalf("got %d mails, want %d: %+v", len(mails), count, mails)
	}
	return mails
}

func mailAbout(t *testing.T, mails []mailtest.Mail, subject string, lines ...string) {
	t.Helper()
	at := slices.IndexFunc(mails, func(mail mailtest.Mail) bool { return strings.Contains(mail.Subject, subject) })
	if at < 0 {
		t.Fatalf("no mail is about %q: %+v", subject, mails)
	}
	t.Logf("%s\n%s", mails[at].Subject, mails[at].Body)
	for _, line := range lines {
		if !strings.Contains(strings.Join(strings.Fields(mails[at].Body), " "), line) {
			t.Errorf("the mail lacks %q", line)
		}
	}
}

func TestEachJobIsMailedOnceThroughAnOutageAndRestarts(t *testing.T) {
	t.Parallel()
	c, server := mailingCluster(t)
	var jobs []uint64
	run := func(count int) {
		for range count {
			jobs = append(jobs, submitScript(t, c, "#@ notification = complete\n#@ notify_user = ann@example.org", "true"))
		}
		c.Run("ballast", "wait", "--all")
	}
	run(3)
	delivered(t, c, server, 3)

	server.Stop()
	run(3)
	c.Eventually("the admin sees why mail waits", func() bool { return strings.Contains(c.Run("ballast", "outbox"), "connection refused") })
	run(3)
	c.Restart(syscall.SIGKILL) // before the last ends have reached the feed
	run(3)
	c.Restart(syscall.SIGTERM)
	server.Start(t)
	mails := delivered(t, c, server, len(jobs))
	for _, job := range jobs {
		mailAbout(t, mails, fmt.Sprintf("Job %d.0", job))
	}

	c.Restart(syscall.SIGKILL)
	run(1)
	delivered(t, c, server, len(jobs))
}

func TestMailSaysWhatHappenedToThoseWhoAsked(t *testing.T) {
	t.Parallel()
	c, server := mailingCluster(t)
	c.Run("ballast", "account", "set", "climate")
	c.Run("ballast", "account", "set-member", "climate", "ann", "--mail", "ann@lab.example.org")
	submitScript(t, c, "", "true")
	submitScript(t, c, "#@ notification = error", "true")
	submitScript(t, c, "#@ job_name = model\n#@ notification = always\n#@ notify_user = ann, bob\n#@ wall_clock_limit = 0:10:00\n"+
		"#@ resources = ConsumableCpus(2) ConsumableMemory(100mb)", "exit 3")
	c.Run("sbatch", "--array=1-12", "--job-name=sweep", "--mail-type=BEGIN,END,FAIL", "--mail-user=cy@example.org", "--wrap", "exit $((SLURM_ARRAY_TASK_ID % 5 == 0))")
	c.Try("ballast", "wait", "--all")

	mails := delivered(t, c, server, 6)
	var recipients []string
	for _, mail := range mails {
		recipients = append(recipients, mail.To...)
	}
	if slices.Sort(recipients); !slices.Equal(slices.Compact(recipients), []string{"ann@lab.example.org", "bob@example.org", "cy@example.org"}) {
		t.Errorf("recipients: %q", recipients)
	}
	mailAbout(t, mails, "Job 3.0 (model): started", "Nodes: node00", "Requested: 2 CPUs, 100 MB of memory for 0:10:00")
	mailAbout(t, mails, "Job 3.0 (model): failed with exit code 3", "Submitted:", "Started:", "Ended:", "of 0:10:00", "CPU time:", "MB of 100 MB", "Output: /")
	mailAbout(t, mails, "Array 4 (sweep): started")
	mailAbout(t, mails, "Array 4 (sweep): 10 completed, 2 failed", "Unsuccessful: 5 10")
}

func TestAnOverdrawnProjectIsMailedToAllItsMembers(t *testing.T) {
	t.Parallel()
	c, server := mailingCluster(t)
	c.Run("ballast", "account", "set", "climate")
	c.Run("ballast", "account", "set-member", "climate", "ann", "--mail", "ann@lab.example.org")
	c.Run("ballast", "account", "set-member", "climate", "bob")
	c.Run("ballast", "account", "grant", "climate", "100")
	c.Run("ballast", "account", "charge", "climate", "101")
	mails := delivered(t, c, server, 2)
	mailAbout(t, mails, "Project climate is overdrawn", "101.0 hours of 100.0 granted")
	if mails[0].To[0] != "ann@lab.example.org" || mails[1].To[0] != "bob@example.org" {
		t.Errorf("mails: %+v", mails)
	}
	c.Run("ballast", "account", "charge", "climate", "1000")
	mailAbout(t, delivered(t, c, server, 4), "Project climate is suspended")
}

func TestAnAdminSeesAndResendsWhatWasRefused(t *testing.T) {
	t.Parallel()
	c, server := mailingCluster(t)
	server.Answer("ann@example.org", 550)
	submitScript(t, c, "#@ notification = complete\n#@ notify_user = ann, -oQ/tmp@example.org, bob", "true")
	c.Eventually("two are set aside", func() bool { return strings.Count(c.Run("ballast", "outbox"), "refused:") >= 2 })
	delivered(t, c, server, 1)
	if listed := c.Run("ballast", "outbox"); !strings.Contains(listed, "550") || !strings.Contains(listed, "not a plain mail address") {
		t.Errorf("ballast outbox:\n%s", listed)
	}

	server.Answer("ann@example.org", 0)
	c.Refused("nothing with id 9", "ballast", "outbox", "resend", "1", "9")
	c.Run("ballast", "outbox", "resend", "1")
	if mails := delivered(t, c, server, 2); mails[1].To[0] != "ann@example.org" {
		t.Errorf("resent: %+v", mails[1])
	}
	if said := c.Run("ballast", "outbox", "discard", "--all"); said != "1 discarded\n" || strings.Contains(c.Run("ballast", "outbox"), "SET ASIDE") {
		t.Errorf("discard said %q", said)
	}
	c.As("nobody").Refused("only an admin", "ballast", "outbox")
	c.As("nobody").Refused("only an admin", "ballast", "outbox", "resend", "--all")
}
