// Package slurm translates Slurm's options, from #SBATCH lines, variables and flags, into a job. It does no I/O.
package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Caller is what options can ask about the process that submits.
type Caller struct {
	Environment []string
	Now         time.Time
	// ReadFile serves --nodefile and --export-file. If it is nil they are refused.
	ReadFile func(path string) ([]byte, error)
	// Limit serves --propagate. If it is nil that is refused.
	Limit func(kind pb.LimitKind) (*pb.ProcessLimit, error)
}

// Options gathers what options say. A later option overrides an earlier one, and zero means not given.
type Options struct {
	Name string
	// Step holds what needs no other option to be understood.
	Step *pb.StepSpec

	MinNodes, MaxNodes, Tasks, TasksPerNode, CPUsPerTask uint32
	Nodes, Excluded                                      []string
	// Input, Output and Error are in Slurm's notation: see FileName.
	Input, Output, Error string
	// Export is the value of --export.
	Export string
	// Clusters must be empty, or name this cluster or "all".
	Clusters []string
	Quiet    bool

	// Only sbatch has these.
	Wrap                     *string
	Wait, Parsable, TestOnly bool
	array                    *pb.Array
	ignorePBS                bool
	exported                 []string

	caller      Caller
	job         *jobfile.Job
	line        int // of the directive being read
	source      int // counts the places that options have come from
	memory      memory
	gpus        gpus
	minCPUs     uint32
	useMinNodes bool
	constraint  string
	disk        string
	counters    []*pb.Amount
	licences    []*pb.Amount
}

// NewOptions returns options that say nothing yet.
func NewOptions(caller Caller) *Options {
	return &Options{
		caller: caller,
		job:    &jobfile.Job{},
		Step:   &pb.StepSpec{Request: &pb.Request{}, Launch: &pb.Launch{}},
	}
}

// Common returns the options that sbatch, salloc and srun share. A command puts its own
// before them, to add to them or to give one another meaning.
func (o *Options) Common() getopt.Options {
	return slices.Concat(o.schedulingOptions(), o.resourceOptions(), o.launchOptions(), o.hintOptions(), refusedOptions())
}

func (o *Options) schedulingOptions() getopt.Options {
	step, request := o.Step, o.Step.GetRequest()
	return getopt.Options{
		getopt.String("-J, --job-name=NAME", "the job's name", &o.Name),
		getopt.Func("-p, --partition=NAME", "the class to run in", o.setPartition),
		getopt.String("-A, --account=NAME", "the account to charge", &request.Account),
		getopt.String("-q, --qos=NAME", "the quality of service", &request.Qos),
		getopt.String("--reservation=NAME", "run in this reservation", &request.Reservation),
		parsed("-t, --time=TIME", "wall limit: MIN, MIN:SEC, H:M:S, D-H, D-H:M or D-H:M:S", &request.WallLimitS, TimeLimit),
		parsed("-b, --begin=TIME", "start no earlier: now+2hours, 16:00, 2030-01-20T12:34", &step.StartAfterMs, func(text string) (int64, error) {
			at, err := Time(text, o.caller.Now, Next)
			return at.UnixMilli(), err
		}),
		parsed("-d, --dependency=LIST", "wait for jobs: afterok:41:42,afterany:43", &step.Dependency, func(text string) (*pb.Condition, error) {
			step.DependencyText = text
			return Dependency(text)
		}),
		getopt.Func("--kill-on-invalid-dep=yes", "", func(value string) error {
			if !strings.EqualFold(value, "yes") {
				return errors.New("only yes is supported: a job whose dependency can never hold is always ended")
			}
			return nil
		}),
		getopt.Flag("-H, --hold", "submit the job held", &step.UserHold),
		parsed("--nice[=N]", "run after the owner's other jobs", &step.UserPriority, Nice),
		getopt.String("--comment=TEXT", "a note kept with the job", &step.Comment),
		getopt.Func("--mail-type=LIST", "mail at BEGIN, END, FAIL, REQUEUE or ALL", o.setMailTypes),
		getopt.Func("--mail-user=ADDRESS", "whom to mail", func(to string) error { o.mail().To = getopt.Split(to); return nil }),
		getopt.Func("-M, --clusters, --cluster=NAME", "", func(list string) error { o.Clusters = getopt.Split(list); return nil }),
		getopt.Flag("-Q, --quiet", "print only errors", &o.Quiet),
		getopt.Ignored("-v, --verbose"),
	}
}

