package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile/slurm"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type srunOptions struct {
	*slurmOptions
	jobID, mpi, distribution                                    string
	label, unbuffered, terminal, overlap, overcommit, killOnBad bool
}

func (o *srunOptions) table() getopt.Options {
	return getopt.Options{
		getopt.String("--jobid=ID", "run in this job of yours", &o.jobID),
		getopt.Flag("-l, --label", "start each line with its task's number", &o.label),
		getopt.Flag("-u, --unbuffered", "pass output on without waiting for whole lines", &o.unbuffered),
		getopt.Flag("--pty", "give task 0 a terminal", &o.terminal),
		getopt.Flag("--overlap", "share CPUs with the job's other tasks, in place of waiting for them", &o.overlap),
		getopt.Flag("--external-launcher", "", &o.overlap),
		getopt.Flag("-O, --overcommit", "inside a job, allow more tasks than CPUs", &o.overcommit),
		getopt.String("-m, --distribution=block|cyclic", "how ranks are dealt to nodes", &o.distribution),
		getopt.String("--mpi=none", "serve no PMI", &o.mpi),
		getopt.Func("-K, --kill-on-bad-exit[=0|1]", "end all tasks when one fails", func(value string) error {
			o.killOnBad = value != "0"
			return nil
		}),
		getopt.Refused("--multi-prog", "start each program with a script that reads SLURM_PROCID, or use poe -cmdfile"),
		getopt.Refused("--x11[=V]", "start the job, then ssh -X to its node"),
		getopt.Ignored("--exact"), getopt.Ignored("--whole"), getopt.Ignored("-E, --preserve-env"), getopt.Ignored("-X, --disable-status"),
		getopt.Ignored("--quit-on-interrupt"), getopt.Ignored("--slurmd-debug=V"), getopt.Ignored("--resv-ports[=V]"),
	}
}

func srun(ctx context.Context, args []string) error {
	o := &srunOptions{slurmOptions: newSlurmOptions()}
	o.Export = os.Getenv("SLURM_EXPORT_ENV")
	command, done, err := o.parse("srun", "PROGRAM [ARGUMENTS]\n\nRuns tasks in the current job or, outside one, in a new job.", o.table(), args)
	switch {
	case done || err != nil:
		return err
	case o.mpi == "list":
		fmt.Println("MPI plugin types are...\n\tnone\n\tpmi1")
		return nil
	case len(command) == 0:
		return errors.New("name the program to run: srun [OPTIONS] PROGRAM [ARGUMENTS]")
	case slices.Contains([]string{"plane", "arbitrary"}, o.nodeDistribution()):
		return fmt.Errorf("--distribution=%s is not supported: use block or cyclic", o.nodeDistribution())
	}
	a, err := current(ctx, "srun", o.jobID)
	if err != nil {
		return err
	}
	want := &pb.TaskPlace{Cyclic: o.nodeDistribution() == "cyclic"}
	if a != nil {
		want.Tasks, want.MinNodes, want.MaxNodes, want.TasksPerNode, want.CpusPerTask = o.Tasks, o.MinNodes, o.MaxNodes, o.TasksPerNode, o.CPUsPerTask
		want.Nodes, want.Excluded, want.Overlap, want.Overcommit = o.Nodes, o.Excluded, o.overlap, o.overcommit
	} else if o.overcommit {
		return errors.New("--overcommit works only inside a job: start one with salloc or sbatch")
	} else if a, err = o.allocate(ctx, "srun", filepath.Base(command[0])); err != nil {
		return err
	}
	return a.release(ctx, o.run(ctx, a, want, command))
}

func (o *srunOptions) nodeDistribution() string {
	return strings.ToLower(o.distribution[:strings.IndexAny(o.distribution+":", ":,=")])
}

func (o *srunOptions) run(ctx context.Context, a *allocation, want *pb.TaskPlace, command []string) error {
	l, err := newLaunch(a, command)
	if err != nil {
		return err
	}
	if err := o.configure(l); err != nil {
		return err
	}
	if err := l.place(ctx, want); err != nil {
		return err
	}
	if o.label && !o.terminal {
		width := len(strconv.Itoa(l.size() - 1))
		l.output.label = func(rank uint32) string { return fmt.Sprintf("%*d: ", width, rank) }
	}
	l.output.byLine = l.output.label != nil || l.size() > 1 && !o.unbuffered && !o.terminal
	if o.terminal {
		l.start.Terminal, l.inputRank, l.quiet = windowSize(), 0, true
	} else if err := o.openFiles(l); err != nil {
		return err
	}
	return l.run(ctx)
}

