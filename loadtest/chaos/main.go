// Command chaos runs jobs on a replicated cluster through a seeded script of faults, and checks what the jobs wrote.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

var (
	bin      = flag.String("bin", "bin", "the directory of Ballast's commands")
	parent   = flag.String("dir", cluster.DefaultParent, "where the run's directory is made")
	jobCount = flag.Int("jobs", 50_000, "the number of jobs")
	seed     = flag.Uint64("seed", 1, "chooses the jobs, and the order, victims and lengths of the faults")
	only     = flag.String("faults", "", "a regular expression for the faults to cause (default: all)")
	rounds   = flag.Int("rounds", 1, "how often each fault is caused")
	nodes    = flag.Int("nodes", 4, "the number of nodes")
	cpus     = flag.Int("cpus", 24, "slots on a node")
	patience = flag.Duration("patience", 2*time.Minute, "how long the cluster may take to recover from a fault")
	timeout  = flag.Duration("timeout", 30*time.Minute, "give up on the run after this long")
	keep     = flag.Bool("keep", false, "keep the logs of a run that passes")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	work := isolate
	if os.Getpid() == 1 && flag.NArg() == 1 {
		work = func(ctx context.Context) error { return run(ctx, flag.Arg(0)) }
	}
	err := work(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

// isolate runs this program again as the first process of new namespaces. They have no way to the machine's
// network, and the kernel removes their processes, links and mounts however the run ends.
func isolate(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return errors.New("making namespaces and mounts needs root")
	}
	if flag.NArg() > 0 || *jobCount < 1 || *rounds < 1 || *nodes < 2 || *nodes > maxNodes || *cpus < widestJob {
		return fmt.Errorf("give only flags, with a job, a round, 2 to %d nodes and %d CPUs or more", maxNodes, widestJob)
	}
	dir, err := os.MkdirTemp(*parent, "ballast-chaos-")
	if err != nil {
		return err
	}
	inside := exec.CommandContext(ctx, "/proc/self/exe", append(os.Args[1:], dir)...)
	inside.Stdout, inside.Stderr = os.Stdout, os.Stderr
	inside.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC, Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig: syscall.SIGKILL, Setsid: true,
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	if err := inside.Run(); err != nil {
		return fmt.Errorf("seed %d failed (%w): the logs are in %s", *seed, err, dir)
	}
	if *keep {
		fmt.Println("the logs are in", dir)
		return nil
	}
	return os.RemoveAll(dir)
}

func run(ctx context.Context, dir string) error {
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-faults: %w", err)
	}
	script := writeScript(rand.New(rand.NewPCG(*seed, 0)), slices.DeleteFunc(faults(), func(f fault) bool { return !chosen.MatchString(f.name) }), *rounds)
	if len(script) == 0 {
		return fmt.Errorf("no fault matches %q: docs/chaos.md lists them", *only)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	running, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	s, err := buildSite(running, dir)
	if err != nil {
		return err
	}
	began := time.Now()
	load := newWorkload(rand.New(rand.NewPCG(*seed, 1)), *jobCount, filepath.Join(dir, "witness"))
	err = endure(running, s, load, script)
	fmt.Printf("seed %d: %d jobs and %d faults in %.0f s\n", *seed, *jobCount, len(script), time.Since(began).Seconds())
	return errors.Join(err, audit(ctx, s, load))
}

// endure gives each fault an equal share of the jobs, and returns once all have ended.
func endure(ctx context.Context, s *site, load *workload, script []act) error {
	ctx, cancel := context.WithCancelCause(ctx)
	submitting := load.submit(ctx, s.gateway, cancel)
	defer submitting.Wait()
	defer cancel(nil)
	for i, a := range script {
		load.release(ctx, len(load.jobs)*(i+1)/len(script), leadIn+a.length)
		sleep(ctx, leadIn)
		fmt.Printf("%s %-24s %4.1f s", time.Now().Format(time.TimeOnly), a.name, a.length.Seconds())
		victims, err := a.perform(ctx, s)
		healed := time.Now()
		if err == nil {
			err = s.recover(ctx, load)
		}
		if err != nil {
			fmt.Println()
			return fmt.Errorf("%s %v: %w", a.name, victims, err)
		}
		fmt.Printf("  whole after %4.1f s  %6d ended  %v\n", time.Since(healed).Seconds(), load.ended(), victims)
	}
	return load.drain(ctx, s.gateway)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
