package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/replicated"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startReplicated returns the many-process form, and a shell on its services' host.
func startReplicated(t *testing.T, bin string) (*replicated.Cluster, *clustertest.Cluster) {
	t.Helper()
	c := clustertest.New(t)
	site, err := replicated.Start(t.Context(), replicated.Options{Bin: bin, Dir: c.Dir, Nodes: 2, CPUs: 2, Domains: 2})
	noError(t, err)
	t.Cleanup(func() {
		site.Stop()
		for _, p := range site.Processes("") {
			if t.Failed() || strings.Contains(p.Log(), "FSYNC") {
				t.Errorf("the log of %s:\n%s", p.Name, p.Log())
			}
		}
	})
	c.Dir, c.Client = site.Services(), client.New(site.Socket())
	return site, c
}

// `make failover` times these faults, and those of the bus.
func TestJobsOutliveFaultsAndARenewalOnAReplicatedCluster(t *testing.T) {
	t.Parallel()
	site, c := startReplicated(t, clustertest.Bin)
	on := func(node string) string { return fmt.Sprintf("#@ requirements = (Machine == %q)", node) }
	runOnBoth := func() {
		t.Helper()
		c.Run("ballast", "wait", fmt.Sprint(submitScript(t, c, on("node00"), "true")), fmt.Sprint(submitScript(t, c, on("node01"), "true")))
	}
	long := submitScript(t, c, "", "echo $$ >>long; "+untilReleased)
	c.Await(long, pb.StepState_STEP_STATE_RUNNING)

	if tasks := c.Run("srun", "--nodes=1", "--ntasks=1", "echo", "task"); tasks != "task\n" {
		t.Errorf("srun on a joined node printed %q", tasks)
	}

	schedulers := site.Processes("scheduler")
	for _, scheduler := range schedulers {
		scheduler.End(syscall.SIGKILL)
	}
	waiting := submitScript(t, c, "", "true")
	if step := c.Steps(waiting)[0]; step.Reason.GetCode() != pb.ReasonCode_REASON_CODE_NO_SCHEDULER {
		t.Errorf("with no scheduler, the new job is %v, for %v", step.GetState(), step.Reason)
	}
	noError(t, schedulers[0].Start(t.Context()))
	runOnBoth()
	handedOver := strings.Count(schedulers[0].Log(), "another scheduler takes")
	noError(t, schedulers[1].Start(t.Context()))
	c.Eventually("the newcomer gets a domain", func() bool { return strings.Count(schedulers[0].Log(), "another scheduler takes") > handedOver })
	site.ActiveDispatcher().End(syscall.SIGKILL)
	schedulers[0].End(syscall.SIGKILL)
	site.Processes("submit1")[0].End(syscall.SIGKILL)
	runOnBoth()

	c.Run("ballastd", "renew", "--dir", site.Dir, "--valid", "100000h")
	for _, server := range site.Processes("bus") {
		server.Signal(syscall.SIGHUP)
		c.Eventually("the server has its new certificate", func() bool { return strings.Contains(server.Log(), "read its settings again") })
	}
	conn, err := site.Connect()
	noError(t, err)
	defer conn.Close()
	if state, err := conn.TLSConnectionState(); err != nil || time.Until(state.PeerCertificates[0].NotAfter) < 99_000*time.Hour {
		t.Errorf("the bus does not show the new certificate: %v", err)
	}
	streams := conn.JS.ListStreams(t.Context())
	for stream := range streams.Info() {
		if stream.Config.Replicas != 3 {
			t.Errorf("stream %s has %d replicas", stream.Config.Name, stream.Config.Replicas)
		}
	}
	noError(t, errors.Join(streams.Err(), conn.CheckSync()))
	onBus(t, c, c.Credentials("ann")).expect("ballast.api.ann.cluster", "", `"caller":"ann"`)

	reports, err := conn.SubscribeSync(string(bus.Space))
	noError(t, err)
	_, err = reports.NextMsg(clustertest.Patience)
	noError(t, err)

	c.Write("release", "")
	if c.Run("ballast", "wait", "--all"); len(strings.Fields(c.Read("long"))) != 1 {
		t.Errorf("the long job ran as processes %q", c.Read("long"))
	}
}

// joinAs makes a host join, and returns its credentials file.
func joinAs(c *clustertest.Cluster, token, name string) string {
	dir := filepath.Join(c.Work, name)
	c.Run("ballastd", "join", token, "--name", name, "--dir", dir, "--no-start")
	return filepath.Join(dir, bus.CredentialsFile)
}