func (o *srunOptions) configure(l *launch) error {
	whole, variables, err := o.Exports()
	if err != nil {
		return fmt.Errorf("--export: %w", err)
	}
	if l.start.WholeEnvironment = whole; !whole {
		l.start.Environment = nil
	}
	l.start.Environment = append(l.start.Environment, variables...)
	if dir := l.names.Expand(o.Step.GetLaunch().GetDirectory()); dir != "" {
		l.start.Directory = within(l.start.GetDirectory(), dir)
	}
	l.start.Pmi = o.mpi != "none" && !isMPIDaemon(l.start.GetArguments()[0])
	l.start.Append = o.Step.GetLaunch().GetAppend() || l.attempt.GetAttempt() > 1
	if l.killOnBadExit = o.killOnBad; l.variables == nil {
		l.limit = time.Duration(o.Step.GetRequest().GetWallLimitS()) * time.Second
	}
	return nil
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// openFiles opens here the files that all tasks share. One named after a task or a node is opened on the node.
func (o *srunOptions) openFiles(l *launch) (err error) {
	open := func(name string, flags int) (*os.File, error) {
		path, _ := l.fileName(name, 0)
		file, err := os.OpenFile(path, flags, 0o666)
		if err != nil {
			return nil, fmt.Errorf("cannot open %s: %w", path, cli.Cause(err))
		}
		return file, nil
	}
	onNode := func(name string) bool {
		_, varies := l.fileName(name, 0)
		return varies
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !l.start.GetAppend() {
		flags |= os.O_TRUNC
	}
	input, output, errorFile := o.Input, unlessAll(o.Output), unlessAll(cmp.Or(o.Error, o.Output))
	if input != "" && !onNode(input) && l.chooseInput(input) != nil {
		l.input, err = open(input, os.O_RDONLY)
	}
	if err == nil && output != "" && !onNode(output) {
		l.output.stdout, err = open(output, flags)
	}
	if err == nil && errorFile != "" && !onNode(errorFile) {
		if l.output.stderr = l.output.stdout; errorFile != output {
			l.output.stderr, err = open(errorFile, flags)
		}
	}
	l.describe = func(task *pb.Task) {
		for field, name := range map[*string]string{&task.Input: input, &task.Output: output, &task.Error: errorFile} {
			if path, varies := l.fileName(name, task.GetRank()); varies {
				*field = path
			}
		}
	}
	return err
}

func unlessAll(name string) string {
	if name == "-" || strings.EqualFold(name, "all") {
		return ""
	}
	return name
}

// fileName fills in a name in Slurm's notation for one task, and tells whether it depends on the task.
func (l *launch) fileName(name string, rank uint32) (path string, varies bool) {
	const widest = 10
	layout := l.start.GetLayout()
	var filled strings.Builder
	for !strings.Contains(name, `\`) {
		before, after, _ := strings.Cut(name, "%")
		code := strings.TrimLeft(after, "0123456789")
		if code == "" {
			break
		}
		digits := after[:len(after)-len(code)]
		width, _ := strconv.Atoi(digits) // no digits, no padding
		filled.WriteString(before)
		switch code[0] {
		case 't':
			fmt.Fprintf(&filled, "%0*d", min(width, widest), rank)
		case 'n':
			fmt.Fprintf(&filled, "%0*d", min(width, widest), layout.GetNodeOfRank()[rank])
		case 's':
			fmt.Fprintf(&filled, "%0*d", min(width, widest), layout.GetNumber())
		case 'J':
			fmt.Fprintf(&filled, "%%%sj.%d", digits, layout.GetNumber())
		default:
			filled.WriteString("%" + digits + code[:1])
		}
		name, varies = code[1:], varies || strings.IndexByte("tnN", code[0]) >= 0
	}
	names := l.names
	names.Node = l.nodeOf(rank)
	return within(l.start.GetDirectory(), names.Expand(slurm.FileName(filled.String()+name, l.array))), varies
}
