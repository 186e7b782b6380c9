// Package starter is the parent of a node's jobs. It is a process of its own, which the agent
// starts and which outlives it: it keeps the journal, records exits and enforces limits whether or
// not the cluster can be reached, and exits once it has neither agent nor jobs.
package starter

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/version"
	"github.com/ballast-sched/ballast/services/node-agent/internal/footprint"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// Command is the first argument with which the agent runs its own executable. The second is the
// node's directory, and descriptor 3 is a listening socket that the agent has connected to.
const Command = "starter"

func init() {
	// Only a lock taken here keeps the main goroutine on the main thread, which reapOrphans needs.
	if len(os.Args) > 1 && os.Args[1] == Command {
		runtime.LockOSThread()
	}
}

// Main runs the starter. It must be called from the main goroutine.
func Main(dir string) error {
	inherited := os.NewFile(3, "listener")
	listener, err := net.FileListener(inherited)
	inherited.Close()
	socket, isUnix := listener.(*net.UnixListener)
	if err != nil || !isUnix {
		return errors.New("the starter is run by the node agent, and not by hand")
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("cannot adopt orphans: %w", err)
	}
	if err := sealDescriptors(); err != nil {
		return err
	}
	// A signal that is caught here has its default action in jobs, even if it was ignored when we started.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT)
	done := make(chan error, 1)
	go func() { done <- serve(dir, socket) }()
	return reapOrphans(done)
}

// sealDescriptors keeps from jobs the open files that the agent inherited from whatever started it.
func sealDescriptors() error {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

// reapOrphans waits for the children of the main thread. Those are the adopted ones: every
// process started on purpose is the child of another thread, and is waited for by its owner.
func reapOrphans(done <-chan error) error {
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	for {
		select {
		case err := <-done:
			return err
		case <-children:
		}
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG|unix.WNOTHREAD, nil)
		}
		time.Sleep(10 * time.Millisecond) // most signals are for other threads' children
	}
}

// serve takes one agent at a time, so each has been heard out before the next learns what is held.
func serve(dir string, listener *net.UnixListener) error {
	agents := make(chan *wire.Conn)
	go acceptAll(listener, func(agent *wire.Conn) { agents <- agent })
	// The starter before this one may still be clearing up. The lock lasts until this process ends.
	lock, err := unix.Open(filepath.Join(dir, "starter.lock"), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err == nil {
		err = unix.Flock(lock, unix.LOCK_EX)
	}
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", dir, err)
	}

	agent, hello := <-agents, &wire.ToStarter{}
	if err := agent.Receive(hello); err != nil {
		return fmt.Errorf("the agent left without a word: %w", err)
	}
	n, err := openNode(dir, hello.GetSettings())
	if err != nil {
		return errors.Join(err, agent.Send(&wire.FromStarter{Welcome: &wire.Welcome{Version: version.Version, Error: err.Error()}}))
	}
	footprint.Trim()
	for {
		if hello.GetSettings() != nil {
			n.attend(agent, hello.GetSettings())
		}
		// An agent that has hung up waits for the close, which for an idle starter is its exit.
		if n.idle() {
			break
		}
		agent.Close()
		if agent = n.awaitAgent(agents); agent == nil {
			break
		}
		if agent.Receive(hello) != nil {
			hello.Reset()
		}
	}
	listener.Close()
	defer runtime.KeepAlive(agent)
	return n.close()
}
