// Package replicated runs the many-machine form of a cluster on this machine, with the
// commands that a site would type. It serves `make cluster`, tests and fault runs.
package replicated

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Options say what to start.
type Options struct {
	// Bin holds the binaries. Dir must be new or empty.
	Bin, Dir string
	// Nodes join as node00, node01 and so on, and take turns among the domains.
	Nodes, CPUs, Domains int
	// Env is added to every process's.
	Env []string
	// Addresses are the three bus servers' for clients, then their three for one another. Default: free ports on loopback.
	Addresses []string
	// Prepare, if set, sees each process before its first start.
	Prepare func(*Process) error
}

// Cluster is three bus servers, two each of dispatcher, submit, scheduler and notifier, the other services, and the nodes.
// Its processes are named bus1, dispatcher2, gateway1, node00 and so on.
type Cluster struct {
	Options
	processes []*Process
}

// Services is the directory of the services, and of their gateway's socket.
func (c *Cluster) Services() string { return filepath.Join(c.Dir, "services") }

// Socket is the gateway's.
func (c *Cluster) Socket() string { return filepath.Join(c.Services(), api.SocketName) }

// Connect joins the bus as a service.
func (c *Cluster) Connect() (*bus.Conn, error) {
	access, err := bus.ReadAccess(c.Services())
	if err != nil {
		return nil, err
	}
	return access.Connect("observer")
}

// Start returns once every process is ready. After an error, none is left.
func Start(ctx context.Context, options Options) (c *Cluster, err error) {
	c = &Cluster{Options: options}
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	addresses := c.Addresses
	if addresses == nil {
		if addresses, err = FreeAddresses(ctx, 6); err != nil {
			return err
		}
	}
	if _, err := c.Run(ctx, "ballastd", "init", "--dir", c.Dir, "--bus", strings.Join(addresses[:3], ","), "--routes", strings.Join(addresses[3:], ",")); err != nil {
		return err
	}
	for _, name := range []string{"bus1", "bus2", "bus3"} {
		c.add(name, nil, "bus", "--dir", filepath.Join(c.Dir, name))
	}
	if err := c.startNew(ctx); err != nil {
		return err
	}
	for _, name := range []string{"dispatcher1", "submit1", "submit2", "scheduler1", "scheduler2", "accounting1", "notifier1", "notifier2", "gateway1"} {
		c.add(name, nil, name[:len(name)-1], "--dir", c.Services())
	}
	if err := c.startNew(ctx); err != nil {
		return err
	}
	token, err := c.Run(ctx, "ballast", "credentials", "invite", "node*")
	if err != nil {
		return err
	}
	c.add("dispatcher2", nil, "dispatcher", "--dir", c.Services())
	for i := range c.Nodes {
		name := fmt.Sprintf("node%02d", i)
		c.add(name, []string{
			"BALLAST_JOIN_TOKEN=" + token, "BALLAST_NODE_SHARES_MACHINE=true", "BALLAST_NODE_ENFORCE_DEFAULT_MEMORY=false",
			fmt.Sprint("BALLAST_NODE_CPUS=", c.CPUs), fmt.Sprint("BALLAST_NODE_DOMAIN=domain", i%cmp.Or(c.Domains, 1)),
		}, "join", "--name", name, "--dir", filepath.Join(c.Dir, name))
	}
	return c.startNew(ctx)
}

// FreeAddresses returns loopback addresses on which nothing listened just now.
func FreeAddresses(ctx context.Context, count int) (addresses []string, err error) {
	for range count {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

func (c *Cluster) command(ctx context.Context, env []string, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "BALLAST_SOCKET=") })
	command.Env = slices.Concat(inherited, c.Env, env)
	return command
}

// Run runs one of the binaries against the cluster, and returns its standard output.
func (c *Cluster) Run(ctx context.Context, program string, args ...string) (string, error) {
	output, err := c.command(ctx, []string{"BALLAST_SOCKET=" + c.Socket()}, filepath.Join(c.Bin, program), args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(exit.Stderr))
	}
	return strings.TrimSpace(string(output)), err
}

func (c *Cluster) add(name string, env []string, args ...string) {
	c.processes = append(c.processes, &Process{Name: name, Command: []string{filepath.Join(c.Bin, "ballastd")}, cluster: c, env: env, args: args})
}

func (c *Cluster) startNew(ctx context.Context) error {
	var starting errgroup.Group
	for _, p := range c.processes {
		if p.command != nil {
			continue
		}
		if c.Prepare != nil {
			if err := c.Prepare(p); err != nil {
				return errors.Join(err, starting.Wait())
			}
		}
		starting.Go(func() error { return p.Start(ctx) })
	}
	return starting.Wait()
}

// Processes lists those whose names begin with a prefix.
func (c *Cluster) Processes(prefix string) []*Process {
	return slices.DeleteFunc(slices.Clone(c.processes), func(p *Process) bool { return !strings.HasPrefix(p.Name, prefix) })
}

// ActiveDispatcher is the running one that last said that it leads; nil if there is none.
func (c *Cluster) ActiveDispatcher() (active *Process) {
	latest := ""
	for _, p := range c.Processes("dispatcher") {
		for line := range strings.Lines(p.Log()) {
			if p.Running() && strings.Contains(line, "the dispatcher leads") && line > latest { // lines begin with the time
				active, latest = p, line
			}
		}
	}
	return active
}

// LogLeader is the bus server that leads the job log's stream.
func (c *Cluster) LogLeader(ctx context.Context) (*Process, error) {
	conn, err := c.Connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, bus.LookTimeout)
	defer cancel()
	stream, err := conn.JS.Stream(ctx, "BALLAST_LOG")
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo().Cluster
	if info.Leader == "" || len(info.Replicas) != 2 || !info.Replicas[0].Current || !info.Replicas[1].Current {
		return nil, errors.New("the job log does not have three current copies")
	}
	return c.Processes(info.Leader)[0], nil
}

// Stop cancels the caller's jobs, which would outlive the cluster, and ends every process, the bus last.
func (c *Cluster) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	gateway := client.New(c.Socket())
	all := &pb.ControlRequest{Selection: &pb.Selection{Mine: true}, Action: &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}}
	if cancelled, _ := gateway.Control(ctx, all); cancelled > 0 { // a cluster that does not answer is stopped all the same
		_, _ = gateway.Wait(ctx, &pb.WaitRequest{})
	}
	for _, p := range slices.Backward(c.processes) {
		p.End(syscall.SIGTERM)
	}
}
