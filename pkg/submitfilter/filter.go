// Package submitfilter runs a site's own check of each job: see docs/fairshare.md.
package submitfilter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// timeout is within the time that a submit call has.
const timeout = 5 * time.Second

// slots bounds the filters that run at once, so that a burst of jobs is not a burst of processes.
var slots = make(chan struct{}, 16)

// Run gives a job to the command as JSON. Exit status 0 accepts the job, or the one that the
// command prints; any other refuses it. What it writes to standard error goes to the user.
func Run(ctx context.Context, command []string, user string, job *pb.JobSpec) (filtered *pb.JobSpec, notes []string, err error) {
	if len(command) == 0 {
		return job, nil, nil
	}
	// JSON cannot carry bytes that are not UTF-8, and the caller's variables may hold secrets.
	shown := proto.CloneOf(job)
	shown.Environment, shown.Script = nil, strings.ToValidUTF8(job.GetScript(), "\uFFFD")
	input, err := api.Marshal("", shown)
	if err != nil {
		return nil, nil, pb.Invalid.Errorf("this site's submit filter reads jobs as UTF-8, and a name, path or argument here is not: %v", err)
	}
	output, said, err := execute(ctx, command, user, input)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return nil, nil, pb.Denied.Errorf("the site's submit filter refused the job: %s", cmp.Or(said, exit.Error()))
	}
	filtered = job
	if err == nil && len(bytes.TrimSpace(output)) > 0 {
		filtered = &pb.JobSpec{}
		err = api.Unmarshal("", output, filtered)
		if filtered.Environment = job.GetEnvironment(); filtered.GetScript() == shown.GetScript() {
			filtered.Script = job.GetScript()
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the site's submit filter %s failed, so the job was not queued; tell an admin: %w", command[0], err)
	}
	if said != "" {
		notes = strings.Split(said, "\n")
	}
	return filtered, notes, nil
}

func execute(ctx context.Context, command []string, user string, input []byte) (output []byte, said string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it gave no answer within %v", timeout))
	defer cancel()
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return nil, "", context.Cause(ctx)
	}
	stdout, stderr := &bounded{room: 2 * api.MaxRequestBytes}, &bounded{room: 4096}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	// The service's own variables hold the passwords of the bus and the database.
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "BALLAST_USER=" + user}
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = "/", bytes.NewReader(input), stdout, stderr
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err = cmd.Run(); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return stdout.data, strings.TrimSpace(string(stderr.data)), err
}

// bounded keeps the start of what is written to it.
type bounded struct {
	data []byte
	room int
}

func (b *bounded) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:min(len(p), b.room-len(b.data))]...)
	return len(p), nil
}
