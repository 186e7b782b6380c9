// Package moab translates msub's options, from #MSUB, #PBS and #MOAB lines and flags, into a job. It does no I/O.
package moab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Prefixes start lines of options in a script.
func Prefixes() []string { return []string{"#MSUB", "#PBS", "#MOAB"} }

// Caller is what options can ask about the process that submits.
type Caller struct {
	Environment []string
	Now         time.Time
	// IsDir says whether an output path names a directory. It may be nil.
	IsDir func(path string) bool
}

// Options gathers what options say. A later option overrides an earlier one.
type Options struct {
	XML, Silent bool

	caller                    Caller
	spec                      *pb.JobSpec
	step                      *pb.StepSpec
	name, output, error, join string
	variables                 []string
	resources                 resources
}

// NewOptions returns options that say nothing yet.
func NewOptions(caller Caller) *Options {
	step := &pb.StepSpec{Request: &pb.Request{}, Launch: &pb.Launch{}}
	return &Options{caller: caller, step: step, spec: &pb.JobSpec{Dialect: pb.Dialect_DIALECT_MOAB, Steps: []*pb.StepSpec{step}}}
}

// Table returns msub's options.
func (o *Options) Table() getopt.Options {
	request, launch := o.step.GetRequest(), o.step.GetLaunch()
	directory := func(path string) error { launch.Directory = o.path(path); return nil }
	hint := func(name string) func(string) error {
		return func(value string) error { jobfile.SetHint(o.step, name, value); return nil }
	}
	return getopt.Options{
		getopt.Func("-l LIST", "resources: nodes=2:ppn=4,walltime=1:00:00,mem=8gb", o.setResources),
		getopt.String("-N NAME", "the job's name", &o.name),
		getopt.Func("-q CLASS", "the class to run in", func(queue string) error {
			request.Class, _, _ = strings.Cut(queue, "@")
			return nil
		}),
		getopt.String("-A ACCOUNT", "the account to charge", &request.Account),
		getopt.String("-o FILE", "standard output, by default NAME.oNUMBER", &o.output),
		getopt.String("-e FILE", "standard error, by default NAME.eNUMBER", &o.error),
		getopt.Func("-j oe|eo|n", "join the two, in the file of the first named", o.setJoin),
		getopt.Func("-d DIR", "the directory to start in", directory),
		getopt.Func("-w DIR", "", directory),
		getopt.Func("-a TIME", "start no earlier: [[[[CC]YY]MM]DD]hhmm[.SS]", o.setStart),
		getopt.Flag("-h", "submit the job held", &o.step.UserHold),
		getopt.Func("-t [NAME]INDEXES", "an array: 1-10, or name[1-10]%2", o.setArray),
		getopt.Func("-J INDEXES", "", o.setArray),
		getopt.Flag("-V", "pass all of the caller's variables", &launch.InheritEnvironment),
		getopt.Func("-v LIST", "pass variables: NAME[=VALUE],...", func(list string) error {
			entries, err := jobfile.Variables(list, o.caller.Environment)
			o.variables = append(o.variables, entries...)
			return err
		}),
		getopt.Func("-F ARGUMENTS", "the script's arguments", o.setArguments),
		getopt.Func("-S SHELL", "the shell that runs the script", func(shell string) error {
			shell, _, _ = strings.Cut(shell, "@")
			launch.Shell = strings.Fields(shell)
			return nil
		}),
		getopt.Func("-m abe|n", "mail at abort, beginning or end", o.setMail),
		getopt.Func("-M ADDRESSES", "whom to mail", func(to string) error { o.mail().To = getopt.Split(to); return nil }),
		getopt.Func("-p PRIORITY", "-1024 to 1023, among the owner's jobs", o.setPriority),
		getopt.Func("-r y|n", "whether the job may run again after a failure of its node", func(answer string) error {
			if strings.IndexAny(answer, "yYnN") != 0 {
				return fmt.Errorf("%s is neither y nor n", jobfile.Quote(answer))
			}
			o.step.NoRequeue = strings.EqualFold(answer[:1], "n")
			return nil
		}),
		getopt.Func("-n", "share nodes with no other job", func(string) error { return o.setResources("naccesspolicy=singlejob") }),
		getopt.Func("-W LIST", "depend=afterok:41, group_list=GROUP, umask=MASK or x=NAME:VALUE", o.setAttributes),
		getopt.Flag("-z", "do not print the job's number", &o.Silent),
		getopt.Flag("--xml", "print the job's number as XML", &o.XML),
		getopt.Ignored("-E"), // Moab's variables are always set
		getopt.Func("-k KEEP", "", hint("keep")),
		getopt.Func("-c WHEN", "", func(when string) error {
			if when != "n" && when != "none" {
				return errors.New("only -c n is supported: checkpoint in the script, on a signal asked for with -l signal=USR1@60")
			}
			return nil
		}),
		getopt.Refused("-C PREFIX", "start directives with #MSUB, #PBS or #MOAB"),
		getopt.Refused("-I", "use salloc or srun --pty for an interactive job"),
		getopt.Refused("-K", "follow msub with `ballast wait`"),
		getopt.Refused("-L REQUEST", "ask with -l nodes=N:ppn=P"),
		getopt.Refused("-P NAME", "name an account with -A"),
		getopt.Refused("-u USER", "a job runs as the user who submits it"),
		getopt.Refused("--stagein=V", "copy the files in the script"),
		getopt.Refused("--stageout=V", "copy the files in the script"),
	}
}

