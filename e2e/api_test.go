package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// heldJob never starts, so its user need not exist.
const heldJob = `{"job": {"submit_dir": "/", "script": "true", "steps": [{"start_after_ms": "9000000000000"}]}}`

// busClient is a connection, with the errors that the server sends it.
type busClient struct {
	*bus.Conn
	t      *testing.T
	errors chan error
}

func dialBus(t *testing.T, c *clustertest.Cluster, file string) (*busClient, error) {
	t.Helper()
	credentials, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	b := &busClient{t: t, errors: make(chan error, 1000)}
	b.Conn, err = bus.Access{URL: c.BusURL(), Credentials: credentials}.Connect("test", nats.NoReconnect(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.errors <- err }))
	if err == nil {
		t.Cleanup(b.Close)
	}
	return b, err
}

func onBus(t *testing.T, c *clustertest.Cluster, file string) *busClient {
	t.Helper()
	b, err := dialBus(t, c, file)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// expect sends a request, whose answer must hold a text. Blanks are left out of the answer.
func (b *busClient) expect(subject, body, want string) {
	b.t.Helper()
	answer, err := b.Request(subject, []byte(body), clustertest.Patience)
	if err != nil {
		b.t.Fatalf("%s: %v", subject, err)
	}
	if !strings.Contains(strings.ReplaceAll(string(answer.Data), " ", ""), strings.ReplaceAll(want, " ", "")) {
		b.t.Fatalf("%s: want %s, got %s", subject, want, answer.Data)
	}
}

func (b *busClient) violates(subject string, err error) {
	b.t.Helper()
	if err == nil {
		select {
		case err = <-b.errors:
		case <-time.After(clustertest.Patience):
		}
	}
	if !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), subject) {
		b.t.Fatalf("%s was not refused: %v", subject, err)
	}
}

func (b *busClient) cannotPublish(subjects ...string) {
	b.t.Helper()
	for _, subject := range subjects {
		b.violates(subject, b.Publish(subject, []byte("{}")))
	}
}

func (b *busClient) cannotSubscribe(subjects ...string) {
	b.t.Helper()
	for _, subject := range subjects {
		_, err := b.SubscribeSync(subject)
		b.violates(subject, err)
	}
}

func testUser(t *testing.T) *user.User {
	t.Helper()
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	return me
}

func TestTheStockNatsToolRunsAJob(t *testing.T) {
	t.Parallel()
	c, me := clustertest.Start(t), testUser(t)
	if !strings.Contains(c.Server.Ready, "bus="+c.BusURL()) {
		t.Errorf("the ready line is %q", c.Server.Ready)
	}
	file := c.Credentials()
	expect := func(method, body, want string) {
		t.Helper()
		result := c.NATS(file, "request", "--raw", "ballast.api."+string(bus.Name(me.Username))+"."+method, body)
		if !strings.Contains(strings.ReplaceAll(result.Stdout, " ", ""), want) {
			t.Fatalf("%s: want %s, got %+v", method, want, result)
		}
	}
	job := fmt.Sprintf(`{"idempotency_key": "k", "job": {"script": "pwd", "steps": [{"launch": {"output": %q} }]} }`, filepath.Join(c.Work, "out"))
	expect("submit", job, `"job":"1"`)
	expect("submit", job, `"job":"1"`)
	expect("wait", `{"jobs": [{"job": 1}]}`, `"done":true`)
	expect("query", `{"jobs": [{"job": 1}]}`, "OUTCOME_COMPLETED")
	if got := strings.TrimSpace(c.Read("out")); got != me.HomeDir {
		t.Errorf("the job ran in %q, not at home", got)
	}
	expect("submit", `{"job": {"scirpt": "true"} }`, "ERROR_CODE_INVALID")
	expect("submit", heldJob, `"job":"2"`)
	expect("hold", `{"jobs": [{"job": 2}]}`, `"steps":1`)
	expect("query", `{"jobs": [{"job": 2}]}`, "STEP_STATE_HELD")
	expect("release", `{"jobs": [{"job": 2}]}`, `"steps":1`)
	expect("cancel", `{}`, "ERROR_CODE_INVALID")
	expect("cancel", `{"jobs": [{"job": 2}]}`, `"steps":1`)
	expect("query", `{"jobs": [{"job": 2}]}`, "OUTCOME_CANCELLED")
}

func TestAUsersCredentialsReachOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	annFile := c.Credentials("ann")
	ann, bob := onBus(t, c, annFile), onBus(t, c, c.Credentials("j.doe"))
	ann.cannotPublish("ballast.api.j%2Edoe.submit", "ballast.api.root.admin", "ballast.intake.root", "ballast.api.ann.create-credential",
		string(bus.Log), string(bus.Commands), "$JS.API.STREAM.MSG.GET.BALLAST_LOG", "$JS.API.CONSUMER.CREATE.BALLAST_LOG", "ballast.events.ann.job.ended")
	ann.cannotSubscribe(string(bus.Log), "ballast.api.*.submit", "ballast.events.*.>", "ballast.node.*.orders", ">")

	replies, err := ann.SubscribeSync("_INBOX.>")
	if err := errors.Join(err, ann.Flush()); err != nil {
		t.Fatal(err)
	}
	bob.expect("ballast.api.j%2Edoe.submit", heldJob, `"job":"1"`)
	ann.expect("ballast.api.ann.cancel", `{"jobs": [{"job": 1}]}`, "ERROR_CODE_DENIED")
	if first, err := replies.NextMsg(clustertest.Patience); err != nil || !strings.Contains(string(first.Data), "DENIED") {
		t.Errorf("the first reply that ann saw is not her own: %v, %v", first, err)
	}
	ann.expect("ballast.api.ann.submit", strings.Repeat(" ", api.MaxRequestBytes+1), "ERROR_CODE_LIMIT")

	// An answer cannot be steered into the log: the next start would refuse it as damaged.
	for _, subject := range []string{"ballast.api.ann.cluster", "ballast.intake.ann"} {
		if err := ann.PublishRequest(subject, string(bus.Log), nil); err != nil {
			t.Fatal(err)
		}
	}
	ann.expect("ballast.api.ann.revoke-credential", `{"id_or_name": "j.doe"}`, "ERROR_CODE_NOT_FOUND")
	c.Run("ballast", "credentials", "revoke", "ann")
	c.Eventually("ann is cut off", ann.IsClosed)
	bob.expect("ballast.api.j%2Edoe.cluster", "", "j.doe")
	c.Restart(syscall.SIGKILL)
	if _, err := dialBus(t, c, annFile); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("after a revocation and a restart: %v", err)
	}
	if list := c.Run("ballast", "credentials", "list"); strings.Count(list, "revoked") != 1 || strings.Count(list, "valid") != 1 {
		t.Errorf("the list:\n%s", list)
	}
}

