package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/api"
)

// place is the directory that holds a cluster's data, or one host's part of it.
type place string

func (p *place) addFlag(command *cobra.Command) {
	command.Flags().StringVar((*string)(p), "dir", cmp.Or(os.Getenv("BALLAST_DIR"), api.DefaultDir()), "the cluster's directory (BALLAST_DIR)")
}

// create makes the directory, open to users who must reach its socket. What is private has a mode of its own.
func (p *place) create() error {
	absolute, err := filepath.Abs(string(*p))
	if err != nil {
		return err
	}
	*p = place(absolute)
	defer unix.Umask(unix.Umask(0o022))
	return os.MkdirAll(absolute, 0o755)
}

func (p *place) path(parts ...string) string {
	return filepath.Join(append([]string{string(*p)}, parts...)...)
}

func (p *place) socket() string { return p.path(api.SocketName) }

// lock keeps a second bus off the directory until the file is closed or the process ends.
func (p *place) lock() (*os.File, error) {
	file, err := os.OpenFile(p.path("lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	// Not flock: a child would hold that between its fork and its exec, past this process's death.
	err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		err = fmt.Errorf("another ballastd is already running on %s: stop it first, or give another --dir", *p)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
