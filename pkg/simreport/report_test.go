package simreport

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/simulator"
)

func TestLevelsShareAJobAmongItsPeriods(t *testing.T) {
	jobs := []simulator.Job{{Submit: 5, Run: 20, CPUs: 4}, {Submit: 12, Run: 1, CPUs: 10}, {Submit: 1190, Run: 10, CPUs: 1}}
	got := levels(jobs, 0, 10*periods, func(job simulator.Job) (int64, int64, float64) {
		return job.Submit, job.Submit + job.Run, float64(job.CPUs)
	})
	want := make([]float64, periods)
	want[0], want[1], want[2], want[periods-1] = 2, 5, 2, 1
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
		t.Errorf("got %v", got)
	}
}

func run(name string, wait int64, dropped map[string]int) Run {
	return Run{Name: name, Policy: name, Result: &simulator.Result{
		CPUs: 4, Jobs: []simulator.Job{{User: -1, CPUs: 1, Wait: wait, Run: 1}}, Dropped: dropped,
		Summary: simulator.Summary{Jobs: 1, MeanWait: float64(wait), MaxWait: wait},
	}}
}

func TestARowHasOneUnitAndMarksItsBest(t *testing.T) {
	rows := (&Report{Runs: []Run{run("a", 5400, nil), run("b", 4*day, nil)}}).Rows()
	if want := []Cell{{"1.50 h", true}, {"96.00 h", false}}; !slices.Equal(rows[1].Cells, want) || rows[0].Cells[0].Best {
		t.Errorf("got %v", rows)
	}
}

func TestNotesNameTheRunsOnlyWhereTheyDiffer(t *testing.T) {
	report := &Report{Runs: []Run{run("a", 0, map[string]int{"x": 2}), run("b", 0, map[string]int{"x": 2, "y": 1})}}
	if want := []string{"Left out 2 jobs: x.", "Left out 1 job: y (under b)."}; !slices.Equal(report.Notes(), want) {
		t.Errorf("got %q", report.Notes())
	}
}

func TestThePageIsSoundForOddLogsAndNames(t *testing.T) {
	for _, runs := range [][]Run{{run("<script>", 0, nil)}, {run("a", 0, nil), run("<script>", 1e9, nil)}} {
		var page strings.Builder
		if err := (&Report{Log: "<script>", Runs: runs}).HTML(&page); err != nil {
			t.Fatal(err)
		}
		for _, bad := range []string{"<script", "NaN", "Inf", "ZgotmplZ", `="-`, "http"} {
			if strings.Contains(page.String(), bad) {
				t.Errorf("the page holds %q", bad)
			}
		}
		if charts := strings.Count(page.String(), "<svg"); charts != 6 {
			t.Errorf("%d charts", charts)
		}
	}
}
