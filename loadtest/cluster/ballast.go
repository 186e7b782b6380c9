package cluster

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const ballastPatience = time.Minute

// Log is the file that takes ballastd's standard error.
func (c *Cluster) Log() string { return filepath.Join(filepath.Dir(c.Dir), "ballastd.log") }

func (c *Cluster) startBallast(ctx context.Context, options Options) error {
	bin, err := filepath.Abs(cmp.Or(options.Bin, "bin"))
	if err != nil {
		return err
	}
	c.Env = append(c.Env, "PATH="+bin+":"+os.Getenv("PATH"), "BALLAST_SOCKET="+filepath.Join(c.Dir, "ballast.sock"))
	log, err := os.Create(c.Log())
	if err != nil {
		return err
	}
	defer log.Close()
	daemon := exec.Command(filepath.Join(bin, "ballastd"), append([]string{
		"up", "--dir", c.Dir, "--nodes", strconv.Itoa(options.Nodes), "--cpus", strconv.Itoa(options.CPUs),
	}, options.Args...)...)
	daemon.Env = append(os.Environ(), options.Env...)
	// In a group of its own, it is still there to cancel its jobs after an interrupt.
	daemon.Stderr, daemon.SysProcAttr = log, &syscall.SysProcAttr{Setpgid: true}
	stdout, err := daemon.StdoutPipe()
	if err != nil {
		return err
	}
	if err := daemon.Start(); err != nil {
		return fmt.Errorf("%w; run `make build` first", err)
	}
	c.stop = func() error { return c.stopBallast(daemon) }
	c.restart = func(ctx context.Context) error {
		if err := daemon.Process.Kill(); err != nil {
			return err
		}
		_ = daemon.Wait() // reports the kill
		return c.startBallast(ctx, options)
	}

	ctx, cancel := context.WithTimeout(ctx, ballastPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { stdout.Close() })()
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "ready") {
			go io.Copy(io.Discard, stdout) //nolint:errcheck // ends when the daemon does
			return nil
		}
	}
	said, _ := os.ReadFile(c.Log())
	return errors.Join(fmt.Errorf("ballastd never said it was ready: %s", said), ctx.Err())
}

// KillAndRestart ends Ballast with SIGKILL, and returns once it takes jobs again.
func (c *Cluster) KillAndRestart(ctx context.Context) error { return c.restart(ctx) }

func (c *Cluster) stopBallast(daemon *exec.Cmd) error {
	ctx, cancel := context.WithTimeout(context.Background(), ballastPatience)
	defer cancel()
	c.cancelJobs(ctx)
	defer context.AfterFunc(ctx, func() { _ = daemon.Process.Kill() })()
	_ = daemon.Process.Signal(syscall.SIGTERM) // Wait reports a daemon that has already gone
	return daemon.Wait()
}

// cancelJobs ends the jobs, which would outlive the daemon. It fails, harmlessly, if the daemon never came up.
func (c *Cluster) cancelJobs(ctx context.Context) {
	gateway := client.New(c.Getenv("BALLAST_SOCKET"))
	all := &pb.ControlRequest{Selection: &pb.Selection{Mine: true}, Action: &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}}
	if cancelled, _ := gateway.Control(ctx, all); cancelled > 0 {
		_, _ = gateway.Wait(ctx, &pb.WaitRequest{})
	}
}
