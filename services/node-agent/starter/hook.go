package starter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/spawn"
)

// hook runs the site's prolog or epilog, as the agent's user. Its last words go into the error.
func (j *job) hook(ctx context.Context, name, line string, variables ...string) error {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("the %s: %w", name, err)
	}
	output := os.NewFile(uintptr(fd), name)
	defer output.Close()
	timeout := time.Duration(j.settings.GetHookTimeoutMs()) * time.Millisecond
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the %s did not end within %v", name, timeout))
	defer cancel()
	process, err := spawn.Start(ctx, &spawn.Command{
		Args: []string{"/bin/sh", "-c", line}, Env: append(j.Hook(), variables...), Dir: "/", Umask: 0o022,
		Files: []spawn.File{{Path: os.DevNull}, {Open: output}, {Open: output}},
	})
	if err != nil {
		return fmt.Errorf("the %s: %w", name, err)
	}
	select {
	case <-process.Done:
	case <-ctx.Done():
		process.SignalGroup(unix.SIGKILL)
		return context.Cause(ctx)
	}
	if code, _ := process.ExitCode(); code != 0 {
		const tailBytes = 200
		size, seekErr := output.Seek(0, io.SeekEnd)
		tail, readErr := io.ReadAll(io.NewSectionReader(output, max(size-tailBytes, 0), tailBytes))
		said := strings.Join(strings.Fields(string(tail)), " ")
		return errors.Join(fmt.Errorf("the %s exited with %d: %s", name, code, said), seekErr, readErr)
	}
	return nil
}

func resultVariables(result *pb.Result) []string {
	variables := []string{"BALLAST_OUTCOME=" + strings.ToLower(strings.TrimPrefix(result.GetOutcome().String(), "OUTCOME_"))}
	if result.ExitCode != nil {
		variables = append(variables, fmt.Sprintf("BALLAST_EXIT_CODE=%d", result.GetExitCode()))
	}
	return variables
}
