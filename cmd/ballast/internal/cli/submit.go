package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// StandardInput is the name of a job file that was read from there.
const StandardInput = "standard input"

// maxWarnings keeps a generated file with a slip in every step from flooding the terminal.
const maxWarnings = 20

// ReadJobFile reads a job file, or standard input for "-".
func ReadJobFile(path string) (jobfile.File, error) {
	source, name := os.Stdin, StandardInput
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return jobfile.File{}, fmt.Errorf("cannot read %s: %w", path, Cause(err))
		}
		defer file.Close()
		source, name = file, path
	}
	data, err := io.ReadAll(io.LimitReader(source, jobfile.MaxBytes+1))
	if err != nil {
		return jobfile.File{}, fmt.Errorf("cannot read %s: %w", name, Cause(err))
	}
	return jobfile.Decode(name, data)
}

// Cause strips the operation and the path from a file error, for a message that names them itself.
func Cause(err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return path.Err
	}
	return err
}

// Notef prints a line for the user on standard error.
func Notef(program, format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", program, Text(fmt.Sprintf(format, args...)))
}

// Warn prints the warnings about a job's file.
func Warn(program string, job *jobfile.Job) {
	for _, warning := range job.Warnings[:min(len(job.Warnings), maxWarnings)] {
		Notef(program, "warning: %v", warning)
	}
	if more := len(job.Warnings) - maxWarnings; more > 0 {
		Notef(program, "and %d more warnings", more)
	}
}

// Fill records where and how a job is being submitted. The caller's environment
// goes along only if a step inherits it, and the spec has none of its own.
func Fill(job *jobfile.Job) error {
	spec := job.Spec
	dir, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("the current directory cannot be used (%w): change to one that exists", err)
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	spec.SubmitDir, spec.Traceparent = dir, os.Getenv("TRACEPARENT")
	spec.SubmitHost, _, _ = strings.Cut(host, ".")
	if name := job.File.Name; name != "" && name != StandardInput {
		if spec.ScriptPath, err = filepath.Abs(name); err != nil {
			return err
		}
	}
	if spec.Umask == nil {
		mask := syscall.Umask(0o077) // the only way to read it is to set it
		syscall.Umask(mask)
		spec.Umask = new(uint32(mask))
	}
	for _, step := range spec.GetSteps() {
		if step.Request == nil {
			step.Request = &pb.Request{}
		}
		step.Request.Arch = runtime.GOARCH
	}
	inherits := func(step *pb.StepSpec) bool { return step.GetLaunch().GetInheritEnvironment() }
	if spec.Environment == nil && slices.ContainsFunc(spec.GetSteps(), inherits) {
		spec.Environment = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.IndexByte(entry, '=') < 1 })
	}
	return nil
}

// Submit queues a job that Fill has completed, and prints what the site decided for it on standard error.
func Submit(ctx context.Context, program string, job *jobfile.Job) (*pb.SubmitResponse, error) {
	response, err := client.Default().Submit(ctx, job.Spec)
	return answered(program, job, response, err)
}

// TestSubmit is Submit with nothing queued.
func TestSubmit(ctx context.Context, program string, job *jobfile.Job) (*pb.SubmitResponse, error) {
	response, err := client.Call(ctx, client.Default(), api.Submit, &pb.SubmitRequest{Job: job.Spec, TestOnly: true})
	return answered(program, job, response, err)
}

func answered(program string, job *jobfile.Job, response *pb.SubmitResponse, err error) (*pb.SubmitResponse, error) {
	if err != nil {
		return nil, Locate(job, err)
	}
	for _, note := range response.GetNotes() {
		Notef(program, "%s", note)
	}
	return response, nil
}

// Locate adds the file and line to the cluster's refusal of one of a job's steps.
func Locate(job *jobfile.Job, err error) error {
	if refusal, ok := errors.AsType[*pb.Error](err); ok && refusal.StepSpec != nil {
		return job.StepErrorf(int(refusal.GetStepSpec()), "%s", refusal.GetMessage())
	}
	return err
}
