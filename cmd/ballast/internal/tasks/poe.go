package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const poeHelp = `Usage: poe PROGRAM [ARGUMENTS] [OPTIONS]

Runs a program once for each task of the job. Outside a job, it asks for one first.
Each option can also be a variable: -labelio is MP_LABELIO.

  -procs N               how many tasks
  -nodes N               how many nodes
  -tasks_per_node N      tasks on each node
  -labelio yes|no        start each line with its task's number
  -stdinmode all|none|N  which tasks read standard input
  -cmdfile FILE          a command for each task, one a line, in place of PROGRAM
`

// poeFlags are all that poe takes for itself, wherever they stand. Those that poeHelp leaves out tune IBM's network or tools.
const poeFlags = "procs nodes tasks_per_node labelio stdinmode cmdfile pgmmodel stdoutmode infolevel ilevel euilib euidevice " +
	"rmpool resd retry retrycount hostfile hfile savehostfile shared_memory eager_limit buffer_mem single_thread wait_mode " +
	"css_interrupt adapter_use cpu_use pmdlog pulse coredir corefile_format use_bulk_xfer task_affinity msg_api instances printenv statistics"

// poeOptions holds the flags given, by name.
type poeOptions map[string]string

func parsePoe(args []string) (options poeOptions, command []string, err error) {
	options, known := poeOptions{}, strings.Fields(poeFlags)
	for ; len(args) > 0; args = args[1:] {
		name, isFlag := strings.CutPrefix(args[0], "-")
		switch {
		case args[0] == "--":
			return options, append(command, args[1:]...), nil
		case isFlag && slices.Contains(known, name) && len(args) == 1:
			return nil, nil, fmt.Errorf("-%s needs a value", name)
		case isFlag && slices.Contains(known, name):
			options[name], args = args[1], args[1:]
		case isFlag && len(command) == 0:
			return nil, nil, fmt.Errorf("unknown option %s: poe -h lists them", jobfile.Quote(args[0]))
		default:
			command = append(command, args[0])
		}
	}
	return options, command, nil
}

func (o poeOptions) get(name string) string {
	return cmp.Or(o[name], os.Getenv("MP_"+strings.ToUpper(name)))
}

// place reads the layout. Inside a job the variables do not count, since the job's file says it.
func (o poeOptions) place(inJob bool) (want *pb.TaskPlace, err error) {
	want = &pb.TaskPlace{}
	for name, count := range map[string]*uint32{"procs": &want.Tasks, "nodes": &want.MinNodes, "tasks_per_node": &want.TasksPerNode} {
		if text := o.get(name); text != "" && (!inJob || o[name] != "") {
			if *count, err = jobfile.Count(text, 1); err != nil {
				return nil, fmt.Errorf("-%s: %w", name, err)
			}
		}
	}
	want.MaxNodes = want.GetMinNodes()
	return want, nil
}

func poe(ctx context.Context, args []string) error {
	if len(args) == 1 && slices.Contains([]string{"-h", "-?", "--help"}, args[0]) {
		fmt.Print(poeHelp)
		return nil
	}
	options, command, err := parsePoe(args)
	if err != nil {
		return err
	}
	commands, err := options.commands(command)
	if err != nil {
		return err
	}
	a, err := current(ctx, "poe", "")
	if err != nil {
		return err
	}
	want, err := options.place(a != nil)
	if err != nil {
		return err
	}
	if a == nil {
		if a, err = allocate(ctx, "poe", poeJob(filepath.Base(commands[0][0]), want), patience{}); err != nil {
			return err
		}
	}
	return a.release(ctx, options.run(ctx, a, want, commands))
}

// commands returns the one command of all tasks, or one for each.
func (o poeOptions) commands(command []string) (commands [][]string, err error) {
	if len(command) > 0 {
		return [][]string{command}, nil
	}
	if o.get("cmdfile") == "" {
		return nil, errors.New("name the program to run: poe PROGRAM [ARGUMENTS]")
	}
	file, err := cli.ReadJobFile(o.get("cmdfile"))
	if err != nil {
		return nil, err
	}
	for number, line := range file.Lines() {
		words, err := jobfile.Words(line)
		if err != nil {
			return nil, file.Errorf(number, "%v", err)
		}
		if len(words) > 0 && strings.IndexAny(words[0], "#!") != 0 {
			commands = append(commands, words)
		}
	}
	if len(commands) == 0 {
		return nil, file.Errorf(0, "it has no commands: write one a line, for each task in turn")
	}
	return commands, nil
}

func poeJob(name string, want *pb.TaskPlace) *jobfile.Job {
	request := &pb.Request{MinNodes: want.GetMinNodes(), TotalTasks: want.GetTasks()}
	if perNode := want.GetTasksPerNode(); want.GetTasks() == 0 {
		request.MinNodes, request.TasksPerNode = max(want.GetMinNodes(), 1), max(perNode, 1)
	} else if perNode > 0 && want.GetMinNodes() == 0 {
		request.MinNodes = (want.GetTasks()-1)/perNode + 1
	}
	request.MaxNodes = request.GetMinNodes()
	step := &pb.StepSpec{Request: request, Launch: &pb.Launch{Parallel: true}}
	return &jobfile.Job{Spec: &pb.JobSpec{Name: pattern.Quote(name), Dialect: pb.Dialect_DIALECT_LOADLEVELER, Steps: []*pb.StepSpec{step}}}
}

func (o poeOptions) run(ctx context.Context, a *allocation, want *pb.TaskPlace, commands [][]string) error {
	l, err := newLaunch(a, commands[0])
	if err != nil {
		return err
	}
	if err := l.chooseInput(cmp.Or(o.get("stdinmode"), "all")); err != nil {
		return fmt.Errorf("-stdinmode: %w", err)
	}
	if l.start.Pmi = !isMPIDaemon(commands[0][0]); !l.start.GetPmi() {
		want.TasksPerNode = 1
	}
	if err := l.place(ctx, want); err != nil {
		return err
	}
	if len(commands) > 1 {
		if len(commands) != l.size() {
			return fmt.Errorf("%s has %d commands for %d tasks: write one line for each task", o.get("cmdfile"), len(commands), l.size())
		}
		l.describe = func(task *pb.Task) { task.Arguments = commands[task.GetRank()] }
	}
	if strings.EqualFold(o.get("labelio"), "yes") {
		l.output.label = func(rank uint32) string { return fmt.Sprintf("%4d:", rank) }
	}
	l.output.byLine = l.size() > 1 || l.output.label != nil
	return l.run(ctx)
}

// isMPIDaemon recognises what an MPI library's own launcher starts once on each node.
func isMPIDaemon(program string) bool {
	return slices.Contains([]string{"hydra_pmi_proxy", "orted", "prted"}, filepath.Base(program))
}

// chooseInput reads "all", "none" or a rank.
func (l *launch) chooseInput(who string) error {
	switch strings.ToLower(who) {
	case "all":
	case "none":
		l.input = nil
	default:
		rank, err := jobfile.Count(who, 0)
		if err != nil {
			return fmt.Errorf("%s is not all, none or the number of a task", jobfile.Quote(who))
		}
		l.inputRank = int(rank)
	}
	return nil
}
