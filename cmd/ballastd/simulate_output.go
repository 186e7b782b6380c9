package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/mattn/go-isatty"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/simreport"
	"github.com/ballast-sched/ballast/pkg/simulator"
	"github.com/ballast-sched/ballast/pkg/swf"
)

// checkOutputs finds, before a long replay, a file that cannot be written or should not be.
func (s *simulation) checkOutputs(trace string) error {
	if s.jobsFile != "" && filepath.Clean(s.jobsFile) == filepath.Clean(s.htmlFile) {
		return errors.New("--jobs-out and --report name the same file: give each its own")
	}
	for _, path := range []string{s.jobsFile, s.htmlFile} {
		if _, err := os.Stat(filepath.Dir(path) + "/"); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
		}
		output, _ := os.Stat(path) // most often it is not there yet
		for _, input := range append([]string{trace}, s.policyFiles...) {
			if info, err := os.Stat(input); err == nil && os.SameFile(info, output) {
				return fmt.Errorf("%s is an input, and would be overwritten: name another file", path)
			}
		}
	}
	return nil
}

func (s *simulation) present(report *simreport.Report, log *swf.Log, nodes []*pb.NodeSpec) error {
	report.Machine = "one pool of " + humanize.Comma(report.Runs[0].CPUs) + " CPUs"
	if len(nodes) > 1 {
		report.Machine = fmt.Sprintf("%s nodes of %s in %s", humanize.Comma(int64(len(nodes))),
			english.Plural(int(nodes[0].GetCpus()), "CPU", ""), english.Plural(int(s.machine.domains), "network domain", ""))
	}
	if start := log.Number("UnixStartTime"); start > 0 {
		report.Start = time.Unix(start, 0).UTC()
	}
	for _, note := range report.Notes() {
		fmt.Fprintln(os.Stderr, note)
	}
	summarize := printTable
	if s.asJSON {
		summarize = printSummaries
	}
	return errors.Join(
		summarize(report),
		writeFile(s.jobsFile, func(w io.Writer) error { return writeWaits(w, report.Runs) }),
		writeFile(s.htmlFile, report.HTML))
}

func printTable(report *simreport.Report) error {
	fmt.Printf("%s on %s\n\n", report.Log, report.Machine)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	const measureWidth = 22
	fmt.Fprintf(table, "%*s\t", measureWidth, "")
	for _, run := range report.Runs {
		fmt.Fprintf(table, "%s\t", run.Name)
	}
	for _, row := range report.Rows() {
		fmt.Fprintf(table, "\n%-*s\t", measureWidth, row.Measure)
		for _, cell := range row.Cells {
			fmt.Fprintf(table, "%s\t", cell.Text)
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}

func printSummaries(report *simreport.Report) error {
	type summary struct {
		Scheduler string `json:"scheduler"`
		simulator.Summary
		Dropped int `json:"dropped"`
	}
	summaries := make([]summary, len(report.Runs))
	for i, run := range report.Runs {
		summaries[i] = summary{Scheduler: run.Name, Summary: run.Summary}
		for _, count := range run.Dropped {
			summaries[i].Dropped += count
		}
	}
	if len(summaries) == 1 {
		return json.NewEncoder(os.Stdout).Encode(summaries[0])
	}
	return json.NewEncoder(os.Stdout).Encode(summaries)
}

// writeWaits writes a line for each job, in order of arrival. Under a policy that did not run it, its wait is -1.
func writeWaits(w io.Writer, runs []simreport.Run) error {
	// A log may repeat a number, so a job is known by its arrival too, and by how many such came before it.
	type key struct{ number, submit, repeat int64 }
	var order []key
	waits := map[key][]int64{}
	for r, run := range runs {
		repeats := map[key]int64{}
		for _, job := range run.Jobs {
			k := key{job.Number, job.Submit, 0}
			if waits[k] != nil && waits[k][r] >= 0 {
				repeats[k]++
				k.repeat = repeats[k]
			}
			if waits[k] == nil {
				waits[k], order = slices.Repeat([]int64{swf.Unknown}, len(runs)), append(order, k)
			}
			waits[k][r] = job.Wait
		}
	}
	slices.SortStableFunc(order, func(a, b key) int { return int(a.submit - b.submit) })
	var line []byte
	for _, k := range order {
		line = strconv.AppendInt(line[:0], k.number, 10)
		for _, wait := range waits[k] {
			line = strconv.AppendInt(append(line, '\t'), wait, 10)
		}
		if _, err := w.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return nil
}

// writeFile does nothing without a path.
func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	return cmp.Or(write(buffered), buffered.Flush(), file.Close())
}

// progress shows on standard error how far the replays are: in place on a terminal, else a line now and then.
type progress struct {
	quiet, terminal bool

	mutex        sync.Mutex
	shares       []float64
	began, shown time.Time
}

func newProgress(runs int, quiet bool) *progress {
	now := time.Now()
	return &progress{quiet: quiet, terminal: isatty.IsTerminal(os.Stderr.Fd()), shares: make([]float64, runs), began: now, shown: now}
}

func (p *progress) of(run int) func(done, total int) error {
	every, format := 2*time.Second, "replaying: %.0f%% after %s\n"
	if p.terminal {
		every, format = 100*time.Millisecond, "\rreplaying: %.0f%% after %s\x1b[K"
	}
	return func(done, total int) error {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		if p.shares[run] = float64(done) / float64(max(total, 1)); p.quiet || time.Since(p.shown) < every {
			return nil
		}
		var sum float64
		for _, share := range p.shares {
			sum += share
		}
		p.shown = time.Now()
		fmt.Fprintf(os.Stderr, format, 100*sum/float64(len(p.shares)), time.Since(p.began).Round(time.Second))
		return nil
	}
}

func (p *progress) clear() {
	if p.terminal && p.shown != p.began {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
