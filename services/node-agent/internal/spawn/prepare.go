package spawn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// preparation is all of a launch that touches the user's file systems. It comes before the fork,
// because a child that hangs before its exec stops the whole Go runtime.
type preparation struct {
	descriptors []uintptr
	opened      []int
	program     string
	// interpreter is what the program's #! line names.
	interpreter []string
}

func (p *preparation) close() {
	for _, fd := range p.opened {
		unix.Close(fd)
	}
}

func (p *preparation) make(ctx context.Context, c *Command) error {
	unix.Umask(int(c.Umask))
	dir, err := open(c.Dir, unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		err = unix.Fchdir(dir)
		unix.Close(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot enter the directory %s: %w", c.Dir, err)
	}
	for i, file := range c.Files {
		// A launch given up during a hang must not go on to empty a later attempt's output.
		if err := ctx.Err(); err != nil {
			return err
		}
		switch {
		case file.Open != nil:
			p.descriptors = append(p.descriptors, file.Open.Fd())
		case i == unix.Stderr && (file == c.Files[unix.Stdout] || file.Path == "/dev/stdout"):
			p.descriptors = append(p.descriptors, p.descriptors[unix.Stdout])
		default:
			if err := p.openStream(file); err != nil {
				return fmt.Errorf("cannot open the %s file %s: %w", [...]string{"input", "output", "error"}[i], file.Path, err)
			}
		}
	}
	if err := p.find(c); err != nil {
		return &ProgramError{Program: c.Args[0], Err: err}
	}
	return nil
}

// ProgramError says that the program is missing or cannot be run.
type ProgramError struct {
	Program string
	Err     error
}

func (e *ProgramError) Error() string { return fmt.Sprintf("cannot run %s: %v", e.Program, e.Err) }
func (e *ProgramError) Unwrap() error { return e.Err }

var errProc = errors.New("files in /proc, and links to open files there, are not allowed")

var procDevice = sync.OnceValue(func() uint64 {
	var stat unix.Stat_t
	_ = unix.Stat("/proc", &stat) // the starter cannot run without it
	return stat.Dev
})

// open refuses to go through /proc, where the kernel lets a process at its own files whoever it acts for.
func open(path string, flags int) (int, error) {
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_MAGICLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o666
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, how)
	for errors.Is(err, unix.EINTR) {
		fd, err = unix.Openat2(unix.AT_FDCWD, path, how)
	}
	if errors.Is(err, unix.ELOOP) {
		return -1, fmt.Errorf("%w (%w)", err, errProc)
	}
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	switch {
	case err != nil:
	case stat.Dev == procDevice():
		err = errProc
	case stat.Mode&unix.S_IFMT == unix.S_IFDIR && flags&unix.O_DIRECTORY == 0:
		err = unix.EISDIR
	default:
		return fd, nil
	}
	unix.Close(fd)
	return -1, err
}

// openStream does not wait for the other end of a named pipe: that would let a user hold threads for good.
func (p *preparation) openStream(file File) error {
	fd, err := open(file.Path, file.Flags|unix.O_NOCTTY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	p.opened, p.descriptors = append(p.opened, fd), append(p.descriptors, uintptr(fd))
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, file.Flags&unix.O_APPEND)
	return err
}

func (p *preparation) find(c *Command) error {
	name := c.Args[0]
	if strings.Contains(name, "/") {
		return p.choose(name)
	}
	var dirs []string
	if c.SearchDir {
		dirs = []string{c.Dir}
	}
	if i := slices.IndexFunc(c.Env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") }); i >= 0 {
		dirs = append(dirs, filepath.SplitList(c.Env[i][len("PATH="):])...)
	}
	var refused error
	for _, dir := range dirs {
		if dir == "" {
			dir = "."
		}
		err := p.choose(dir + "/" + name)
		if err == nil || p.interpreter != nil {
			return err
		}
		if refused == nil && errors.Is(err, unix.EACCES) && unix.Faccessat(unix.AT_FDCWD, dir+"/"+name, unix.F_OK, unix.AT_EACCESS) == nil {
			refused = fmt.Errorf("%s/%s: %w", dir, name, err)
		}
	}
	if refused != nil {
		return refused
	}
	return fmt.Errorf("%w in %s", unix.ENOENT, strings.Join(dirs, ":"))
}

func (p *preparation) choose(path string) error {
	head, err := peek(path)
	if err != nil {
		return err
	}
	p.program, p.interpreter = path, Interpreter(head)
	if p.interpreter == nil {
		return nil
	}
	if line, _, _ := bytes.Cut(head, []byte("\n")); bytes.HasSuffix(line, []byte("\r")) {
		return errors.New("its lines end in CR LF: convert it with dos2unix")
	}
	if _, err := peek(p.interpreter[0]); err != nil {
		return fmt.Errorf("its interpreter %s: %w", p.interpreter[0], err)
	}
	return nil
}

// peek checks that a program may be run, and returns its first bytes if it may also be read.
func peek(path string) ([]byte, error) {
	if err := unix.Faccessat(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS); err != nil {
		return nil, err
	}
	fd, err := open(path, os.O_RDONLY|unix.O_NOCTTY|unix.O_NONBLOCK)
	if errors.Is(err, unix.EACCES) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	head := make([]byte, 256)
	n, err := unix.Read(fd, head)
	return head[:max(n, 0)], err
}

// Interpreter reads a #! line as the kernel does: a program, and at most one argument. It returns nil if there is none.
func Interpreter(script []byte) []string {
	line, _, _ := bytes.Cut(bytes.TrimPrefix(script, []byte("\ufeff")), []byte("\n"))
	line, found := bytes.CutPrefix(line, []byte("#!"))
	command := strings.TrimSpace(string(line))
	if !found || command == "" {
		return nil
	}
	if blank := strings.IndexAny(command, " \t"); blank >= 0 {
		return []string{command[:blank], strings.TrimSpace(command[blank:])}
	}
	return []string{command}
}

func (p *preparation) exec(c *Command, sys *syscall.SysProcAttr) (int, error) {
	attr := &syscall.ProcAttr{Env: c.Env, Files: p.descriptors, Sys: sys}
	under := func(command ...string) (int, error) {
		return syscall.ForkExec(command[0], slices.Concat(command, []string{p.program}, c.Args[1:]), attr)
	}
	var pid int
	var err error
	if len(c.Limiter) > 0 {
		pid, err = under(c.Limiter...)
	} else if pid, err = syscall.ForkExec(p.program, c.Args, attr); errors.Is(err, unix.ENOEXEC) {
		pid, err = under("/bin/sh") // as execvp does with a script that has no #! line
	}
	if err != nil {
		return 0, &ProgramError{Program: p.program, Err: err}
	}
	return pid, nil
}
