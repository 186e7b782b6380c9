package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Prefix starts a line of options in a script.
const Prefix = "#SBATCH"

// Parse reads a script as sbatch would with no flags.
func Parse(file jobfile.File, caller Caller) (*jobfile.Job, error) {
	o := NewOptions(caller)
	if err := o.ReadScript(file, nil); err != nil {
		return nil, err
	}
	return o.BatchJob(nil)
}

// Batch returns all of sbatch's options.
func (o *Options) Batch() getopt.Options {
	return append(o.Common(),
		parsed("-a, --array=INDEXES", "one task for each index: 0-9, 1,3,5 or 0-99:5%4", &o.array, jobfile.Array),
		getopt.Func("--wrap=COMMAND", "run a command with sh, in place of a script", func(command string) error {
			o.Wrap = &command
			return nil
		}),
		getopt.Flag("-W, --wait", "wait for the job, and exit as it did", &o.Wait),
		getopt.Flag("--parsable", "print only the job's number", &o.Parsable),
		getopt.Flag("--test-only", "say when the job would start, and queue nothing", &o.TestOnly),
		getopt.Flag("--no-requeue", "never run the job again after a failure of its node", &o.Step.NoRequeue),
		getopt.Func("--requeue", "", func(string) error { o.Step.NoRequeue = false; return nil }),
		getopt.Flag("--ignore-pbs", "", &o.ignorePBS),
		parsed("--export-file=FILE", "the job's variables, each ended by a NUL", &o.exported, func(path string) ([]string, error) {
			text, err := o.read(path)
			return strings.Split(text, "\x00"), err
		}),
	)
}

// ReadScript applies a script's directives, then the caller's SBATCH_* variables, then flags, as Slurm ranks them.
func (o *Options) ReadScript(file jobfile.File, flags []string) error {
	o.job.File = file
	table := o.Batch()
	err := o.job.Directives([]string{Prefix}, func(line int, words []string) error {
		o.line = line
		rest, err := table.Parse(words)
		switch {
		case err != nil || len(rest) == 0:
			return err
		case rest[0] == "hetjob" || rest[0] == "packjob":
			return ErrHeterogeneous
		}
		return jobfile.StrayWord(rest[0])
	})
	if o.line = 0; err != nil {
		return err
	}
	if err := o.ReadVariables("SBATCH_", table); err != nil {
		return err
	}
	_, err = table.Parse(flags)
	return err
}

// ErrHeterogeneous refuses a job of several components.
var ErrHeterogeneous = errors.New("heterogeneous jobs are not supported: ask for one allocation that holds all the parts, or submit a job for each")

// ReadVariables applies the caller's variables that stand for options, such as SBATCH_ACCOUNT.
// It comes after any directives and before the flags.
func (o *Options) ReadVariables(prefix string, table getopt.Options) error {
	o.source++
	defer func() { o.source++ }()
	for _, entry := range o.caller.Environment {
		name, value, _ := strings.Cut(entry, "=")
		suffix, ours := strings.CutPrefix(name, prefix)
		if !ours || variableOption(suffix) == "" {
			continue
		}
		option, _, err := table.Find("--" + variableOption(suffix))
		off := slices.Contains([]string{"0", "no", "false"}, strings.ToLower(value))
		if err != nil || off && !option.MayTakeValue() {
			continue
		}
		if err := option.Set(value); err != nil {
			return fmt.Errorf("the variable %s: %w", name, err)
		}
	}
	return nil
}

func variableOption(suffix string) string {
	switch suffix {
	case "ARRAY_INX":
		return "array"
	case "BURST_BUFFER":
		return "bb"
	case "MEM_PER_NODE":
		return "mem"
	case "REQ_SWITCH":
		return "switches"
	case "TIMELIMIT":
		return "time"
	case "ACCOUNT", "ACCTG_FREQ", "BATCH", "CLUSTERS", "CONSTRAINT", "CONTAINER", "CORE_SPEC", "CPUS_PER_GPU", "DELAY_BOOT",
		"DISTRIBUTION", "ERROR", "EXCLUSIVE", "EXPORT", "GET_USER_ENV", "GPUS", "GPUS_PER_NODE", "GPUS_PER_SOCKET", "GPUS_PER_TASK",
		"GPU_BIND", "GPU_FREQ", "GRES", "GRES_FLAGS", "HINT", "IGNORE_PBS", "INPUT", "JOB_NAME", "MEM_BIND", "MEM_PER_CPU",
		"MEM_PER_GPU", "NETWORK", "NO_KILL", "NO_REQUEUE", "OPEN_MODE", "OUTPUT", "OVERCOMMIT", "PARTITION", "POWER", "PROFILE",
		"QOS", "REQUEUE", "RESERVATION", "SIGNAL", "SPREAD_JOB", "THREADS_PER_CORE", "THREAD_SPEC", "USE_MIN_NODES", "WAIT",
		"WAIT_ALL_NODES", "WCKEY":
		return strings.ReplaceAll(strings.ToLower(suffix), "_", "-")
	}
	return ""
}

