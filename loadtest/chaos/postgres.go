package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/ballast-sched/ballast/pkg/databasetest"
	"github.com/ballast-sched/ballast/pkg/users"
)

// postgres is a PostgreSQL server on a host and a disk of its own.
type postgres struct {
	bin, dir string
	enter    []string
	process  *os.Process
	ended    chan struct{}
}

func newPostgres(ctx context.Context, dir string, enter []string) (*postgres, error) {
	owner, ownerErr := new(users.Directory).ByName("postgres")
	bin, err := databasetest.Programs()
	if err := errors.Join(err, ownerErr); err != nil {
		return nil, err
	}
	p := &postgres{bin: bin, dir: dir, enter: append(enter, fmt.Sprint("--setuid=", owner.UID), fmt.Sprint("--setgid=", owner.GID))}
	if err := os.Chown(dir, int(owner.UID), int(owner.GID)); err != nil {
		return nil, err
	}
	if output, err := p.command("initdb", "--auth=trust", "--username=ballast", "--encoding=UTF8", "--locale=C").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	if err := os.WriteFile(filepath.Join(dir, "pg_hba.conf"), []byte("host all all samenet trust\n"), 0o600); err != nil {
		return nil, err
	}
	return p, p.Start(ctx)
}

func (p *postgres) command(name string, args ...string) *exec.Cmd {
	command := exec.Command(p.enter[0], slices.Concat(p.enter[1:], []string{filepath.Join(p.bin, name), "-D", p.dir}, args)...)
	command.Dir = "/"
	return command
}

func (p *postgres) Start(context.Context) error {
	log, err := os.OpenFile(p.dir+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := p.command("postgres", "-h", "*", "-k", "", "-c", "max_wal_size=128MB")
	if command.Stderr = log; command.Start() != nil {
		return fmt.Errorf("cannot run %v", command)
	}
	ended := make(chan struct{})
	p.process, p.ended = command.Process, ended
	go func() {
		_ = command.Wait() // the log says why
		close(ended)
	}()
	return nil
}

func (p *postgres) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Signal reaches the server's children too, each of which has a session of its own.
func (p *postgres) Signal(signal syscall.Signal) {
	if p.process.Signal(syscall.SIGSTOP) != nil { // so that it starts no more
		return
	}
	all, _ := procfs.AllProcs() // /proc is this run's own mount
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.PPID == p.process.Pid {
			_ = syscall.Kill(process.PID, signal) // it may have ended just now
		}
	}
	_ = p.process.Signal(signal) // a stopped process is still there
}
