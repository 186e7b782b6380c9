package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/replicated"
)

// smallDisk mounts a file system in memory, and returns how to take and give back all its free space.
func smallDisk(t *testing.T, dir string) (fill, free func()) {
	t.Helper()
	noError(t, os.MkdirAll(dir, 0o700))
	if err := syscall.Mount("disk", dir, "tmpfs", 0, "size=512m,mode=700"); err != nil {
		t.Skipf("mounting a disk needs root: %v", err)
	}
	t.Cleanup(func() { noError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	resize := func(bytes uint64) error {
		return syscall.Mount("", dir, "", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes))
	}
	return func() {
		for stat := new(syscall.Statfs_t); syscall.Statfs(dir, stat) == nil && stat.Bfree > 0; {
			_ = resize((stat.Blocks - stat.Bfree) * uint64(stat.Bsize)) // refused if something was written meanwhile
		}
	}, func() { noError(t, resize(512<<20)) }
}

// submitLarge needs new blocks on the disk. It does not wait for the answer.
func submitLarge(t *testing.T, c *clustertest.Cluster) {
	t.Helper()
	submit := c.Command("llsubmit", c.Write("large.cmd", "#!/bin/sh\n#@ queue\n"+strings.Repeat(": padding\n", 10_000)))
	noError(t, submit.Start())
	t.Cleanup(func() { _, _ = submit.Process.Kill(), submit.Wait() }) // it may have ended, either way
}

func TestABusServerComesBackWhenItsFullDiskIsFreed(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	addresses, err := replicated.FreeAddresses(t.Context(), 2)
	noError(t, err)
	site := c.Dir
	c.Run("ballastd", "init", "--dir", site, "--bus", addresses[0], "--routes", addresses[1])
	fill, free := smallDisk(t, filepath.Join(site, "bus1", "data"))
	c.Dir = filepath.Join(site, "bus1")
	server := c.Serve("bus")
	c.Dir = filepath.Join(site, "services")
	for _, service := range []string{"dispatcher", "submit", "scheduler", "gateway", "node-agent"} {
		c.Serve(service)
	}
	long := submitScript(t, c, "", untilReleased)
	c.Await(long, pb.StepState_STEP_STATE_RUNNING)
	fill()
	c.Write("release", "")
	submitLarge(t, c)
	c.Eventually("the server waits for space", func() bool { return strings.Contains(server.Log(), "once space is freed") })
	free()
	c.Run("ballast", "wait", fmt.Sprint(long), fmt.Sprint(submitScript(t, c, "", "true")))
}

func TestUpEndsByNameWhenItsDiskFillsAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	fill, free := smallDisk(t, filepath.Join(c.Dir, "bus"))
	c.Up()
	long := submitScript(t, c, "", untilReleased)
	c.Await(long, pb.StepState_STEP_STATE_RUNNING)
	fill()
	submitLarge(t, c)
	c.Eventually("it says what to do", func() bool { return strings.Contains(c.Server.Log(), "free space for") })
	free()
	c.Restart(syscall.SIGTERM)
	c.Write("release", "")
	c.Run("ballast", "wait", fmt.Sprint(long))
}
