// Package simreport presents replays of one log side by side, as a table and as a web page.
package simreport

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"math"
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
	var jobs, mean, p99, longest, slowdown, used []float64
	for _, run := range r.Runs {
		s := run.Summary
		jobs, mean, p99 = append(jobs, float64(s.Jobs)), append(mean, s.MeanWait), append(p99, float64(s.P99Wait))
		longest, slowdown, used = append(longest, float64(s.MaxWait)), append(slowdown, s.MeanBoundedSlowdown), append(used, s.Utilization)
	}
	decimal := func(n float64) string { return humanize.FormatFloat("#,###.##", n) }
	// A row has one unit, so that its figures compare at a glance.
	waits := func(measure string, figures []float64) Row {
		unit, symbol := timeUnit(2 * math.Sqrt(max(slices.Min(figures), 1)*slices.Max(figures)))
		return newRow(measure, figures, slices.Min, func(seconds float64) string { return decimal(seconds/unit) + symbol })
	}
	return []Row{
		newRow("Jobs", jobs, nil, humanize.Commaf),
		waits("Mean wait", mean),
		waits("99th percentile wait", p99),
		waits("Longest wait", longest),
		newRow("Mean bounded slowdown", slowdown, slices.Min, decimal),
		newRow("Utilisation", used, slices.Max, func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }),
	}
}

func newRow(measure string, figures []float64, best func([]float64) float64, format func(float64) string) Row {
	row, differ := Row{Measure: measure}, format(slices.Min(figures)) != format(slices.Max(figures))
	for _, figure := range figures {
		text := format(figure)
		row.Cells = append(row.Cells, Cell{text, best != nil && differ && text == format(best(figures))})
	}
	return row
}

// Notes say which of the log's jobs were not replayed, and why. What holds for every run is said once.
func (r *Report) Notes() []string {
	var notes []string
	runsOf := map[string][]string{}
	for _, run := range r.Runs {
		for _, cause := range slices.Sorted(maps.Keys(run.Dropped)) {
			note := fmt.Sprintf("Left out %s: %s", english.Plural(run.Dropped[cause], "job", ""), cause)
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
