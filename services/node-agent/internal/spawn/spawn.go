// Package spawn starts a process as a user, with no program in between.
//
// The work is done on threads set aside for it. Each has a directory and a umask of its own, and
// takes on the user's identity to open files, so it has that user's rights and no more. A hung
// file system stalls one such thread and nothing else.
package spawn

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/users"
	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
)

// Command describes a process.
type Command struct {
	// User is nil for this process's own.
	User *users.User
	// Args[0] is looked for on the PATH in Env, and before that in Dir if SearchDir is set.
	Args      []string
	SearchDir bool
	Env       []string
	Dir       string
	Umask     uint32
	// Files become the descriptors from 0 up.
	Files []File
	// Terminal makes descriptor 0 the controlling terminal.
	Terminal bool
	// Limiter is a command to run the program under, once it has been found.
	Limiter []string
	// Box is nil for a process that belongs to no job.
	Box contain.Box
}

// File is an open file, or a path to open with the user's rights.
type File struct {
	Open *os.File
	Path string
	// Flags are os.O_RDONLY or those of Output.
	Flags int
}

// Output is a file to write, which may be shared with other processes.
func Output(path string, keep bool) File {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !keep {
		flags |= os.O_TRUNC
	}
	return File{Path: path, Flags: flags}
}

// ErrNode marks a failure that no other command would have escaped.
var ErrNode = errors.New("cannot start processes")

// Start returns when the process runs, or ctx ends. After an error there is no process, and never will be.
func Start(ctx context.Context, command *Command) (*Process, error) {
	l := &launch{Command: command, ctx: ctx, done: make(chan struct{}), quota: quotaOf(command.User)}
	select {
	case l.quota <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case idleThreads <- l:
	default:
		go serveThread(l)
	}
	select {
	case <-l.done:
	case <-ctx.Done():
		if l.settled.CompareAndSwap(false, true) {
			return nil, context.Cause(ctx)
		}
		<-l.done
	}
	return l.process, l.err
}

type launch struct {
	*Command
	ctx context.Context
	// settled is set by the thread as it forks or by the caller as it gives up, whichever is first.
	settled atomic.Bool
	done    chan struct{}
	quota   chan struct{}
	process *Process
	err     error
}

var idleThreads = make(chan *launch)

// threadsPerUser bounds what a hung file system can take. Past it, that user's other launches wait too.
const threadsPerUser = 128

var quotas sync.Map // by user id

func quotaOf(user *users.User) chan struct{} {
	uid := int64(-1)
	if user != nil {
		uid = int64(user.UID)
	}
	quota, _ := quotas.LoadOrStore(uid, make(chan struct{}, threadsPerUser))
	return quota.(chan struct{}) //nolint:forcetypeassert // stored above
}

// serveThread never ends: the children of a thread that exits would pass to the main one, and be taken for orphans.
func serveThread(l *launch) {
	runtime.LockOSThread()
	unshared := unix.Unshare(unix.CLONE_FS)
	for ; ; l = <-idleThreads {
		if unshared != nil {
			l.err = fmt.Errorf("%w: unshare(CLONE_FS): %w", ErrNode, unshared)
		} else {
			l.process, l.err = l.run()
		}
		close(l.done)
		<-l.quota
		_ = unix.Chdir("/") // so that the job's file system can be unmounted
	}
}

func (l *launch) run() (*Process, error) {
	var prepared preparation
	defer prepared.close()
	if err := asUser(l.User, func() error { return prepared.make(l.ctx, l.Command) }); err != nil {
		return nil, err
	}
	if !l.settled.CompareAndSwap(false, true) {
		return nil, l.ctx.Err()
	}
	pidfd := -1
	fork := func(attr *syscall.SysProcAttr) (int, error) {
		attr.Setsid, attr.Setctty, attr.PidFD = true, l.Terminal, &pidfd
		if switchesTo(l.User) {
			attr.Credential = &syscall.Credential{Uid: l.User.UID, Gid: l.User.GID, Groups: l.User.Groups}
		}
		return prepared.exec(l.Command, attr)
	}
	var pid int
	var err error
	if l.Box != nil {
		pid, err = l.Box.Start(fork)
	} else {
		pid, err = fork(&syscall.SysProcAttr{})
	}
	if errors.Is(err, contain.ErrEnter) {
		return nil, fmt.Errorf("%w: %w", ErrNode, err)
	}
	if err != nil {
		return nil, err
	}
	return watch(pid, pidfd, l.Box), nil
}