func TestANodeSpeaksOnlyForItself(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--policy", clustertest.New(t).Write("site.toml", "allow_root = true\nadmin_hosts = [\"n9\"]\n"))
	token := c.Run("ballast", "credentials", "invite", "n*")
	file := joinAs(c, token, "n1")
	for name, why := range map[string]string{"n1": "has joined already", "x1": "is for hosts named n*", "n9": "admin_hosts"} {
		c.Refused(why, "ballastd", "join", token, "--name", name, "--dir", t.TempDir())
	}
	c.Refused("not a whole invitation", "ballastd", "join", token[:len(token)/2], "--dir", t.TempDir())
	c.Refused("cannot run the dispatcher", "ballastd", "dispatcher", "--dir", filepath.Dir(file))

	node := onBus(t, c, file)
	node.cannotPublish("ballast.node.n2.report", "ballast.node.n2.register", "ballast.node.n1.orders", "ballast.api.ann.submit",
		"ballast.login.n1.api.ann.submit", string(bus.Log), string(bus.Commands), string(bus.Proposals), "$JS.API.DIRECT.GET.BALLAST_LOG", "_INBOX.service.call")
	node.cannotSubscribe("ballast.node.n2.orders", "ballast.node.*.orders", string(bus.Log), "ballast.appended", "_INBOX.>", "ballast.api.*.tasks.n2")
	node.expect("ballast.node.n1.api.ann.submit", heldJob, "users who have a job on it")
	node.expect("ballast.node.n1.api.root.cluster", "", "admin_hosts")

	// A node shares the log's account, so its answers must not go wherever it says.
	services := onBus(t, c, filepath.Join(c.Dir, bus.CredentialsFile))
	orders, err := services.SubscribeSync("ballast.node.n2.orders")
	noError(t, errors.Join(err, services.Flush()))
	for _, subject := range []string{"ballast.node.n1.heartbeat", "ballast.node.n1.api.root.cluster"} {
		noError(t, node.PublishRequest(subject, orders.Subject, nil))
		node.expect(subject, "", "{")
	}
	noError(t, services.Flush())
	if count, _, _ := orders.Pending(); count > 0 {
		t.Error("an answer to one node went to another as an order")
	}

	other := onBus(t, c, joinAs(c, token, "n2"))
	c.Run("ballast", "credentials", "revoke", "n1")
	c.Eventually("the node is cut off", node.IsClosed)
	other.expect("ballast.node.n2.heartbeat", "", "{")
	c.Restart(syscall.SIGKILL)
	if _, err := dialBus(t, c, file); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("after a revocation and a restart: %v", err)
	}
	onBus(t, c, joinAs(c, token, "n1"))
	c.Run("ballast", "credentials", "revoke", "n*")
	c.Refused("expired or been revoked", "ballastd", "join", token, "--name", "n3", "--dir", t.TempDir())
}

func TestALoginHostVouchesForAnAdminOnlyIfThePolicyNamesIt(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	login := *c
	login.Dir = filepath.Join(c.Work, "login")
	login.Client = client.New(filepath.Join(login.Dir, api.SocketName))
	login.Serve("join", c.Run("ballast", "credentials", "invite", "--login", "login1"), "--name", "login1")
	login.Refused("admin_hosts", "ballast", "jobs")
	c.Run("ballast", "policy", "apply", c.Write("site.toml", "admin_hosts = [\"login1\"]\n"))
	login.Run("ballast", "jobs")
	c.Run("ballast", "policy", "apply", c.Write("site.toml", "admins = [\"daemon\"]\n"))
	login.As("daemon").Refused("admin_hosts", "ballast", "jobs")
	nobody := login.As("nobody")
	nobody.Run("ballast", "wait", fmt.Sprint(submitScript(t, nobody, "", "true")))
}

func TestASitesOwnNATSIsUsedAndDoubted(t *testing.T) {
	t.Parallel()
	own, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, Username: "site", Password: "secret",
		JetStream: true, StoreDir: t.TempDir(), MaxPayload: bus.MaxPayload,
	})
	noError(t, err)
	own.Start()
	t.Cleanup(func() { own.Shutdown(); own.WaitForShutdown() })
	c := clustertest.New(t)
	c.Eventually("the site's bus is up", func() bool { return own.ReadyForConnections(time.Second) })
	c.Env = []string{"BALLAST_BUS_URL=nats://site:secret@" + own.Addr().String()}
	dispatcher := c.Serve("dispatcher")
	for _, service := range []string{"submit", "scheduler", "gateway", "node-agent"} {
		c.Serve(service)
	}
	c.Run("ballast", "wait", fmt.Sprint(submitScript(t, c, "", "true")))
	c.Refused("its admins issue credentials", "ballast", "credentials", "create")
	c.Eventually("the dispatcher warns", func() bool { return strings.Contains(dispatcher.Log(), "THE BUS MAY NOT FSYNC") })
}

func TestABusThatDoesNotSyncIsNamed(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	addresses, err := replicated.FreeAddresses(t.Context(), 2)
	noError(t, err)
	site := c.Dir
	for why, hosts := range map[string]string{"two cannot": "a,b", "used twice": "a,b,a", "not an address": "nats://a"} {
		c.Refused(why, "ballastd", "init", "--dir", site, "--bus", hosts)
	}
	c.Run("ballastd", "init", "--dir", site, "--bus", addresses[0], "--routes", addresses[1])
	c.Refused("not empty", "ballastd", "init", "--dir", site, "--bus", "a")
	path := filepath.Join(site, "bus1", "config", "nats.conf")
	config, err := os.ReadFile(path)
	noError(t, errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(config), "sync_interval: always", "", 1)), 0o600)))
	c.Dir = filepath.Join(site, "bus1")
	c.Serve("bus")
	c.Dir = filepath.Join(site, "services")
	dispatcher := c.Serve("dispatcher")
	c.Eventually("the dispatcher warns", func() bool { return strings.Contains(dispatcher.Log(), "THE BUS DOES NOT FSYNC") })
}

func TestNewJobsAreRefusedWhileMostOfTheLogsDisksAreFull(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	services := onBus(t, c, filepath.Join(c.Dir, bus.CredentialsFile))
	refusedWith := func(free map[string]int64) bool {
		for server, bytes := range free {
			noError(t, services.Send(bus.Space, &pb.DiskSpace{Server: server, FreeBytes: bytes}))
		}
		answer, err := services.Request("ballast.api.ann.submit", []byte(heldJob), clustertest.Patience)
		noError(t, err)
		return strings.Contains(string(answer.Data), "nearly full")
	}
	c.Eventually("two full disks of three stop new jobs", func() bool { return refusedWith(map[string]int64{"b": 0, "c": 0}) })
	c.Eventually("one does not", func() bool { return !refusedWith(map[string]int64{"b": 0, "c": 1 << 40}) })
}
