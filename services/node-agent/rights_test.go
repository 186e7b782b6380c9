package nodeagent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/users"
)

func unprivilegedRig(t *testing.T) (*rig, *users.User) {
	t.Helper()
	needRoot(t)
	account, err := new(users.Directory).ByName("nobody")
	if err != nil {
		t.Skip(err)
	}
	r := newRig(t, Config{})
	r.user = account.Name
	return r, account
}

func TestJobHasItsUsersRightsAndNoMore(t *testing.T) {
	t.Parallel()
	r, account := unprivilegedRig(t)
	equal(t, r.succeed(r.shell("id -u; id -G; stat -c %U 1.out $0 $TMPDIR; grep CapEff /proc/self/status")),
		fmt.Sprintf("%d\n%d\nnobody\nnobody\nnobody\nCapEff:\t0000000000000000", account.UID, account.GID))

	r.write("private", "root's", 0o660)
	r.write("program", "#!/bin/sh\n", 0o770)
	check(t, os.Mkdir(filepath.Join(r.work, "closed"), 0o770))
	r.write("closed/inner", "root's", 0o666)
	check(t, os.Symlink("private", filepath.Join(r.work, "link")))
	check(t, os.Symlink("closed/new", filepath.Join(r.work, "dangling")))
	for _, launch := range []*pb.Launch{
		{Output: "private"}, {Error: "link"}, {Output: "dangling"}, {Input: "link"}, {Directory: "closed"}, {Input: "closed/inner"}, {Executable: "./program"},
	} {
		o := r.shell("echo job")
		o.Step.Launch = launch
		r.expect(r.start(o), failed, "permission denied")
	}
	// These would be the starter's own.
	for _, launch := range []*pb.Launch{{Input: "/proc/self/status"}, {Input: "/proc/self/fd/0"}, {Directory: "/proc/self/cwd"}} {
		o := r.shell("echo job")
		o.Step.Launch = launch
		r.expect(r.start(o), failed, "/proc/self")
	}
	equal(t, r.read("private")+r.read("closed/new"), "root's")
	r.noFault()
}

func TestUsersVariablesReachNothingPrivileged(t *testing.T) {
	t.Parallel()
	r, _ := unprivilegedRig(t)
	for _, name := range []string{"prlimit", "sh", "getent", "id"} {
		r.write(name, "#!/bin/sh\necho "+name+" >> "+r.work+"/ran\n", 0o755)
	}
	o := r.shell("true")
	o.launch.EnvironmentHash = o.blob("PATH=" + r.work + "\x00TMPDIR=" + r.work + "\x00")
	o.launch.Limits = []*pb.ProcessLimit{{Kind: pb.LimitKind_LIMIT_KIND_CORE, Hard: new(int64)}}
	r.succeed(o)
	equal(t, r.read("ran"), "")
	equal(t, r.read("sh") != "", true) // the directory that the job called TMPDIR is not removed
}

func (r *rig) mount(name, kind, options string) string {
	r.Helper()
	needRoot(r)
	dir := filepath.Join(r.work, name)
	check(r, os.Mkdir(dir, 0o777))
	if err := unix.Mount("test", dir, kind, 0, options); err != nil {
		r.Skipf("cannot mount %s: %v", kind, err)
	}
	r.Cleanup(func() { check(r, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestHungFileSystemStallsOnlyItsJobs(t *testing.T) {
	t.Parallel()
	needRoot(t)
	r := newRig(t, Config{})
	// A FUSE mount whose server never answers.
	server, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Skip(err)
	}
	defer unix.Close(server)
	hung := r.mount("hung", "fuse", fmt.Sprintf("fd=%d,rootmode=40777,user_id=0,group_id=0,allow_other", server))
	var stalled []*order
	for range 3 { // more than the starter has processors
		for _, launch := range []*pb.Launch{{Directory: hung}, {Output: hung + "/out"}, {Executable: hung + "/program"}} {
			o := r.shell("true")
			o.Step.Launch = launch
			stalled = append(stalled, r.start(o))
		}
	}
	timed := r.shell("true")
	timed.launch.Input, timed.request.WallLimitS = hung+"/in", 1
	r.expect(r.start(timed), pb.Outcome_OUTCOME_TIMEOUT, "hung")
	equal(t, r.succeed(r.shell("echo unaffected")), "unaffected")
	for _, o := range stalled {
		r.cancel(o)
		r.expect(o, cancelled)
	}
	r.noFault()
}

func TestFullFileSystemFailsOnlyItsJob(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	o := r.shell("true")
	o.launch.Directory = r.mount("full", "tmpfs", "nr_inodes=1")
	r.expect(r.start(o), failed, "no space left")
	r.succeed(r.shell("true"))
	r.noFault()
}