func (o *Options) resourceOptions() getopt.Options {
	return getopt.Options{
		getopt.Func("-N, --nodes=MIN[-MAX]", "how many nodes", func(text string) (err error) {
			o.MinNodes, o.MaxNodes, err = NodeCount(text)
			return err
		}),
		getopt.Flag("--use-min-nodes", "take the low end of a range of nodes", &o.useMinNodes),
		count("-n, --ntasks=N", "how many tasks", &o.Tasks),
		count("--ntasks-per-node, --tasks-per-node=N", "tasks on each node", &o.TasksPerNode),
		count("-c, --cpus-per-task=N", "CPUs for each task", &o.CPUsPerTask),
		count("--mincpus=N", "the fewest CPUs to hold on a node", &o.minCPUs),
		o.memoryOption("--mem=SIZE", "memory on each node; 0 for all of it", perNode),
		o.memoryOption("--mem-per-cpu=SIZE", "memory for each CPU", perCPU),
		o.memoryOption("--mem-per-gpu=SIZE", "memory for each GPU", perGPU),
		getopt.Func("--gres=LIST", "on each node: gpu:2, gpu:TYPE:2 or NAME:COUNT", o.setGres),
		o.gpuOption("-G, --gpus=[TYPE:]N", "GPUs in all", &o.gpus.total),
		o.gpuOption("--gpus-per-node=[TYPE:]N", "GPUs on each node", &o.gpus.perNode),
		o.gpuOption("--gpus-per-task=[TYPE:]N", "GPUs for each task", &o.gpus.perTask),
		count("--cpus-per-gpu=N", "CPUs for each GPU", &o.gpus.cpusEach),
		count("--ntasks-per-gpu=N", "tasks for each GPU", &o.gpus.tasksEach),
		parsed("-L, --licenses=LIST", "licences: NAME[:COUNT],...", &o.licences, licences),
		parsed("--exclusive[=user]", "share nodes with no other job, or no other user", &o.Step.Request.Sharing, sharing),
		getopt.Func("-s, --oversubscribe", "", func(string) error { o.Step.Request.Sharing = 0; return nil }),
		parsed("-C, --constraint=FEATURES", "features that nodes must have: a&b, a|b", &o.constraint, Constraint),
		parsed("--prefer=FEATURES", "features that nodes should have", &o.Step.Request.Preferences, Constraint),
		parsed("--tmp=SIZE", "temporary disk that nodes must have", &o.disk, diskRequirement),
		parsed("-w, --nodelist=HOSTS", "run on these nodes", &o.Nodes, o.hosts),
		parsed("-F, --nodefile=FILE", "run on the nodes that a file lists", &o.Nodes, o.hostFile),
		parsed("-x, --exclude=HOSTS", "never run on these nodes", &o.Excluded, o.hosts),
	}
}

func (o *Options) launchOptions() getopt.Options {
	launch := o.Step.GetLaunch()
	return getopt.Options{
		parsed("-D, --chdir, --workdir=DIR", "the directory to start in", &launch.Directory, literal),
		getopt.String("-i, --input=FILE", "standard input", &o.Input),
		getopt.String("-o, --output=FILE", "standard output; %j is the job, %a the index, %x the name", &o.Output),
		getopt.String("-e, --error=FILE", "standard error", &o.Error),
		parsed("--open-mode=append|truncate", "how to open those files", &launch.Append, appends),
		getopt.String("--export=LIST", "variables to pass: ALL, NONE, or NAME[=VALUE],...", &o.Export),
		parsed("--signal=[B:]SIGNAL[@SECONDS]", "signal the job before its wall limit", &launch.Warning, warning),
		parsed("--propagate[=LIMITS]", "carry this shell's limits over: ALL, STACK, NOFILE...", &launch.Limits, o.limits),
	}
}

// hintOptions tune hardware or label a job. They are recorded with it.
func (o *Options) hintOptions() (options getopt.Options) {
	for _, usage := range [...]string{
		"--acctg-freq=V", "--batch=V", "--contiguous", "-S, --core-spec=V", "--cores-per-socket=V", "--cpu-bind, --cpu_bind=V",
		"--cpu-freq=V", "--delay-boot=V", "-m, --distribution=V", "--extra=V", "-B, --extra-node-info=V", "--get-user-env[=V]",
		"--gpu-bind=V", "--gpu-freq=V", "--gres-flags=V", "--hint=V", "--mem-bind, --mem_bind=V", "--network=V",
		"--ntasks-per-core=V", "--ntasks-per-socket=V", "--power=V", "--profile=V", "--segment=V", "--sockets-per-node=V",
		"--spread-job", "--switches=V", "--thread-spec=V", "--threads-per-core=V", "--time-min=V", "--tres-bind=V",
		"--wait-all-nodes=V", "--wckey=V",
	} {
		options = append(options, getopt.Func(usage, "", func(value string) error {
			name, _, _ := strings.Cut(usage[strings.Index(usage, "--")+2:], "=")
			name, _, _ = strings.Cut(strings.TrimSuffix(name, "["), ",")
			jobfile.SetHint(o.Step, name, value)
			return nil
		}))
	}
	return options
}

