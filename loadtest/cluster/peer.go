package cluster

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

//go:embed peers
var scripts embed.FS

// nobody is the user and the group of a pool that root starts: HTCondor takes no jobs from root.
const nobody = 65534

func (c *Cluster) startPeer(ctx context.Context, options Options) error {
	text, err := scripts.ReadFile("peers/" + string(c.System))
	if err != nil {
		return fmt.Errorf("no such system; the systems are %v", Systems())
	}
	script := func(ctx context.Context, args ...string) (string, error) {
		return output(exec.CommandContext(ctx, "bash", append([]string{"-c", string(text), string(c.System)}, args...)...))
	}
	if _, err := script(ctx, "install"); err != nil {
		return err
	}
	size := []string{"--nodes", strconv.Itoa(options.Nodes), "--cpus", strconv.Itoa(options.CPUs)}
	if c.System == HTCondor {
		size = []string{"--slots", strconv.Itoa(options.Nodes * options.CPUs)}
		if os.Geteuid() == 0 {
			c.owner = &syscall.Credential{Uid: nobody, Gid: nobody}
			if err := os.Chown(c.Work, nobody, nobody); err != nil {
				return err
			}
		}
	}
	c.stop = func() error {
		_, err := script(context.Background(), "stop", c.Dir)
		return err
	}
	_, startErr := script(ctx, slices.Concat([]string{"start", c.Dir}, size, options.Args)...)
	variables, err := script(ctx, "env", c.Dir)
	c.Env = append(c.Env, strings.Split(strings.TrimSpace(variables), "\n")...)
	return errors.Join(startErr, err)
}
