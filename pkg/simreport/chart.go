package simreport

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// The plotting area inside a chart's viewBox, whose width the chart chooses.
const (
	left, right = 62, 16
	top, bottom = 10, 220
)

// chart is a plot laid out in SVG coordinates.
type chart struct {
	Title, Caption, XLabel string
	Width                  int
	X, Y                   []tick
	Lines                  []line
	Bars                   []bar
}

type tick struct {
	At    float64
	Label string
	// Detail goes under the label.
	Detail string
}

type line struct {
	Series int
	Name   string
	Points string
}

type bar struct {
	Series              int
	X, Y, Width, Height float64
	Tip                 string
}

const (
	wide   = 1100
	narrow = 540
)

// Right and Middle place the ends of the grid and the axis label.
func (c *chart) Right() int  { return c.Width - right }
func (c *chart) Middle() int { return (left + c.Right()) / 2 }

// x converts a share of the axis.
func (c *chart) x(share float64) float64 { return round(left + share*float64(c.Right()-left)) }

// scaleY gives the chart a y axis from zero that covers the series, and returns its conversion.
func (c *chart) scaleY(series [][]float64, unit float64, suffix string) func(float64) float64 {
	greatest := greatest(series) / unit
	step := niceStep(greatest / 5)
	steps := max(math.Ceil(greatest/step-1e-9), 1)
	y := func(value float64) float64 { return round(bottom - value/unit/(steps*step)*(bottom-top)) }
	for i := range int(steps) + 1 {
		value := float64(i) * step
		c.Y = append(c.Y, tick{At: y(value * unit), Label: humanize.Commaf(math.Round(value*1e6)/1e6) + suffix})
	}
	return y
}

// mark is a round value with its label.
type mark struct {
	value float64
	label string
}

func waitMarks() []mark {
	return []mark{
		{10, "10 s"}, {minute, "1 min"}, {10 * minute, "10 min"}, {hour, "1 h"}, {6 * hour, "6 h"},
		{day, "1 d"}, {7 * day, "7 d"}, {30 * day, "30 d"}, {365 * day, "1 y"},
	}
}

func countMarks() (marks []mark) {
	for count := 1.0; count < 1e9; count *= 10 {
		marks = append(marks, mark{count, humanize.Commaf(count)})
	}
	return marks
}

// scaleToCompare is scaleY, unless one series would flatten another. Then the axis is logarithmic above the first mark.
func (c *chart) scaleToCompare(series [][]float64, unit float64, suffix string, marks []mark) func(float64) float64 {
	var sums []float64
	for _, values := range series {
		var sum float64
		for _, value := range values {
			sum += value
		}
		sums = append(sums, sum)
	}
	most := greatest(series)
	if slices.Max(sums) <= 5*slices.Min(sums) || most < marks[2].value {
		return c.scaleY(series, unit, suffix)
	}
	c.Caption += " (logarithmic)"
	y := func(value float64) float64 {
		return round(bottom - math.Log1p(value/marks[0].value)/math.Log1p(1.5*most/marks[0].value)*(bottom-top))
	}
	c.Y = []tick{{At: bottom, Label: "0"}}
	for _, m := range marks {
		if m.value <= 1.5*most {
			c.Y = append(c.Y, tick{At: y(m.value), Label: m.label})
		}
	}
	return y
}

// addLines draws each series with its points evenly spaced across the chart.
func (c *chart) addLines(names []string, series [][]float64, y func(float64) float64) {
	for s, values := range series {
		var points strings.Builder
		for i, value := range values {
			fmt.Fprintf(&points, "%g,%g ", c.x(float64(i)/float64(len(values)-1)), y(value))
		}
		c.Lines = append(c.Lines, line{Series: s, Name: names[s], Points: points.String()})
	}
}

// addBars draws one group of bars of waits over each of the ticks in X, which it places.
func (c *chart) addBars(names []string, series [][]float64, y func(float64) float64) {
	group := float64(c.Right()-left) / float64(len(c.X))
	width := min(0.8*group/float64(len(series)), 36)
	for i := range c.X {
		c.X[i].At = round(left + (float64(i)+0.5)*group)
		for s, values := range series {
			c.Bars = append(c.Bars, bar{
				Series: s, X: round(c.X[i].At + (float64(s)-float64(len(series))/2)*width), Width: round(width - 1),
				Y: y(values[i]), Height: round(bottom - y(values[i])), Tip: names[s] + ": " + wait(values[i]),
			})
		}
	}
}

// niceStep rounds up to 1, 2 or 5 times a power of ten.
func niceStep(least float64) float64 {
	if least <= 0 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

func greatest(series [][]float64) (most float64) {
	for _, values := range series {
		most = max(most, slices.Max(values))
	}
	return most
}

func round(coordinate float64) float64 { return math.Round(coordinate*10) / 10 }

const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// timeUnit is the unit in which a number of seconds reads best.
func timeUnit(seconds float64) (unit float64, symbol string) {
	switch {
	case seconds >= 3*day:
		return day, " d"
	case seconds >= 2*hour:
		return hour, " h"
	case seconds >= 2*minute:
		return minute, " min"
	}
	return 1, " s"
}

// wait writes a number of seconds for people.
func wait(seconds float64) string {
	unit, symbol := timeUnit(seconds)
	if unit == 1 {
		return fmt.Sprintf("%.0f%s", seconds, symbol)
	}
	return fmt.Sprintf("%.1f%s", seconds/unit, symbol)
}
