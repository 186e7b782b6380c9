package clustertest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Exit           int
}

// Command prepares a command to run in Work, with Ballast's commands first on its PATH.
func (c *Cluster) Command(name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	c.t.Cleanup(cancel)
	return c.command(ctx, name, args...)
}

func (c *Cluster) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	if own, err := exec.LookPath(filepath.Join(Bin, name)); err == nil {
		name = own
	}
	command := exec.CommandContext(ctx, name, args...)
	command.Dir = c.Work
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "BALLAST_") })
	command.Env = slices.Concat(inherited, []string{"PATH=" + Bin + ":" + os.Getenv("PATH"), "PWD=" + c.Work, "BALLAST_SOCKET=" + c.Client.Socket}, c.Env)
	if c.user != nil {
		command.Env = append(command.Env, "USER="+c.user.Name, "LOGNAME="+c.user.Name, "HOME="+c.user.Home)
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: c.user.UID, Gid: c.user.GID, Groups: c.user.Groups}}
	}
	return command
}

// Pipe runs a command with text on its standard input, whatever its exit status.
func (c *Cluster) Pipe(input, name string, args ...string) Result {
	c.t.Helper()
	var stdout, stderr strings.Builder
	command := c.Command(name, args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(c.t, err)
	}
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// Try runs a command, whatever its exit status.
func (c *Cluster) Try(name string, args ...string) Result {
	c.t.Helper()
	return c.Pipe("", name, args...)
}

// Run runs a command that must succeed, and returns its standard output.
func (c *Cluster) Run(name string, args ...string) string {
	c.t.Helper()
	result := c.Try(name, args...)
	if result.Exit != 0 {
		c.t.Fatalf("%s %q: exit status %d\n%s%s", name, args, result.Exit, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Refused runs a command that must fail, with an error that holds a text.
func (c *Cluster) Refused(text, name string, args ...string) {
	c.t.Helper()
	if result := c.Try(name, args...); result.Exit == 0 || !strings.Contains(result.Stderr, text) {
		c.t.Fatalf("%s %q: want a failure that says %q, got exit status %d\n%s%s", name, args, text, result.Exit, result.Stdout, result.Stderr)
	}
}

// Write makes a file in Work that every user can read and run, and returns its path.
func (c *Cluster) Write(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.Work, name)
	must(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
	// A child forked by another test while the file is open would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(c.t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

// Read returns a file in Work, or "" if there is none yet.
func (c *Cluster) Read(name string) string {
	c.t.Helper()
	content, err := os.ReadFile(filepath.Join(c.Work, name))
	if !errors.Is(err, os.ErrNotExist) {
		must(c.t, err)
	}
	return string(content)
}
