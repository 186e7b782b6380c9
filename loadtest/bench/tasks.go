package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

var (
	srunNodes = flag.Int("srun-nodes", 64, "nodes that srun starts a task on")
	srunTimes = flag.Int("srun-times", 11, "how often srun and the shell are timed")

	_ = register("srun", "srun hostname on every node, from a login shell and inside a job", srunOnAll)
	_ = register("shell", "from srun --pty to the shell's first answer, on an idle cluster", interactiveShell)
	_ = register("stream", "a task's output through srun", stream)
	_ = register("agent", "memory and CPU of an idle node agent and its starter", idleAgent)
)

var withSrun = []cluster.System{cluster.Ballast, cluster.Slurm}

// timeIdle gives the median milliseconds of a measurement, each taken on an idle cluster.
func timeIdle(ctx context.Context, c *cluster.Cluster, once func() (time.Duration, error)) (float64, error) {
	times := make([]float64, max(*srunTimes, 1))
	for i := range times {
		// So as not to fall in step with a system's timers.
		if err := errors.Join(c.Drain(ctx), sleep(ctx, time.Second/4+rand.N(time.Second/4))); err != nil {
			return 0, err
		}
		took, err := once()
		if err != nil {
			return 0, err
		}
		times[i] = took.Seconds() * 1000
	}
	return median(times), nil
}

func srunOnAll(ctx context.Context, b *bench) error {
	nodes := "-N" + strconv.Itoa(*srunNodes)
	return b.try(ctx, trial{
		systems: withSrun,
		rows: []row{
			{Label: fmt.Sprintf("srun hostname on %d nodes, ms", *srunNodes), LowerIsBetter: true, Times: 2},
			{Label: "The same inside a job, ms", LowerIsBetter: true},
		},
		configure: func(_ cluster.System, options *cluster.Options) { options.Nodes, options.CPUs = *srunNodes, 1 },
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			// lastLine checks that every node answered.
			lastLine := func(name string, args ...string) (string, error) {
				text, err := c.Run(ctx, name, args...)
				lines := strings.Fields(text)
				if err == nil && len(lines) < *srunNodes {
					err = fmt.Errorf("%d of %d nodes answered", len(lines), *srunNodes)
				}
				if err != nil {
					return "", err
				}
				return lines[len(lines)-1], nil
			}
			whole, err1 := timeIdle(ctx, c, func() (time.Duration, error) {
				began := time.Now()
				_, err := lastLine("srun", nodes, "hostname")
				return time.Since(began), err
			})
			inside, err2 := timeIdle(ctx, c, func() (time.Duration, error) {
				took, err := lastLine("salloc", nodes, "sh", "-c", "began=$(date +%s%N); srun hostname && echo $(($(date +%s%N) - began))ns")
				if err != nil {
					return 0, err
				}
				return time.ParseDuration(took)
			})
			return []float64{whole, inside}, errors.Join(err1, err2)
		},
	})
}

func interactiveShell(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		systems: withSrun,
		rows:    []row{{Label: "Interactive shell's first answer, ms", LowerIsBetter: true, Times: 2}},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			took, err := timeIdle(ctx, c, func() (time.Duration, error) { return timeShell(ctx, c) })
			return []float64{took}, err
		},
	})
}

func timeShell(ctx context.Context, c *cluster.Cluster) (time.Duration, error) {
	srun := c.Command(ctx, "srun", "--pty", "env", "PS1=READY", "HISTFILE=/dev/null", "bash", "--norc")
	began := time.Now()
	terminal, err := pty.Start(srun)
	if err != nil {
		return 0, err
	}
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	exchange := func(await, keys string) error {
		for seen := ""; !strings.Contains(seen, await); {
			next, err := screen.ReadByte()
			if err != nil {
				return fmt.Errorf("the shell said %q: %w", seen, err)
			}
			seen += string(next)
		}
		_, err := terminal.WriteString(keys)
		return err
	}
	err = errors.Join(exchange("READY", "echo $((6*7))!\r"), exchange("42!", "exit\r"))
	took := time.Since(began)
	return took, errors.Join(err, srun.Wait())
}

func stream(ctx context.Context, b *bench) error {
	const megabytes = 500
	return b.try(ctx, trial{
		systems: withSrun,
		rows:    []row{{Label: "Output through srun, MB a second"}},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			began := time.Now()
			count, err := c.Run(ctx, "sh", "-c", fmt.Sprintf("srun head -c %dMB /dev/zero | wc -c", megabytes))
			if err == nil && strings.TrimSpace(count) != strconv.Itoa(megabytes*1e6) {
				err = fmt.Errorf("%s bytes arrived", strings.TrimSpace(count))
			}
			return []float64{megabytes / time.Since(began).Seconds()}, err
		},
	})
}

// measuredAgent runs a copy of the binary, so that it shares no page with the rest of the cluster.
const measuredAgent = `cp "$(command -v ballastd)" . &&
BALLAST_BUS_URL=$(cat "$1/bus.url") BALLAST_BUS_CREDENTIALS=$1/bus.creds exec ./ballastd node-agent --dir "$2"`

func idleAgent(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		systems: onlyBallast,
		rows: []row{
			{Label: "Idle agent and starter, sum of resident sizes, MB", LowerIsBetter: true},
			{Label: "Idle agent and starter, CPU, % of a core", LowerIsBetter: true, Bound: 0.2},
			{Label: "Idle agent and starter, shared pages counted once, MB", LowerIsBetter: true, Bound: 40},
		},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			// Usage counts the processes that name a directory.
			own := cluster.Cluster{Dir: filepath.Join(c.Dir, "measured")}
			agent := c.Command(ctx, "sh", "-c", measuredAgent, "sh", c.Dir, own.Dir)
			agent.Env = append(agent.Environ(), "BALLAST_SOCKET=", "BALLAST_NODE_NAME=measured")
			stdout, err := agent.StdoutPipe()
			if err = errors.Join(err, agent.Start()); err != nil {
				return nil, err
			}
			defer agent.Wait()                          //nolint:errcheck // the figures are in by then
			defer agent.Process.Signal(syscall.SIGTERM) //nolint:errcheck // likewise
			if _, err := io.ReadFull(stdout, make([]byte, len("ready"))); err != nil {
				return nil, fmt.Errorf("the agent did not start: %w", err)
			}
			if _, err := c.Run(ctx, "srun", "-w", "measured", "true"); err != nil {
				return nil, err
			}
			figures, err := idleFigures(ctx, &own)
			usage, usageErr := own.Usage()
			return append(figures, float64(usage.ProportionalBytes)/1e6), errors.Join(err, usageErr)
		},
	})
}
