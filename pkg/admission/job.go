package admission

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// The stated limits of one job.
const (
	MaxSteps      = 2_000_000
	maxStepSpecs  = 50_000
	maxNameBytes  = 1024
	maxTextBytes  = 16 << 10
	maxUmask      = 0o777
	maxPriority   = 100
	maxSignal     = 64
	maxRecipients = 20
)

// Check refuses a malformed job, and puts a sound one in its normal form. It needs no state.
func Check(job *pb.JobSpec) error {
	if err := cmp.Or(checkSize(job), checkArray(job), checkOrigin(job)); err != nil {
		return err
	}
	first := uint64(0)
	for i, step := range job.GetSteps() {
		if step.Launch == nil {
			step.Launch = &pb.Launch{}
		}
		if err := cmp.Or(checkStep(step), checkLaunch(job, step), checkCondition(step.GetDependency(), first)); err != nil {
			return atStep(i, err)
		}
		first += job.StepsOf(step)
	}
	return nil
}

func checkSize(job *pb.JobSpec) error {
	switch specs := len(job.GetSteps()); {
	case specs == 0:
		return pb.Invalid.Errorf("the job has no steps: give it at least one")
	case specs > maxStepSpecs:
		return pb.OverLimit.Errorf("the job has %d different steps, and %d is the most: use an array, or several jobs", specs, maxStepSpecs)
	case job.StepCount() > MaxSteps:
		return pb.OverLimit.Errorf("the job has %d steps, and %d is the most: split it into several jobs", job.StepCount(), MaxSteps)
	}
	return nil
}

func checkArray(job *pb.JobSpec) error {
	if job.GetArray() == nil {
		return nil
	}
	ranges := job.GetArray().GetRanges()
	if len(job.GetSteps()) != 1 || job.GetSteps()[0].GetCount() > 1 || len(ranges) == 0 {
		return pb.Invalid.Errorf("an array needs exactly one step and at least one range of indexes")
	}
	for i, r := range ranges {
		if r.GetLast() < r.GetFirst() || i > 0 && r.GetFirst() <= ranges[i-1].GetLast() {
			return pb.Invalid.Errorf("array range %d-%d is out of order: ranges must ascend and not overlap", r.GetFirst(), r.GetLast())
		}
	}
	return nil
}

func checkOrigin(job *pb.JobSpec) error {
	if !filepath.IsAbs(job.GetSubmitDir()) {
		return pb.Invalid.Errorf("the submit directory %q is not an absolute path", job.GetSubmitDir())
	}
	if job.GetUmask() > maxUmask {
		return pb.Invalid.Errorf("umask %#o is above %#o", job.GetUmask(), maxUmask)
	}
	return cmp.Or(
		checkName("job name", job.GetName()), checkName("submit host", job.GetSubmitHost()), checkName("traceparent", job.GetTraceparent()),
		checkBytes("submit directory", job.GetSubmitDir()), checkBytes("script path", job.GetScriptPath()),
		checkBytes("environment", job.GetEnvironment()...),
	)
}

func checkStep(step *pb.StepSpec) error {
	if step.GetUserPriority() > maxPriority {
		return pb.Invalid.Errorf("a priority runs from 0 to %d, not %d", maxPriority, step.GetUserPriority())
	}
	for _, hint := range step.GetHints() {
		if err := cmp.Or(checkName("hint", hint.GetName()), checkText("hint", hint.GetValue())); err != nil {
			return err
		}
	}
	return cmp.Or(checkName("step name", step.GetName()), checkText("dependency", step.GetDependencyText()), checkEditable(step))
}

// checkEditable covers the fields that can also be set after the submit.
func checkEditable(step *pb.StepSpec) error {
	if step.Request == nil {
		step.Request = &pb.Request{}
	}
	if len(step.GetMail().GetTo()) > maxRecipients {
		return pb.OverLimit.Errorf("a step can mail %d addresses at most", maxRecipients)
	}
	return cmp.Or(checkText("comment", step.GetComment()), checkName("mail address", step.GetMail().GetTo()...), checkRequest(step.GetRequest()))
}

func checkLaunch(job *pb.JobSpec, step *pb.StepSpec) error {
	launch := step.GetLaunch()
	launch.EnvironmentHash = nil // a hash from a user could name someone else's environment
	if launch.GetExecutable() == "" && job.GetScript() == "" && !launch.GetInteractive() {
		return pb.Invalid.Errorf("the step has nothing to run: give an executable or a script")
	}
	if warning := launch.GetWarning(); warning != nil && (warning.GetSignal() == 0 || warning.GetSignal() > maxSignal || warning.GetBeforeS() < 0) {
		return pb.Invalid.Errorf("a warning needs a signal from 1 to %d and a time that is not negative", maxSignal)
	}
	if soft := launch.GetSoftWallLimitS(); soft < 0 || soft > maxWallLimitS {
		return pb.Invalid.Errorf("a soft wall limit of %d seconds is out of range", soft)
	}
	return cmp.Or(
		checkBytes("path", launch.GetExecutable(), launch.GetDirectory(), launch.GetInput(), launch.GetOutput(), launch.GetError()),
		checkBytes("argument list", launch.GetArguments()...), checkBytes("shell", launch.GetShell()...),
		checkBytes("environment", launch.GetEnvironment()...),
	)
}

// checkName is for text that other users see in listings, and that ends up in mail headers and variables.
func checkName(what string, names ...string) error {
	for _, name := range names {
		if len(name) > maxNameBytes {
			return pb.OverLimit.Errorf("the %s is %d bytes long, and %d is the most", what, len(name), maxNameBytes)
		}
		if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return pb.Invalid.Errorf("the %s %q holds a control character or is not UTF-8: take that out", what, name)
		}
	}
	return nil
}

func checkText(what, text string) error {
	if len(text) > maxTextBytes {
		return pb.OverLimit.Errorf("the %s is %d bytes long, and %d is the most", what, len(text), maxTextBytes)
	}
	return checkBytes(what, text)
}

// checkBytes is for what is handed to the kernel. It does not quote the value, which may be a secret.
func checkBytes(what string, values ...string) error {
	if slices.ContainsFunc(values, func(value string) bool { return strings.IndexByte(value, 0) >= 0 }) {
		return pb.Invalid.Errorf("the %s holds a NUL byte, which no program can be given: take it out", what)
	}
	return nil
}
