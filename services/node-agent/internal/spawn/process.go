package spawn

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
)

// Process leads a session and a process group of its own.
type Process struct {
	Pid int
	// Done is closed once the process has ended and Status is set.
	Done   chan struct{}
	Status unix.WaitStatus

	// mu keeps a signal from going out after the id is free for reuse.
	mu     sync.Mutex
	reaped bool
}

// watch waits through the poller, so that a running process holds no thread.
func watch(pid, pidfd int, box contain.Box) *Process {
	p := &Process{Pid: pid, Done: make(chan struct{})}
	go func() {
		var usage unix.Rusage
		reap := func(uintptr) bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			ended, _ := unix.Wait4(pid, &p.Status, unix.WNOHANG, &usage)
			p.reaped = ended == pid
			return p.reaped
		}
		if poll(pidfd, reap) != nil {
			for !reap(0) {
				_ = unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) // only wakes the loop
			}
		}
		if box != nil {
			box.Exited(pid, &usage)
		}
		close(p.Done)
	}()
	return p
}

// poll calls done whenever a descriptor is readable until it returns true, and closes the descriptor.
func poll(fd int, done func(uintptr) bool) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK)
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	raw, rawErr := file.SyscallConn()
	if err = errors.Join(err, rawErr); err != nil {
		return err
	}
	return raw.Read(done)
}

// Signal signals the process alone, unless it has ended.
func (p *Process) Signal(signal syscall.Signal) { p.kill(p.Pid, signal) }

// SignalGroup signals the process and the rest of its group, unless it has ended.
func (p *Process) SignalGroup(signal syscall.Signal) { p.kill(-p.Pid, signal) }

func (p *Process) kill(target int, signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.reaped {
		_ = unix.Kill(target, signal) // fails only for a program that has made itself another user's
	}
}

// ExitCode is the code as a shell gives it, and the signal that ended the process, if one did.
func (p *Process) ExitCode() (code int32, signal syscall.Signal) {
	if p.Status.Signaled() {
		return 128 + int32(p.Status.Signal()), p.Status.Signal()
	}
	return int32(p.Status.ExitStatus()), 0
}
