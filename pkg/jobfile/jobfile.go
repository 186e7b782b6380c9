// Package jobfile is what the dialects of job file share. It does no I/O.
package jobfile

import (
	"fmt"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// MaxBytes bounds a job file. It leaves room in a request for the caller's environment.
const MaxBytes = 3 << 20

// File is a job file as a shell can run it: no byte order mark, and lines that end in a line feed.
type File struct {
	// Name is what messages call the file.
	Name string
	Text string
}

// Decode turns a file's bytes into its text, whichever system saved it.
func Decode(name string, data []byte) (File, error) {
	file := File{Name: name}
	if len(data) > MaxBytes {
		return file, file.Errorf(0, "a job file may hold at most %d MiB: keep programs and data in files of their own", MaxBytes>>20)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return file, file.Errorf(0, "%v: save the file as UTF-8", err)
	}
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	if before, _, found := strings.Cut(text, "\x00"); found {
		return file, file.Errorf(strings.Count(before, "\n")+1,
			"a NUL byte, so this is not a text file: submit a script, saved as UTF-8, that starts the program")
	}
	if strings.TrimSpace(text) == "" {
		return file, file.Errorf(0, "the file is empty")
	}
	file.Text = text
	return file, nil
}

// Lines yields each line, without its line feed, and its number from 1.
func (f File) Lines() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(f.Text) {
			if number++; !yield(number, strings.TrimSuffix(line, "\n")) {
				return
			}
		}
	}
}

// Problem is an error or a warning, with its place.
type Problem struct {
	// File is empty for the command line.
	File string
	// Line is zero for the file as a whole.
	Line    int
	Message string
}

func (p *Problem) Error() string {
	switch {
	case p.File == "":
		return p.Message
	case p.Line == 0:
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

// Errorf returns a problem at a line of the file.
func (f File) Errorf(line int, format string, args ...any) *Problem {
	return &Problem{File: f.Name, Line: line, Message: fmt.Sprintf(format, args...)}
}

// Job is what a dialect makes of a file.
type Job struct {
	Spec *pb.JobSpec
	// File is the zero value for a job that came from the command line alone.
	File File
	// Lines has, for each of Spec.Steps, the line that a refusal of it points to. It may be left out.
	Lines []int
	// PathLines has, for each of Spec.Steps, the lines that name its paths. It too may be left out.
	PathLines []PathLines
	Warnings  []*Problem
}

// PathLines are the lines that name a step's paths.
type PathLines struct{ Directory, Output, Error, Executable int }

// Warnf adds a warning about a line.
func (j *Job) Warnf(line int, format string, args ...any) {
	j.Warnings = append(j.Warnings, j.File.Errorf(line, format, args...))
}

// StepErrorf returns a problem with one of Spec.Steps, at its line.
func (j *Job) StepErrorf(spec int, format string, args ...any) *Problem {
	line := 0
	if spec < len(j.Lines) {
		line = j.Lines[spec]
	}
	return j.File.Errorf(line, format, args...)
}
