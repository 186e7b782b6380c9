package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// tailBytes is how much of a file's end the page shows.
const tailBytes = 256 << 10

// inCommand runs `ballast ARGS` in a directory, which may be relative to the one signed in from.
func inCommand() *cobra.Command {
	return &cobra.Command{
		Use: "in UMASK BASE DIR ARGS...", Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(4),
		RunE: func(command *cobra.Command, args []string) error {
			mask, err := strconv.Atoi(args[0])
			if err != nil {
				return err
			}
			syscall.Umask(mask)
			dir := args[2]
			if dir == "~" || strings.HasPrefix(dir, "~/") {
				dir = os.Getenv("HOME") + dir[1:]
			} else if !filepath.IsAbs(dir) {
				dir = filepath.Join(args[1], dir)
			}
			if err := errors.Join(os.Chdir(dir), os.Setenv("PWD", dir)); err != nil {
				return fmt.Errorf("the directory %s: %w; create it or name another", dir, cli.Cause(err))
			}
			command.Root().SetArgs(args[3:])
			return command.Root().ExecuteContext(command.Context())
		},
	}
}

// tailCommand prints the end of the output of one of the caller's own steps, as JSON.
func tailCommand() *cobra.Command {
	var stderr bool
	command := &cobra.Command{
		Use: "tail ID", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, ids []string) error {
			launch, err := ownLaunch(command.Context(), ids[0])
			if err != nil {
				return err
			}
			path := launch.GetOutput()
			if stderr {
				path = launch.GetError()
			}
			text, skipped, err := tail(path)
			if err != nil {
				return fmt.Errorf("cannot read %s: %w", path, cli.Cause(err))
			}
			return cli.JSON(map[string]any{"path": path, "text": text, "skipped": skipped})
		},
	}
	command.Flags().BoolVar(&stderr, "stderr", false, "read the error file")
	return command
}

// ownLaunch refuses another's step even to an admin, whose rights its owner could aim at any file.
func ownLaunch(ctx context.Context, id string) (*pb.Launch, error) {
	ref, err := cli.JobRef(id)
	if err != nil {
		return nil, err
	}
	c := client.Default()
	cluster, err := client.Call(ctx, c, api.Cluster, &pb.ClusterRequest{})
	if err != nil {
		return nil, err
	}
	refs := []*pb.JobRef{ref}
	for step, err := range cli.EveryStep(ctx, c, &pb.JobsRequest{Selection: &pb.Selection{Jobs: refs}, Details: true}) {
		if err == nil && step.Job.GetUser() != cluster.GetCaller() {
			return nil, errors.New("a job's output is shown only to its owner")
		}
		return step.GetDetails().GetLaunch(), err
	}
	return nil, cli.Missing(refs, nil)
}

func tail(path string) (text string, skipped int64, err error) {
	// Opening a pipe or a device could block, or do something.
	info, err := os.Stat(path)
	if err != nil {
		return "", 0, err
	}
	if !info.Mode().IsRegular() {
		return "", 0, errors.New("it is not a file that keeps what is written")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	// Only now does NFS look for what other machines have written.
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return "", 0, err
	}
	skipped = max(size-tailBytes, 0)
	data, err := io.ReadAll(io.NewSectionReader(file, skipped, tailBytes))
	return string(data), skipped, err
}
