// Package jobenv works out the environment of a job's processes. It does no I/O.
package jobenv

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/users"
	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// Step is one attempt as one of its nodes sees it.
type Step struct {
	ID wire.ID
	*pb.Start
	Account *users.User
	// NodeIndex is this node's place in Shares.
	NodeIndex int

	// The blobs of the submitter's environment and of Launch.environment.
	Inherited, Requested []byte

	// Socket is the gateway's, and Commands the directory of the cluster's commands.
	Socket, Commands string
	Tag              string
	HostFile, TmpDir string
	// GPUs are the node's indexes, and VisibleGPUs what CUDA calls them inside the job.
	GPUs, VisibleGPUs []int
}

// Launch is short for the step's.
func (s *Step) Launch() *pb.Launch { return s.GetStep().GetLaunch() }

// Share is what the step holds on this node.
func (s *Step) Share() *pb.Share { return s.GetShares()[s.NodeIndex] }

// Patterns fills in the step's patterns.
func (s *Step) Patterns() pattern.Values {
	return pattern.Values{
		Job: s.ID.Job, Step: s.ID.Step, ArrayIndex: s.GetArrayIndex(), User: s.GetUser(),
		JobName: s.GetJob().GetName(), StepName: s.GetStep().GetName(), Node: s.GetShares()[0].GetNode(),
	}
}

// Paths are the step's directory and standard files.
func (s *Step) Paths() pattern.Paths { return s.Patterns().Paths(s.GetJob(), s.Launch()) }

// Arguments are those of the step's program.
func (s *Step) Arguments() []string {
	values, arguments := s.Patterns(), slices.Clone(s.Launch().GetArguments())
	for i, argument := range arguments {
		arguments[i] = values.Expand(argument)
	}
	return arguments
}

// TaskHosts names the node of each task, in order of task id.
func (s *Step) TaskHosts() []string {
	var hosts []string
	for _, share := range s.GetShares() {
		hosts = append(hosts, slices.Repeat([]string{share.GetNode()}, int(share.GetTasks()))...)
	}
	ids := s.Launch().GetTaskIds()
	if len(ids) == 0 || len(ids) != len(hosts) || int(slices.Max(ids)) >= len(hosts) {
		return hosts
	}
	byID := make([]string, len(hosts))
	for i, id := range ids {
		byID[id] = hosts[i]
	}
	return byID
}

// Script is the environment of the step's script.
func (s *Step) Script() []string {
	env := newEnvironment()
	if s.Launch().GetInheritEnvironment() {
		env.inherit(entries(s.Inherited))
	} else {
		s.login(env)
	}
	s.findCommands(env)
	env.set("TMPDIR", s.TmpDir)
	values := s.Patterns()
	for _, entry := range entries(s.Requested) {
		if name, value, sets := strings.Cut(entry, "="); sets {
			env.set(name, values.Expand(value))
		} else {
			env.unset(name)
		}
	}
	s.describe(env)
	return env.list
}

// Hook is the environment of the site's prolog and epilog. It has nothing that the user set.
func (s *Step) Hook() []string {
	env := newEnvironment()
	env.set("PATH", AdminPath)
	s.findCommands(env)
	s.describe(env)
	return env.list
}

// AdminPath is the PATH of the commands that the site runs on a node.
const AdminPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (s *Step) login(env *environment) {
	env.set("HOME", s.Account.Home)
	env.set("USER", s.Account.Name)
	env.set("LOGNAME", s.Account.Name)
	env.set("SHELL", s.LoginShell())
	env.set("PATH", "/usr/local/bin:/usr/bin:/bin")
	if s.Account.UID == 0 {
		env.set("PATH", AdminPath)
	}
}

// LoginShell is the user's, or sh for an account that has none.
func (s *Step) LoginShell() string {
	if name := filepath.Base(s.Account.Shell); name == "nologin" || name == "false" {
		return "/bin/sh"
	}
	return cmp.Or(s.Account.Shell, "/bin/sh")
}

// findCommands lets the job submit jobs and start tasks wherever the cluster is installed.
func (s *Step) findCommands(env *environment) {
	if path := env.get("PATH"); path != "" && s.Commands != "" && !slices.Contains(filepath.SplitList(path), s.Commands) {
		env.set("PATH", s.Commands+":"+path)
	}
}

// describe sets the variables that tell a process about its job.
func (s *Step) describe(env *environment) {
	env.set("BALLAST_SOCKET", s.Socket)
	env.number("BALLAST_JOB_ID", s.ID.Job)
	env.number("BALLAST_STEP", uint64(s.ID.Step))
	env.number("BALLAST_RESTART_COUNT", uint64(s.ID.Attempt-1))
	env.set("BALLAST_USER", s.GetUser())
	env.set("BALLAST_NODE", s.Share().GetNode())
	env.set("BALLAST_FIRST_NODE", s.GetShares()[0].GetNode())
	env.set("BALLAST_GPUS", commaList(s.GPUs))
	env.set("CUDA_VISIBLE_DEVICES", commaList(s.VisibleGPUs))
	env.set(contain.TagVariable, s.Tag)
	if s.GetJob().GetArray() != nil {
		env.number("BALLAST_ARRAY_INDEX", uint64(s.GetArrayIndex()))
	}
	env.setIfAny("TRACEPARENT", s.GetJob().GetTraceparent())
	hosts := s.TaskHosts()
	s.loadLeveler(env, hosts)
	s.slurm(env, hosts)
	if s.GetJob().GetDialect() == pb.Dialect_DIALECT_MOAB {
		s.moab(env, hosts)
	}
}

func (s *Step) jobName() string { return s.Patterns().Expand("%x") }

func commaList(numbers []int) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.Itoa(n)
	}
	return strings.Join(words, ",")
}