// Job returns the job for a script's directives and the flags, which outrank them. name is for a job that has none.
func (o *Options) Job(file jobfile.File, name string, flags []string) (*jobfile.Job, error) {
	job, table := &jobfile.Job{Spec: o.spec, File: file}, o.Table()
	err := job.Directives(Prefixes(), func(_ int, words []string) error {
		rest, err := table.Parse(rejoin(words))
		if err == nil && len(rest) > 0 {
			return jobfile.StrayWord(rest[0])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err := table.Parse(flags); err != nil {
		return nil, err
	}
	if file.HasDirective("#SBATCH") && !file.HasDirective(Prefixes()...) {
		return nil, file.Errorf(0, "its directives are Slurm's: submit it with sbatch")
	}
	if err := o.resources.apply(o.step); err != nil {
		return nil, file.Errorf(0, "%v", err)
	}
	o.spec.Name, o.spec.Script = pattern.Quote(cmp.Or(o.name, name)), file.Script()
	o.setFiles()
	o.setEnvironment()
	return job, nil
}

// rejoin mends a list that has blanks after its commas, which Torque allows.
func rejoin(words []string) (joined []string) {
	for _, word := range words {
		if last := len(joined) - 1; last >= 0 && strings.HasSuffix(joined[last], ",") && !strings.HasPrefix(word, "-") && len(joined[last]) < 1<<12 {
			joined[last] += word
		} else {
			joined = append(joined, word)
		}
	}
	return joined
}

func (o *Options) setEnvironment() {
	launch := o.step.GetLaunch()
	for _, name := range []string{"HOME", "LANG", "LOGNAME", "MAIL", "PATH", "SHELL"} {
		if value, found := jobfile.Lookup(o.caller.Environment, name); found {
			launch.Environment = append(launch.Environment, pattern.Quote("PBS_O_"+name+"="+value))
		}
	}
	for _, entry := range o.variables {
		launch.Environment = append(launch.Environment, pattern.Quote(entry))
	}
}

func (o *Options) setFiles() {
	launch := o.step.GetLaunch()
	launch.Output, launch.Error = o.file(o.output, ".o"), o.file(o.error, ".e")
	switch o.join {
	case "oe":
		launch.Error = ""
	case "eo":
		launch.Output, launch.Error = launch.GetError(), ""
	}
}

func (o *Options) file(given, extension string) string {
	if host, local, found := strings.Cut(given, ":"); found && !strings.ContainsAny(host, "/$") && strings.IndexAny(local, "/$~") == 0 {
		given = local
	}
	path := o.path(given)
	if given == "" || strings.HasSuffix(given, "/") || o.caller.IsDir != nil && o.caller.IsDir(given) {
		if given != "" {
			path = strings.TrimSuffix(path, "/") + "/"
		}
		path += strings.ReplaceAll(o.spec.GetName(), "/", "_") + extension + "%j"
	}
	if o.spec.GetArray() != nil && !strings.Contains(path, "%a") && filepath.Dir(path) != "/dev" {
		path += "-%a"
	}
	return path
}

// path turns the codes and variables that Moab and Torque fill in into a pattern.
func (o *Options) path(text string) string {
	if rest, found := strings.CutPrefix(text, "~/"); found {
		text = "$HOME/" + rest
	}
	text = strings.NewReplacer("%J", "%j", "%j", "%j", "%N", "%N", "%I", "%a", "%", "%%", "^array_index^", "%a", "$(JOBID)", "%j", "$(JOBNAME)", "%x").Replace(text)
	return os.Expand(text, func(name string) string {
		switch name {
		case "PBS_JOBID", "MOAB_JOBID":
			return "%j"
		case "PBS_JOBNAME", "MOAB_JOBNAME":
			return "%x"
		case "PBS_ARRAYID", "PBS_ARRAY_INDEX", "MOAB_JOBARRAYINDEX":
			return "%a"
		case "USER", "PBS_O_LOGNAME":
			return "%u"
		case "PBS_O_WORKDIR":
			name = "PWD"
		}
		if value, found := jobfile.Lookup(o.caller.Environment, strings.TrimPrefix(name, "PBS_O_")); found {
			return pattern.Quote(value)
		}
		return "$" + name
	})
}

func (o *Options) setJoin(join string) error {
	switch o.join = strings.ToLower(join); o.join {
	case "oe", "eo", "n":
	case "y":
		o.join = "oe"
	default:
		return fmt.Errorf("%s is none of oe, eo and n", jobfile.Quote(join))
	}
	return nil
}

func (o *Options) setArguments(text string) error {
	words, err := jobfile.Words(text)
	for i, word := range words {
		words[i] = pattern.Quote(word)
	}
	o.step.Launch.Arguments = words
	return err
}

func (o *Options) setArray(text string) (err error) {
	if name, indexes, found := strings.Cut(text, "["); found {
		o.name, text = cmp.Or(o.name, name), indexes
	}
	o.spec.Array, err = jobfile.Array(text)
	return err
}

func (o *Options) mail() *pb.Mail {
	if o.step.Mail == nil {
		o.step.Mail = &pb.Mail{}
	}
	return o.step.GetMail()
}

func (o *Options) setMail(events string) error {
	if events = strings.ToLower(events); strings.Trim(events, "abefnp,") != "" {
		return fmt.Errorf("%s is not n, or some of a, b and e", jobfile.Quote(events))
	}
	mail := o.mail()
	mail.OnStart, mail.OnSuccess, mail.OnFailure = strings.Contains(events, "b"), strings.Contains(events, "e"), strings.ContainsAny(events, "aef")
	return nil
}

func (o *Options) setPriority(text string) (err error) {
	o.step.UserPriority, err = Priority(text)
	return err
}

// Priority reads a priority from -1024 to 1023, and returns it as a user priority.
func Priority(text string) (*uint32, error) {
	priority, err := strconv.ParseInt(text, 10, 11)
	if err != nil {
		return nil, fmt.Errorf("%s is not a priority from -1024 to 1023", jobfile.Quote(text))
	}
	return new(uint32(50 + (priority*50+int64(cmp.Compare(priority, 0))*1023)/1024)), nil
}

// setStart reads [[[[CC]YY]MM]DD]hhmm[.SS]. What is left out is that of the next such time.
func (o *Options) setStart(text string) error {
	const layout = "200601021504"
	now := o.caller.Now
	digits, seconds, _ := strings.Cut(text, ".")
	missing := len(layout) - len(digits)
	if missing >= 0 && missing <= len("20060102") && missing%2 == 0 {
		at, err := time.ParseInLocation(layout+"05", now.Format(layout)[:missing]+digits+cmp.Or(seconds, "00"), now.Location())
		if err == nil {
			if at.Before(now.Truncate(time.Minute)) {
				later := map[int][3]int{4: {1, 0, 0}, 6: {0, 1, 0}, 8: {0, 0, 1}}[missing]
				at = at.AddDate(later[0], later[1], later[2])
			}
			o.step.StartAfterMs = at.UnixMilli()
			return nil
		}
	}
	return fmt.Errorf("%s is not a time: write [[[[CC]YY]MM]DD]hhmm[.SS], such as 1630", jobfile.Quote(text))
}

// Seconds reads a length of time, [[[DD:]HH:]MM:]SS.
func Seconds(text string) (seconds int64, err error) {
	fields, units := strings.Split(text, ":"), []int64{86400, 3600, 60, 1}
	for i, field := range fields {
		n, err := jobfile.Count(field, 0)
		if err != nil || len(fields) > len(units) {
			return 0, fmt.Errorf("%s is not a duration: write it as [[[DD:]HH:]MM:]SS", jobfile.Quote(text))
		}
		seconds += int64(n) * units[len(units)-len(fields)+i]
	}
	return seconds, nil
}

// Parse reads a script as msub would with no flags.
func Parse(file jobfile.File, caller Caller) (*jobfile.Job, error) {
	return NewOptions(caller).Job(file, filepath.Base(file.Name), nil)
}
