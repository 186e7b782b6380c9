// Package simreport presents replays of one log side by side, as a table and as a web page.
package simreport

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ballast-sched/ballast/pkg/simulator"
)

// MaxRuns is how many replays a report can tell apart by colour.
const MaxRuns = 8

// Report is a log's replays, each of at least one job.
type Report struct {
	// Log names the log, and Machine describes what it was replayed on.
	Log, Machine string
	// Start is the date of the log's second zero, if it has one.
	Start time.Time
	Runs  []Run
}

// Run is one policy's replay.
type Run struct {
	Name string
	// Policy is the text of the policy file.
	Policy string
	*simulator.Result
}

// Row is one measure of every run.
type Row struct {
	Measure string
	Cells   []Cell
}

// Cell is a figure in words.
type Cell struct {
	Text string
	// Best is set on the figure that no other beats, if some are worse.
	Best bool
}

// Rows are the figures that sum the runs up.
func (r *Report) Rows() []Row {
	const lower, neither, higher = -1, 0, 1
	row := func(measure string, better int, format func(float64) string, figure func(simulator.Summary) float64) Row {
		figures := make([]float64, len(r.Runs))
		for i, run := range r.Runs {
			figures[i] = figure(run.Summary)
		}
		best, worst := format(slices.Max(figures)), format(slices.Min(figures))
		if better == lower {
			best, worst = worst, best
		}
		result := Row{Measure: measure}
		for _, value := range figures {
			text := format(value)
			result.Cells = append(result.Cells, Cell{text, better != neither && text == best && text != worst})
		}
		return result
	}
	decimal := func(n float64) string { return humanize.FormatFloat("#,###.##", n) }
	percent := func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
	return []Row{
		row("Jobs", neither, humanize.Commaf, func(s simulator.Summary) float64 { return float64(s.Jobs) }),
		row("Mean wait", lower, wait, func(s simulator.Summary) float64 { return s.MeanWait }),
		row("99th percentile wait", lower, wait, func(s simulator.Summary) float64 { return float64(s.P99Wait) }),
		row("Longest wait", lower, wait, func(s simulator.Summary) float64 { return float64(s.MaxWait) }),
		row("Mean bounded slowdown", lower, decimal, func(s simulator.Summary) float64 { return s.MeanBoundedSlowdown }),
		row("Utilisation", higher, percent, func(s simulator.Summary) float64 { return s.Utilization }),
	}
}

// Notes say which of the log's jobs were not replayed, and why. What holds for every run is said once.
func (r *Report) Notes() []string {
	var notes []string
	runsOf := map[string][]string{}
	for _, run := range r.Runs {
		for _, cause := range slices.Sorted(maps.Keys(run.Dropped)) {
			note := fmt.Sprintf("%s left out: %s", english.Plural(run.Dropped[cause], "job", ""), cause)
			runsOf[note] = append(runsOf[note], run.Name)
			notes = append(notes, note)
		}
		if run.FirstRefusal != nil {
			note := "The first refused was " + run.FirstRefusal.Error()
			runsOf[note] = append(runsOf[note], run.Name)
			notes = append(notes, note)
		}
	}
	var once []string
	for _, note := range notes {
		if runs := runsOf[note]; len(runs) == len(r.Runs) {
			once = append(once, note+".")
		} else if runs != nil {
			once = append(once, note+" (under "+strings.Join(runs, ", ")+").")
		}
		delete(runsOf, note)
	}
	return once
}

//go:embed report.html
var page string

// HTML writes the report as one page that loads nothing else.
func (r *Report) HTML(w io.Writer) error {
	layout, err := template.New("report").Parse(page)
	if err != nil {
		return err
	}
	return layout.Execute(w, struct {
		*Report
		Extent string
		Charts []*chart
	}{r, r.extent(), r.charts()})
}

func (r *Report) extent() string {
	first, last := r.span()
	text := wait(float64(last - first))
	if !r.Start.IsZero() {
		text += ", from " + r.date(first).Format("2 January 2006")
	}
	return text
}
