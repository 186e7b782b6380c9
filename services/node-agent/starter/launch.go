package starter

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/users"
	"github.com/ballast-sched/ballast/services/node-agent/internal/spawn"
)

// launch sets the job up and, on its first node, starts its script.
func (j *job) launch(accepted *batch) error {
	if j.NodeIndex < 0 {
		return fmt.Errorf("the order gives %s no share of the job", j.settings.GetNode())
	}
	ctx := j.ctx
	if j.wallLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, j.wallLimit)
		defer cancel()
	}
	if err := j.findAccount(); err != nil {
		return err
	}
	if err := j.provide(); err != nil {
		return nodeFault{err}
	}
	command, err := j.scriptCommand()
	if err != nil {
		return err
	}
	if <-accepted.written; accepted.err != nil {
		return nodeFault{accepted.err}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if j.hooked = true; j.settings.GetProlog() != "" {
		if err := j.hook(j.ctx, "prolog", j.settings.GetProlog()); err != nil {
			return nodeFault{err}
		}
	}
	if j.NodeIndex == 0 && len(j.GetShares()) > 1 {
		if err := j.node.awaitPeers(ctx, j); err != nil {
			return err
		}
	}
	j.mu.Lock()
	j.door.open = true
	j.mu.announce()
	j.mu.Unlock()
	if command != nil {
		j.script, err = spawn.Start(ctx, command)
	}
	return err
}

func (j *job) findAccount() (err error) {
	j.Account, err = j.node.accounts.ByName(j.GetUser())
	switch {
	case errors.Is(err, users.ErrUnknown):
		// Were this the node's fault, one such user could drain every node.
		return fmt.Errorf("%w on %s: ask an admin for an account there", err, j.settings.GetNode())
	case err != nil:
		return nodeFault{err}
	case os.Getuid() != 0 && int(j.Account.UID) != os.Getuid():
		return fmt.Errorf("the agent of %s was not started as root, so it runs only its own user's jobs", j.settings.GetNode())
	}
	return nil
}

// provide gives the job its processors, GPUs, box and files.
func (j *job) provide() (err error) {
	if request := j.GetStep().GetRequest(); j.settings.GetEnforceDefaultMemory() || request.GetMemoryPerTaskMb()+request.GetMemoryPerNodeMb() > 0 {
		j.limits.MemoryBytes = j.Share().GetMemoryMb() << 20
	}
	var cpus []int
	for _, cpu := range j.settings.GetCpus() {
		cpus = append(cpus, int(cpu))
	}
	j.limits.CPUs = j.node.cpus.take(int(j.Share().GetCpus()), cpus)
	if err := j.provideGPUs(); err != nil {
		return err
	}
	if j.box, err = j.node.keeper.New(j.Tag, j.limits); err != nil {
		return fmt.Errorf("cannot make a cgroup: %w", err)
	}
	if j.TmpDir, err = j.node.scratch.privateDir(j.Account, "tmp-"+j.ID.String()); err != nil {
		return err
	}
	hosts := []byte(strings.Join(j.TaskHosts(), "\n") + "\n")
	hash := sha256.Sum256(hosts)
	j.HostFile, err = j.provideFile("hosts", hash[:], hosts)
	return err
}

func (j *job) provideFile(kind string, hash, content []byte) (string, error) {
	file := j.node.scratch.share(j.Account, kind, hash, content)
	j.files = append(j.files, file)
	return file.path, file.write()
}

func (j *job) provideGPUs() error {
	devices := j.settings.GetGpuDevices()
	if int(j.Share().GetGpus()) > len(devices) {
		return fmt.Errorf("the job was given %d GPUs, and the node has %d", j.Share().GetGpus(), len(devices))
	}
	all := make([]int, len(devices))
	for i := range all {
		all[i] = i
	}
	j.GPUs = j.node.gpus.take(int(j.Share().GetGpus()), all)
	slices.Sort(j.GPUs)
	for i, device := range devices {
		if !slices.Contains(j.GPUs, i) {
			j.limits.Denied = append(j.limits.Denied, device)
		}
	}
	j.VisibleGPUs = j.GPUs
	// NVIDIA's driver numbers only the devices that a process may open.
	if len(j.GPUs) > 0 && j.node.keeper.Cgroups() != nil && os.Getuid() == 0 && isNVIDIA(devices[0]) {
		j.VisibleGPUs = all[:len(j.GPUs)]
	}
	return nil
}

func isNVIDIA(device string) bool {
	const major = 195
	var stat unix.Stat_t
	return unix.Stat(device, &stat) == nil && unix.Major(stat.Rdev) == major
}

// command has what the script and the tasks of a job have in common.
func (j *job) command(args ...string) (*spawn.Command, error) {
	limiter, err := limiter(j.Launch().GetLimits())
	command := &spawn.Command{User: j.Account, Args: args, Umask: 0o022, Limiter: limiter, Box: j.box}
	if j.GetJob().Umask != nil {
		command.Umask = j.GetJob().GetUmask()
	}
	return command, err
}

// scriptCommand returns nil if there is no script to run on this node.
func (j *job) scriptCommand() (*spawn.Command, error) {
	launch := j.Launch()
	if j.NodeIndex > 0 || launch.GetInteractive() {
		return nil, nil
	}
	program := []string{j.Patterns().Expand(launch.GetExecutable())}
	if launch.GetExecutable() == "" {
		// The script is an argument and never the program: the kernel refuses to run a file that a
		// child forked during its writing still has open, or one on a noexec mount.
		path, err := j.provideFile("script", j.GetScriptHash(), j.source)
		if err != nil {
			return nil, nodeFault{err}
		}
		program = append(j.interpreter(), path)
	}
	command, err := j.command(slices.Concat(j.GetWrapper(), program, j.Arguments())...)
	paths, keep := j.Paths(), launch.GetAppend() || j.ID.Attempt > 1
	command.SearchDir = launch.GetExecutable() != "" && len(j.GetWrapper()) == 0
	command.Env, command.Dir = j.Script(), paths.Directory
	command.Files = []spawn.File{{Path: paths.Input}, spawn.Output(paths.Output, keep), spawn.Output(paths.Error, keep)}
	return command, err
}

func (j *job) interpreter() []string {
	if shell := j.Launch().GetShell(); len(shell) > 0 {
		return slices.Clone(shell)
	}
	if named := spawn.Interpreter(j.source); named != nil {
		return named
	}
	return []string{j.LoginShell()}
}