func TestAUserMakesOnlyTheirOwnCredentials(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	nobody := c.As("nobody")
	for _, args := range [][]string{{"create", "root"}, {"create", "--all-events"}, {"create", "--account", "nobody"}, {"invite", "nobody"}} {
		nobody.Refused("only an admin", "ballast", append([]string{"credentials"}, args...)...)
	}
	brief := onBus(t, c, nobody.Credentials())
	brief.expect("ballast.api.nobody.submit", fmt.Sprintf(`{"job": {"submit_dir": %q, "script": "id -un >who"}}`, c.Work), `"job":"1"`)
	if c.Run("ballast", "wait", "1"); c.Read("who") != "nobody\n" {
		t.Errorf("the job ran as %q", c.Read("who"))
	}
	expired := nobody.Credentials("--valid", "1s")
	c.Eventually("the credentials expire", func() bool { _, err := dialBus(t, c, expired); return err != nil })
}

func TestAPortalActsForItsAccountsMembers(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	c.Refused("no account", "ballast", "credentials", "create", "--account", "climate")
	change := func(changes string) {
		t.Helper()
		request := &pb.AccountChanged{}
		if err := api.Unmarshal("", []byte(changes), request); err != nil {
			t.Fatal(err)
		}
		if _, err := client.Call(t.Context(), c.Client, api.ChangeAccounts, request); err != nil {
			t.Fatal(err)
		}
	}
	change(`{"changes": [{"account": "climate", "set": {}}, {"account": "climate", "set_member": {"user": "ann"}}, {"account": "climate", "set_member": {"user": "root"}}]}`)
	portal := onBus(t, c, c.Credentials("--account", "climate"))
	portal.expect("ballast.api.ann.submit", heldJob, `"job":"1"`)
	portal.expect("ballast.api.bob.submit", heldJob, "members of account climate")
	portal.expect("ballast.api.root.cluster", "", "never acts as one")
	portal.cannotPublish("ballast.api.ann.create-credential", "ballast.portal.other.api.bob.submit")
	portal.expect("ballast.intake.bob", heldJob, "BALLAST_INTAKE")
	portal.expect("ballast.intake.ann", heldJob, "BALLAST_INTAKE")
	c.Eventually("the member's job is queued", func() bool { return len(c.Steps()) == 2 })
	for _, step := range c.Steps() {
		if step.Job.GetUser() != "ann" {
			t.Errorf("the portal queued a job of %s", step.Job.GetUser())
		}
	}
	change(`{"changes": [{"account": "climate", "set_member": {"user": "bob"}}]}`)
	portal.expect("ballast.api.bob.submit", heldJob, `"job":"3"`)
}

func TestTheIntakeKeepsJobsWhileServicesAreDown(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Serve("bus")
	dispatcher, submit := c.Serve("dispatcher"), c.Serve("submit")
	c.Serve("gateway")
	ann := onBus(t, c, c.Credentials("ann"))
	dispatcher.End(syscall.SIGKILL)
	submit.End(syscall.SIGKILL)
	const jobs = 20
	for i := range jobs {
		job := strings.Replace(heldJob, `{"job": {`, fmt.Sprintf(`{"job": {"name": "%d", `, i+1), 1)
		if err := ann.Publish("ballast.intake.ann", []byte(job)); err != nil {
			t.Fatal(err)
		}
	}
	ann.expect("ballast.intake.ann", `{"idempotency_key": "empty", "job": {}}`, "BALLAST_INTAKE")
	c.Serve("submit")
	c.Serve("dispatcher")

	services, refusal := onBus(t, c, filepath.Join(c.Dir, bus.CredentialsFile)), &pb.IntakeRefused{}
	c.Eventually("the refusal is stored", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		stream, err := services.JS.Stream(ctx, bus.RefusedStream.Name)
		if err != nil {
			return false
		}
		stored, err := stream.GetMsg(ctx, 1)
		return err == nil && proto.Unmarshal(stored.Data, refusal) == nil
	})
	if refusal.GetUser() != "ann" || refusal.GetIdempotencyKey() != "empty" || refusal.GetError().GetCode() != pb.Invalid {
		t.Errorf("the refusal is %v", refusal)
	}
	steps := c.Steps()
	for _, step := range steps {
		if step.Job.GetName() != fmt.Sprint(step.Job.GetId()) {
			t.Errorf("job %d was published as number %s", step.Job.GetId(), step.Job.GetName())
		}
	}
	if len(steps) != jobs {
		t.Errorf("%d jobs are queued, of %d", len(steps), jobs)
	}
}
