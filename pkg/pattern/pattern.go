// Package pattern fills in the %-codes of job names, paths, arguments and variables.
// They exist because a job's files are named after a number that it does not have yet.
package pattern

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// maxWidth bounds the zero padding that a pattern can ask for.
const maxWidth = 20

// Quote returns the pattern that stands for text itself.
func Quote(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// Values are what the codes stand for in one step.
type Values struct {
	Job        uint64
	Step       uint32
	ArrayIndex uint32
	User       string
	JobName    string // itself a pattern
	StepName   string // empty for the step's number
	Node       string
}

// Expand fills in a pattern. An unknown code stays as it was written.
func (v Values) Expand(pattern string) string {
	if !strings.Contains(pattern, "%") {
		return pattern
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(pattern, "%")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		rest := strings.TrimLeft(after, "0123456789")
		if rest == "" {
			return out.String() + "%" + after
		}
		digits := after[:len(after)-len(rest)]
		width, _ := strconv.Atoi(digits) // no digits, no padding
		if value, known := v.value(rest[0], min(width, maxWidth)); known {
			out.WriteString(value)
		} else {
			out.WriteString("%" + digits + rest[:1])
		}
		pattern = rest[1:]
	}
}

func (v Values) value(code byte, width int) (value string, known bool) {
	switch code {
	case '%':
		return "%", true
	case 'j':
		return padded(v.Job, width), true
	case 's':
		return padded(uint64(v.Step), width), true
	case 'a':
		return padded(uint64(v.ArrayIndex), width), true
	case 'u':
		return v.User, true
	case 'n':
		return cmp.Or(v.StepName, padded(uint64(v.Step), width)), true
	case 'N':
		return v.Node, true
	case 'x':
		name := v.JobName
		v.JobName = "" // a name cannot contain itself
		return v.Expand(name), true
	}
	return "", false
}

func padded(n uint64, width int) string {
	digits := strconv.FormatUint(n, 10)
	return strings.Repeat("0", max(width-len(digits), 0)) + digits
}

// Paths are a step's directory and standard files, all absolute.
type Paths struct{ Directory, Input, Output, Error string }

// Paths resolves a step's paths, with their defaults.
func (v Values) Paths(job *pb.JobSpec, launch *pb.Launch) Paths {
	resolve := func(base, pattern string) string {
		path := v.Expand(pattern)
		if filepath.IsAbs(path) {
			return path
		}
		if path == "" || path == "." {
			return base
		}
		// Not Join: cleaning "link/.." would name another directory than the kernel does.
		return strings.TrimSuffix(base, "/") + "/" + path
	}
	paths := Paths{Directory: resolve(job.GetSubmitDir(), launch.GetDirectory())}
	paths.Input = resolve(paths.Directory, cmp.Or(launch.GetInput(), "/dev/null"))
	paths.Output = resolve(job.GetSubmitDir(), "ballast-%j.%s.out")
	if launch.GetOutput() != "" {
		paths.Output = resolve(paths.Directory, launch.GetOutput())
	}
	paths.Error = paths.Output
	if launch.GetError() != "" {
		paths.Error = resolve(paths.Directory, launch.GetError())
	}
	return paths
}
