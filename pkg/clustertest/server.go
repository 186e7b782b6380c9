package clustertest

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Server is a ballastd process.
type Server struct {
	Process *exec.Cmd
	// Ready is the line with which it said so.
	Ready   string
	logPath string
	ended   chan struct{}
}

// Serve starts `ballastd ARGS --dir Dir` and waits until it is ready. It is stopped when the test
// ends, and its log is shown if the test has failed.
func (c *Cluster) Serve(args ...string) *Server {
	c.t.Helper()
	log, err := os.CreateTemp(c.t.TempDir(), "log")
	must(c.t, err)
	defer log.Close()
	command := c.command(context.Background(), "ballastd", append([]string{args[0], "--dir", c.Dir}, args[1:]...)...)
	command.Stderr = log
	stdout, err := command.StdoutPipe()
	must(c.t, err)
	must(c.t, command.Start())
	server := &Server{Process: command, logPath: log.Name(), ended: make(chan struct{})}
	ready := make(chan string, 1)
	go func() {
		lines := bufio.NewReader(stdout)
		first, _ := lines.ReadString('\n') // an early end leaves it empty
		ready <- first
		_, _ = io.Copy(io.Discard, lines)
		_ = command.Wait() // End reads the status
		close(server.ended)
	}()
	c.t.Cleanup(func() {
		if server.End(syscall.SIGTERM); c.t.Failed() {
			c.t.Logf("the log of ballastd %s:\n%s", args[0], server.Log())
		}
	})
	select {
	case server.Ready = <-ready:
	case <-time.After(Patience):
	}
	if !strings.HasPrefix(server.Ready, "ready") {
		c.t.Fatalf("ballastd %s did not get ready", args[0])
	}
	return server
}

// End sends a signal, waits for the process to end, and returns its exit status; -1 if it was killed.
func (s *Server) End(signal syscall.Signal) int {
	_ = s.Process.Process.Signal(signal) // it may have ended already
	select {
	case <-s.ended:
	case <-time.After(Patience):
		_ = s.Process.Process.Signal(syscall.SIGQUIT) // leaves its stacks in the log
		<-s.ended
	}
	return s.Process.ProcessState.ExitCode()
}

// Log is what the server has written to standard error.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath) // shown to help, never relied on to be whole
	return string(text)
}

func (s *Server) running() bool {
	select {
	case <-s.ended:
		return false
	default:
		return true
	}
}
