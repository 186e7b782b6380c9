// Command bench measures Ballast beside tuned Slurm and HTCondor. Each file but this and table.go adds measures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

// A measure adds rows to the table. Its file registers it, and declares its flags, at package level.
type measure struct {
	about string
	run   func(context.Context, *bench) error
}

var measures = map[string]measure{}

//nolint:unparam // the result lets a package-level declaration call it
func register(name, about string, run func(context.Context, *bench) error) bool {
	measures[name] = measure{about, run}
	return true
}

// bench is one run of the program.
type bench struct {
	systems []cluster.System
	// base is what every cluster starts from.
	base    cluster.Options
	runs    int
	timeout time.Duration
	rows    []row
	// notes are printed under the table.
	notes []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var b bench
	systems := flag.String("systems", "ballast,slurm,htcondor", "the systems to measure")
	chosen := flag.String("measures", "bare,burst,serial,latency,scale,idle", "what to measure:"+measureList())
	asJSON := flag.Bool("json", false, "print the rows as JSON")
	flag.StringVar(&b.base.Bin, "bin", "bin", "the directory of Ballast's commands")
	flag.StringVar(&b.base.Parent, "dir", cluster.DefaultParent, "where clusters keep their files")
	flag.IntVar(&b.base.CPUs, "cpus", 64, "slots on a node")
	flag.IntVar(&b.runs, "runs", 1, "report the median of this many runs, each on a new cluster")
	flag.DurationVar(&b.timeout, "timeout", 5*time.Minute, "give up on one run after this long")
	flag.Parse()
	if flag.NArg() > 0 || b.runs < 1 {
		return errors.New("takes flags only, and at least one run: see -help")
	}
	for name := range strings.SplitSeq(*systems, ",") {
		if !slices.Contains(cluster.Systems(), cluster.System(name)) {
			return fmt.Errorf("no system is called %q; choose from %v", name, cluster.Systems())
		}
		b.systems = append(b.systems, cluster.System(name))
	}
	names := strings.Split(*chosen, ",")
	for _, name := range names {
		if _, known := measures[name]; !known {
			return fmt.Errorf("no measure is called %q; choose from:%s", name, measureList())
		}
	}
	var failures []error
	for _, name := range names {
		if ctx.Err() != nil {
			break
		}
		fmt.Fprintf(os.Stderr, "%s: %s\n", name, measures[name].about)
		if err := measures[name].run(ctx, &b); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(append(failures, b.print(os.Stdout, *asJSON))...)
}

func measureList() (list string) {
	for _, name := range slices.Sorted(maps.Keys(measures)) {
		list += fmt.Sprintf("\n  %-10s %s", name, measures[name].about)
	}
	return list + "\n"
}

// A trial takes one figure for each of its rows from a new cluster.
type trial struct {
	rows []row
	// systems are those it applies to; nil for all.
	systems []cluster.System
	// configure may change how a system is started.
	configure func(cluster.System, *cluster.Options)
	run       func(context.Context, *cluster.Cluster) ([]float64, error)
}

var onlyBallast = []cluster.System{cluster.Ballast}

// try runs a trial on each system chosen, one at a time, and adds its rows. A system that fails leaves a gap.
func (b *bench) try(ctx context.Context, t trial) error {
	var failures []error
	for i := range t.rows {
		t.rows[i].Figures = map[cluster.System]float64{}
	}
	for _, system := range b.systems {
		if ctx.Err() != nil || t.systems != nil && !slices.Contains(t.systems, system) {
			continue
		}
		if err := b.tryOn(ctx, t, system); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", system, err))
		}
	}
	b.rows = append(b.rows, t.rows...)
	return errors.Join(failures...)
}

func (b *bench) tryOn(ctx context.Context, t trial, system cluster.System) error {
	options := b.base
	if t.configure != nil {
		t.configure(system, &options)
	}
	samples := make([][]float64, len(t.rows))
	for range b.runs {
		c, err := cluster.Start(ctx, system, options)
		if err != nil {
			return err
		}
		limited, cancel := context.WithTimeout(ctx, b.timeout)
		figures, err := t.run(limited, c)
		cancel()
		if err := errors.Join(err, c.Stop()); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "  %-9s %.1f\n", system, figures)
		for i, figure := range figures {
			samples[i] = append(samples[i], figure)
		}
	}
	for i, figures := range samples {
		if len(figures) > 0 {
			t.rows[i].Figures[system] = median(figures)
		}
	}
	return nil
}

func median(figures []float64) float64 {
	slices.Sort(figures)
	return (figures[len(figures)/2] + figures[(len(figures)-1)/2]) / 2
}