func refusedOptions() getopt.Options {
	const staging = "copy the files in the script"
	return getopt.Options{
		getopt.Refused("--bb=V", staging),
		getopt.Refused("--bbf=V", staging),
		getopt.Refused("--cluster-constraint=V", "submit to the cluster that has the feature"),
		getopt.Refused("--container=V", "start the container in the script"),
		getopt.Refused("--deadline=V", "cancel the job if it has not started in time"),
		getopt.Refused("--gid=V", "a job runs with its owner's groups; use sg in the script"),
		getopt.Refused("--uid=V", "a job runs as the user who submits it"),
		getopt.Refused("--gpus-per-socket=V", "use --gpus-per-node"),
		getopt.Refused("--mcs-label=V", "use --exclusive=user"),
		getopt.Refused("-k, --no-kill[=V]", "a job that loses a node is requeued, or ended with --no-requeue"),
		getopt.Refused("-O, --overcommit", "each task has a CPU of its own; ask for fewer tasks"),
		getopt.Refused("--priority=V", "order your own jobs with --nice, or ask an admin for llfavorjob"),
		getopt.Refused("--reboot", "nodes are not rebooted for a job"),
		getopt.Refused("--tres-per-task=V", "use --cpus-per-task and --gpus-per-task"),
	}
}

func parsed[T any](usage, help string, target *T, parse func(string) (T, error)) getopt.Option {
	return getopt.Func(usage, help, func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
}

func count(usage, help string, target *uint32) getopt.Option {
	return parsed(usage, help, target, func(text string) (uint32, error) { return jobfile.Count(text, 1) })
}

// warnf warns about the directive being read or, once those are done, about the job.
func (o *Options) warnf(format string, args ...any) {
	if o.line == 0 {
		o.job.Warnings = append(o.job.Warnings, &jobfile.Problem{Message: fmt.Sprintf(format, args...)})
		return
	}
	o.job.Warnf(o.line, format, args...)
}

func (o *Options) setPartition(list string) error {
	first, others, _ := strings.Cut(list, ",")
	if others != "" {
		o.warnf("a job waits in one partition: of %s, it is %s", jobfile.Quote(list), jobfile.Quote(first))
	}
	o.Step.Request.Class = first
	return nil
}

func (o *Options) mail() *pb.Mail {
	if o.Step.Mail == nil {
		o.Step.Mail = &pb.Mail{}
	}
	return o.Step.GetMail()
}

func (o *Options) setMailTypes(list string) error {
	mail := o.mail()
	for _, kind := range getopt.Split(strings.ToUpper(list)) {
		switch kind {
		case "NONE":
			o.Step.Mail = &pb.Mail{To: mail.GetTo()}
			return nil
		case "ALL":
			mail.OnStart, mail.OnSuccess, mail.OnFailure, mail.OnRequeue = true, true, true, true
		case "BEGIN", "START":
			mail.OnStart = true
		case "END":
			mail.OnSuccess, mail.OnFailure = true, true
		case "FAIL", "TIME_LIMIT", "INVALID_DEPEND":
			mail.OnFailure = true
		case "REQUEUE":
			mail.OnRequeue = true
		case "ARRAY_TASKS":
			mail.EachTask = true
		default:
			// Slurm lets unknown words pass beside known ones, and mail does not change how a job runs.
			o.warnf("--mail-type: no mail is sent for %s: use BEGIN, END, FAIL, REQUEUE or ALL", jobfile.Quote(kind))
		}
	}
	return nil
}

func (o *Options) read(path string) (string, error) {
	if o.caller.ReadFile == nil {
		return "", errors.New("this command cannot read a list from a file: give the list itself")
	}
	data, err := o.caller.ReadFile(path)
	return string(data), err
}

func (o *Options) hosts(list string) ([]string, error) {
	if strings.Contains(list, "/") {
		return o.hostFile(list)
	}
	return hostlist.Expand(list)
}

func (o *Options) hostFile(path string) ([]string, error) {
	list, err := o.read(path)
	if err != nil {
		return nil, err
	}
	return hostlist.Expand(list)
}

func (o *Options) limits(list string) (limits []*pb.ProcessLimit, err error) {
	names := getopt.Split(strings.ToUpper(list))
	known := []string{"AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK"}
	switch {
	case slices.Contains(names, "NONE"):
		return nil, nil
	case o.caller.Limit == nil:
		return nil, errors.New("this command cannot carry limits over: set them with ulimit in the script")
	case len(names) == 0 || slices.Contains(names, "ALL"):
		names = known
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s is not a limit: use ALL, NONE or some of %s", jobfile.Quote(name), strings.Join(known, ","))
		}
		limit, err := o.caller.Limit(pb.LimitKind(pb.LimitKind_value["LIMIT_KIND_"+strings.Replace(name, "FSIZE", "FILE", 1)]))
		if err != nil {
			return nil, err
		}
		limits = append(limits, limit)
	}
	return limits, nil
}
