package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

// row is one figure for each system, and Ballast's target for it.
type row struct {
	// Label ends with the unit.
	Label         string                     `json:"label"`
	Figures       map[cluster.System]float64 `json:"figures"`
	LowerIsBetter bool                       `json:"lower_is_better"`
	// Times is the target as a multiple of the better peer, and Bound as a figure. Zero is none.
	Times float64 `json:"target_times,omitempty"`
	Bound float64 `json:"target_bound,omitempty"`
}

// ratio is how many times better Ballast did than the better peer.
func (r row) ratio() (float64, bool) {
	own, measured := r.Figures[cluster.Ballast]
	var peers []float64
	for system, figure := range r.Figures {
		if system != cluster.Ballast {
			peers = append(peers, figure)
		}
	}
	switch {
	case !measured || len(peers) == 0:
		return 0, false
	case r.LowerIsBetter:
		return slices.Min(peers) / own, true
	}
	return own / slices.Max(peers), true
}

// verdict gives the target, and whether it was met if the run can tell.
func (r row) verdict() string {
	own, known := r.Figures[cluster.Ballast]
	var target string
	var met bool
	switch {
	case r.Times != 0:
		own, known = r.ratio()
		target, met = fmt.Sprintf("%gx", r.Times), own >= r.Times
	case r.Bound == 0:
		return ""
	case r.LowerIsBetter:
		target, met = fmt.Sprintf("under %g", r.Bound), own < r.Bound
	default:
		target, met = fmt.Sprintf("%g or more", r.Bound), own >= r.Bound
	}
	switch {
	case !known:
		return target
	case met:
		return target + ": met"
	}
	return target + ": MISSED"
}

func (b *bench) print(w io.Writer, asJSON bool) error {
	rows := slices.DeleteFunc(b.rows, func(r row) bool { return len(r.Figures) == 0 })
	if asJSON {
		return json.NewEncoder(w).Encode(struct {
			Rows  []row    `json:"rows"`
			Notes []string `json:"notes"`
		}{rows, b.notes})
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "\nMeasure")
	for _, system := range b.systems {
		fmt.Fprintf(table, "\t%8s", system)
	}
	fmt.Fprintln(table, "\tTo the better peer\tTarget")
	for _, r := range rows {
		fmt.Fprint(table, r.Label)
		for _, system := range b.systems {
			cell := "-"
			if figure, measured := r.Figures[system]; measured {
				cell = fmt.Sprintf("%.1f", figure)
			}
			fmt.Fprintf(table, "\t%8s", cell)
		}
		fmt.Fprint(table, "\t")
		if ratio, known := r.ratio(); known {
			fmt.Fprintf(table, "%.1fx", ratio)
		}
		fmt.Fprintf(table, "\t%s\n", r.verdict())
	}
	for _, note := range b.notes {
		fmt.Fprintf(table, "\n%s\n", note)
	}
	return table.Flush()
}
