package replicated

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// patience is far longer than a start or a stop takes.
const patience = 90 * time.Second

// Process is one ballastd of a cluster.
type Process struct {
	Name string
	// Command runs ballastd. It may be changed between starts, to another build or to a wrapper that execs one.
	Command []string

	cluster   *Cluster
	env, args []string
	command   *exec.Cmd
	ended     chan struct{}
}

func (p *Process) logPath() string { return filepath.Join(p.cluster.Dir, p.Name+".log") }

// Log is what it has written to standard error, in all its runs.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath()) // one that never started has written nothing
	return string(text)
}

// Start runs it, or runs it again, and waits until it is ready.
func (p *Process) Start(ctx context.Context) error {
	log, err := os.OpenFile(p.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := p.cluster.command(context.Background(), p.env, p.Command[0], slices.Concat(p.Command[1:], p.args)...)
	// In a group of its own, an interrupt does not reach it before its jobs are cancelled.
	command.Stderr, command.SysProcAttr = log, &syscall.SysProcAttr{Setpgid: true}
	stdout, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return err
	}
	ready, ended := make(chan string, 1), make(chan struct{})
	p.command, p.ended = command, ended
	go func() {
		lines := bufio.NewReader(stdout)
		first, _ := lines.ReadString('\n') // an early end leaves it empty
		ready <- first
		_, _ = io.Copy(io.Discard, lines)
		_ = command.Wait() // the log says why
		close(ended)
	}()
	select {
	case line := <-ready:
		if strings.HasPrefix(line, "ready") {
			return nil
		}
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return fmt.Errorf("%s did not get ready:\n%s", p.Name, p.Log())
}

// Running is also true while it is paused.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return p.command != nil
	}
}

// Signal does nothing to one that has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = p.command.Process.Signal(signal) // it may have ended just now
	}
}

// End sends a signal, and waits for the process to end.
func (p *Process) End(signal syscall.Signal) {
	if !p.Running() {
		return
	}
	p.Signal(signal)
	p.Signal(syscall.SIGCONT)
	defer time.AfterFunc(patience, func() { p.Signal(syscall.SIGKILL) }).Stop()
	<-p.ended
}

// PID is that of its last run.
func (p *Process) PID() int { return p.command.Process.Pid }
