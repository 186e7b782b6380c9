package nodeagent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/pkg/unixsock"
	"github.com/ballast-sched/ballast/pkg/version"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
	"github.com/ballast-sched/ballast/services/node-agent/starter"
)

// greetingTimeout lets a starter clear up after one that died.
const greetingTimeout = time.Minute

// meetStarter connects to the node's starter, and starts one if there is none.
func meetStarter(ctx context.Context, dir string, settings *wire.Settings) (conn *wire.Conn, first *wire.FromStarter, err error) {
	// A starter that was about to exit hangs up.
	const tries = 5
	for try := range tries {
		var started *os.Process
		if conn, started, err = dialStarter(ctx, dir); err != nil {
			return nil, nil, err
		}
		first = &wire.FromStarter{}
		greeting, cancel := context.WithTimeout(ctx, greetingTimeout)
		stop := conn.InterruptWhen(greeting)
		if err = conn.Send(&wire.ToStarter{Settings: settings}); err == nil {
			err = conn.Receive(first)
		}
		stop()
		cancel()
		switch welcome := first.GetWelcome(); {
		case err != nil:
			if conn.Close(); started != nil && ctx.Err() == nil {
				_ = started.Kill() // it has no jobs yet, and may have ended
			}
		case welcome.GetError() != "":
			conn.Close()
			return nil, nil, errors.New(welcome.GetError())
		case try == 0 && welcome.GetVersion() != version.Version && len(welcome.GetRunning()) == 0:
			hangUp(conn) // an idle starter of another release makes way for ours
		default:
			return conn, first, nil
		}
	}
	return nil, nil, fmt.Errorf("the starter does not answer (%w): see %s", err, filepath.Join(dir, "starter.log"))
}

// hangUp returns once the starter has heard all that was sent and, if it has no jobs, has exited.
func hangUp(conn *wire.Conn) {
	defer conn.Close()
	if errors.Join(conn.CloseWrite(), conn.SetReadDeadline(time.Now().Add(5*time.Second))) == nil {
		_, _ = io.Copy(io.Discard, conn.UnixConn) // any results come again to the next agent
	}
}

func dialStarter(ctx context.Context, dir string) (_ *wire.Conn, started *os.Process, _ error) {
	socket := filepath.Join(dir, wire.AgentSocket)
	conn, err := unixsock.Dial(ctx, socket)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		conn, started, err = runStarter(ctx, dir, socket)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot reach the starter: %w", err)
	}
	return wire.NewConn(conn.(*net.UnixConn)), started, nil //nolint:forcetypeassert // it is a Unix socket
}

// runStarter connects first, so that the starter finds out if this process dies meanwhile.
func runStarter(ctx context.Context, dir, socket string) (net.Conn, *os.Process, error) {
	listener, err := unixsock.Listen(socket, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	inherited, err := listener.File()
	if err != nil {
		return nil, nil, err
	}
	defer inherited.Close()
	log, err := os.OpenFile(filepath.Join(dir, "starter.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer log.Close()
	executable, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	conn, err := unixsock.Dial(ctx, socket)
	if err != nil {
		return nil, nil, err
	}
	command := exec.Command(executable, starter.Command, dir)
	command.Dir, command.Stderr, command.ExtraFiles = "/", log, []*os.File{inherited}
	// A fork keeps one of Go's processors until the child's exec, so the starter needs a few, and no more.
	command.Env = append(os.Environ(), "GOMAXPROCS=4", "GOGC=200")
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		conn.Close()
		return nil, nil, err
	}
	go command.Wait() //nolint:errcheck // its end shows as the end of the connection
	return conn, command.Process, nil
}
