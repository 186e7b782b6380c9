// Package cluster starts private Ballast, Slurm and HTCondor clusters on loopback, for measurements.
package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// System is a scheduler.
type System string

// The systems.
const (
	Ballast  System = "ballast"
	Slurm    System = "slurm"
	HTCondor System = "htcondor"
)

// Systems lists them, Ballast first.
func Systems() []System { return []System{Ballast, Slurm, HTCondor} }

// DefaultParent is on a real disk, where fsync has its true cost; /tmp often is not.
const DefaultParent = "/var/tmp"

// Options say what to start. The zero value is one node of 64 CPUs.
type Options struct {
	Nodes, CPUs int
	// Args are added to `ballastd up`, or to the start command of the peer's script in peers/.
	Args []string
	// Env is added to the environment of ballastd.
	Env []string
	// Bin holds Ballast's commands. Default: bin.
	Bin string
	// Parent is where the cluster's directory is made.
	Parent string
}

// Cluster is a running cluster.
type Cluster struct {
	System System
	// Dir holds the cluster's own files, and Work is where its commands run. Stop removes both.
	Dir, Work string
	// Env is the whole environment of its commands. It is small, because sbatch copies it into every job.
	Env []string

	owner *syscall.Credential // nil for the caller
	stop  func() error
	// restart kills and starts Ballast's server.
	restart func(context.Context) error
}

// Start installs a peer if need be, starts the system and returns once it takes jobs.
func Start(ctx context.Context, system System, options Options) (*Cluster, error) {
	options.Nodes, options.CPUs = cmp.Or(options.Nodes, 1), cmp.Or(options.CPUs, 64)
	root, err := os.MkdirTemp(cmp.Or(options.Parent, DefaultParent), "loadtest-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		System: system, Dir: filepath.Join(root, "cluster"), Work: filepath.Join(root, "work"),
		Env: []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")}, stop: func() error { return nil },
	}
	if err = errors.Join(os.Chmod(root, 0o755), os.Mkdir(c.Work, 0o755)); err == nil {
		if system == Ballast {
			err = c.startBallast(ctx, options)
		} else {
			err = c.startPeer(ctx, options)
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", system, err), c.Stop())
	}
	return c, nil
}

// Stop ends the cluster and its jobs, and removes its files.
func (c *Cluster) Stop() error {
	if err := c.stop(); err != nil {
		return fmt.Errorf("stopping %s in %s: %w", c.System, c.Dir, err)
	}
	return os.RemoveAll(filepath.Dir(c.Dir))
}

// Command prepares one of the cluster's commands, or any other on its PATH, to run in Work.
func (c *Cluster) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, c.find(name), args...)
	command.Dir, command.Env = c.Work, c.Env
	command.SysProcAttr = &syscall.SysProcAttr{Credential: c.owner}
	return command
}

// Run runs a command and returns its standard output. An error holds its standard error.
func (c *Cluster) Run(ctx context.Context, name string, args ...string) (string, error) {
	return output(c.Command(ctx, name, args...))
}

// Write makes an executable file in Work and returns its path.
func (c *Cluster) Write(name, content string) (string, error) {
	path := filepath.Join(c.Work, name)
	return path, os.WriteFile(path, []byte(content), 0o755)
}

// Getenv returns one of Env's variables.
func (c *Cluster) Getenv(name string) string {
	for _, entry := range slices.Backward(c.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// find looks on the cluster's PATH: Ballast and Slurm both have an sbatch.
func (c *Cluster) find(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range filepath.SplitList(c.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	return name
}

func output(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", filepath.Base(command.Path), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(stdout), err
}
