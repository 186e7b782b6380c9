package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// CheckPaths refuses a job, completed by Fill, that names a directory or a program that is not there.
// It leaves alone a path that depends on the job's number, and a step that waits for another, which may make them.
func CheckPaths(job *jobfile.Job) error {
	checked := checkedPaths{}
	for i, step := range job.Spec.GetSteps() {
		if step.GetDependency() != nil {
			continue
		}
		var lines jobfile.PathLines
		if i < len(job.PathLines) {
			lines = job.PathLines[i]
		}
		if line, err := checked.launch(job.Spec, step.GetLaunch(), lines); err != nil {
			problem := job.StepErrorf(i, "%v", err)
			problem.Line = cmp.Or(line, problem.Line)
			return problem
		}
	}
	return nil
}

// checkedPaths spares a job of many steps a look at the same path for each.
type checkedPaths map[checkedPath]bool

type checkedPath struct{ role, path string }

func (c checkedPaths) first(role, path string) bool {
	key := checkedPath{role, path}
	seen := c[key]
	c[key] = true
	return !seen
}

func (c checkedPaths) launch(spec *pb.JobSpec, launch *pb.Launch, lines jobfile.PathLines) (line int, err error) {
	// What is not known yet comes out as a NUL, which no path holds.
	const unknown = "\x00"
	one := pattern.Values{User: unknown, JobName: unknown, StepName: unknown, Node: unknown}
	other := one
	other.Job, other.Step, other.ArrayIndex = 1, 1, 1
	known := func(a, b string) bool { return a == b && !strings.Contains(a, unknown) }

	paths, others := one.Paths(spec, launch), other.Paths(spec, launch)
	for _, dir := range []struct {
		role, path, other string
		line              int
	}{
		{"the directory to start in", paths.Directory, others.Directory, lines.Directory},
		{"the directory of the output file", parent(paths.Output), parent(others.Output), lines.Output},
		{"the directory of the error file", parent(paths.Error), parent(others.Error), lines.Error},
	} {
		if known(dir.path, dir.other) && c.first("directory", dir.path) {
			if _, err := os.Stat(dir.path + "/"); err != nil {
				return dir.line, fmt.Errorf("%s, %s: %w; create it or name another", dir.role, dir.path, Cause(err))
			}
		}
	}
	program := one.Expand(launch.GetExecutable())
	if program == "" || !known(program+paths.Directory, other.Expand(launch.GetExecutable())+others.Directory) ||
		!c.first(paths.Directory, program) {
		return 0, nil
	}
	return lines.Executable, checkProgram(paths.Directory, program)
}

// parent is filepath.Dir without the cleaning, which would misread "link/..".
func parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 1)] }

func checkProgram(dir, program string) error {
	path := program
	if !filepath.IsAbs(program) {
		path = dir + "/" + program
	}
	_, err := exec.LookPath(path)
	if err == nil {
		return nil
	}
	if !strings.Contains(program, "/") {
		if _, err := exec.LookPath(program); err == nil {
			return nil
		}
	}
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("the executable %s may not be run: give it execute permission with chmod +x", path)
	}
	return fmt.Errorf("the executable %s: %w; build it or name another", path, Cause(errors.Unwrap(err)))
}