// Job returns the job that the options describe, with no script and no files. name is for a job that has none.
func (o *Options) Job(name string) (*jobfile.Job, error) {
	request, launch := o.Step.GetRequest(), o.Step.GetLaunch()
	if err := o.resources(request); err != nil {
		return nil, o.job.File.Errorf(0, "%v", err)
	}
	inherit, variables, err := o.Exports()
	if err != nil {
		return nil, o.job.File.Errorf(0, "--export: %v", err)
	}
	launch.InheritEnvironment, launch.Parallel = inherit, Tasks(request) > 1
	for _, entry := range variables {
		launch.Environment = append(launch.Environment, pattern.Quote(entry))
	}
	o.job.Spec = &pb.JobSpec{
		Name: pattern.Quote(cmp.Or(o.Name, name)), Dialect: pb.Dialect_DIALECT_SLURM, Steps: []*pb.StepSpec{o.Step}, Array: o.array,
	}
	return o.job, nil
}

// Exports says whether the caller's environment goes along, and returns the NAME=value entries to set besides.
func (o *Options) Exports() (inherit bool, variables []string, err error) {
	words := getopt.Split(strings.ToUpper(o.Export))
	if slices.Contains(words, "NONE") || slices.Contains(words, "NIL") {
		if len(words) > 1 {
			return false, nil, errors.New("NONE cannot go with variables: name the variables alone")
		}
		return false, nil, nil
	}
	variables, err = jobfile.Variables(o.Export, o.caller.Environment)
	fromFile := slices.DeleteFunc(o.exported, func(entry string) bool { return strings.IndexByte(entry, '=') < 1 })
	return len(words) == 0 && o.exported == nil || slices.Contains(words, "ALL"), append(fromFile, variables...), err
}

// BatchJob returns the job that runs the script given to ReadScript, or the command of --wrap.
func (o *Options) BatchJob(arguments []string) (*jobfile.Job, error) {
	file := o.job.File
	script, name := file.Script(), filepath.Base(file.Name)
	if o.Wrap != nil && file.Text == "" {
		script, name = "#!/bin/sh\n"+*o.Wrap+"\n", "wrap"
	} else if err := o.checkScript(); err != nil {
		return nil, err
	}
	job, err := o.Job(name)
	if err != nil {
		return nil, err
	}
	job.Spec.Script = script
	launch, array := o.Step.GetLaunch(), o.array != nil
	launch.Input, launch.Error = FileName(o.Input, array), FileName(o.Error, array)
	launch.Output = FileName(cmp.Or(o.Output, "slurm-%j.out"), array)
	for _, argument := range arguments {
		launch.Arguments = append(launch.Arguments, pattern.Quote(argument))
	}
	return job, nil
}

func (o *Options) checkScript() error {
	file := o.job.File
	ours, pbs := file.HasDirective(Prefix), !o.ignorePBS && file.HasDirective("#PBS", "#MSUB", "#BSUB")
	switch {
	case o.Wrap != nil:
		return file.Errorf(0, "--wrap stands in place of a script: give one or the other")
	case !ours && !strings.HasPrefix(file.Script(), "#!"):
		return file.Errorf(1, "this does not look like a batch script: start it with a line such as #!/bin/sh")
	case pbs && !ours:
		return file.Errorf(0, "its directives are for another scheduler: submit #PBS and #MSUB lines with msub, or add --ignore-pbs to run it without them")
	case pbs:
		o.job.Warnf(0, "only the %s lines count, not those for other schedulers; --ignore-pbs silences this", Prefix)
	}
	return nil
}
