package simreport

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ballast-sched/ballast/pkg/simulator"
	"github.com/ballast-sched/ballast/pkg/swf"
)

// periods is how many points a plot over time has: few enough that several lines can be told apart.
const periods = 120

func (r *Report) charts() []*chart {
	cpus := float64(r.Runs[0].CPUs)
	inUse, used := r.overTime("Utilisation", "Share of the CPUs in use", func(job simulator.Job) (int64, int64, float64) {
		return job.Submit + job.Wait, job.Submit + job.Wait + job.Run, 100 * float64(job.CPUs) / cpus
	})
	inUse.addLines(r.names(), used, inUse.scaleY([][]float64{{100}}, 1, "%"))
	waiting, queued := r.overTime("Queue", "Jobs waiting", func(job simulator.Job) (int64, int64, float64) {
		return job.Submit, job.Submit + job.Wait, 1
	})
	waiting.addLines(r.names(), queued, waiting.scaleToCompare(queued, 1, "", countMarks()))
	return []*chart{inUse, waiting, r.tail(), r.bySize(), r.byRunTime(), r.byUser()}
}

func (r *Report) names() (names []string) {
	for _, run := range r.Runs {
		names = append(names, run.Name)
	}
	return names
}

// span runs from the first submit to the last end of any run.
func (r *Report) span() (first, last int64) {
	first = math.MaxInt64
	for _, run := range r.Runs {
		for _, job := range run.Jobs {
			first, last = min(first, job.Submit), max(last, job.Submit+job.Wait+job.Run)
		}
	}
	return first, max(last, first+1)
}

func (r *Report) date(second int64) time.Time {
	return r.Start.Add(time.Duration(second) * time.Second)
}

// A stretch is when a job counts towards a level, and by how much.
type stretch func(simulator.Job) (from, to int64, amount float64)

// levels returns the mean level in each period between two times.
func levels(jobs []simulator.Job, first, last int64, of stretch) []float64 {
	means, onwards := make([]float64, periods+1), make([]float64, periods+2)
	change := func(at int64, amount float64) {
		period, gone := math.Modf(float64(at-first) / float64(last-first) * periods)
		means[int(period)] += amount * (1 - gone)
		onwards[int(period)+1] += amount
	}
	for _, job := range jobs {
		from, to, amount := of(job)
		change(from, amount)
		change(to, -amount)
	}
	var level float64
	for i := range means {
		level += onwards[i]
		means[i] = max(means[i]+level, 0)
	}
	return means[:periods]
}

// overTime returns a chart with its time axis, and each run's levels for it.
func (r *Report) overTime(title, what string, of stretch) (*chart, [][]float64) {
	first, last := r.span()
	length := float64(last - first)
	c := &chart{Title: title, Caption: what + ", as means over " + wait(length/periods), Width: wide, XLabel: "Time since the first job"}
	unit, symbol := timeUnit(length)
	step := niceStep(length / unit / 12)
	for i := 0.0; i*step*unit <= length; i++ {
		t := tick{At: c.x(i * step * unit / length), Label: humanize.Ftoa(i*step) + symbol}
		if !r.Start.IsZero() && step*unit >= day {
			t.Detail = r.date(first + int64(i*step*unit)).Format("2 Jan")
		}
		c.X = append(c.X, t)
	}
	var series [][]float64
	for _, run := range r.Runs {
		series = append(series, levels(run.Jobs, first, last, of))
	}
	return c, series
}

// tail plots the share of jobs that waited longer than each time, on a logarithmic axis from ten seconds.
func (r *Report) tail() *chart {
	const shortest = 10.0
	c := &chart{Title: "Waits", Caption: "Share of jobs that waited longer than each time", Width: narrow, XLabel: "Wait (logarithmic)"}
	longest := float64(hour)
	for _, run := range r.Runs {
		longest = max(longest, float64(run.Summary.MaxWait))
	}
	for _, m := range waitMarks() {
		if m.value <= longest {
			c.X = append(c.X, tick{At: c.x(math.Log(m.value/shortest) / math.Log(longest/shortest)), Label: m.label})
		}
	}
	series := make([][]float64, len(r.Runs))
	for s, run := range r.Runs {
		waits := make([]int64, len(run.Jobs))
		for i, job := range run.Jobs {
			waits[i] = job.Wait
		}
		slices.Sort(waits)
		for i := range periods + 1 {
			within, _ := slices.BinarySearch(waits, 1+int64(math.Round(shortest*math.Pow(longest/shortest, float64(i)/periods))))
			series[s] = append(series[s], 100*(1-float64(within)/float64(len(waits))))
		}
	}
	c.addLines(r.names(), series, c.scaleY(series, 1, "%"))
	return c
}

func (r *Report) bySize() *chart {
	const groups = 6
	widest := slices.MaxFunc(r.Runs[0].Jobs, func(a, b simulator.Job) int { return int(a.CPUs - b.CPUs) }).CPUs
	factor := int64(2)
	for math.Pow(float64(factor), groups-1) < float64(widest) {
		factor *= 2
	}
	bounds, labels := []int64{1}, []string{"1"}
	for bound := int64(1); bound < widest; bound *= factor {
		label := fmt.Sprint(bound + 1)
		if upper := min(bound*factor, widest); bound >= 1000 { // two such numbers do not fit
			label = fmt.Sprint("≤ ", upper)
		} else if upper > bound+1 {
			label += fmt.Sprint("–", upper)
		}
		bounds, labels = append(bounds, bound*factor), append(labels, label)
	}
	return r.meanWaits("By size", "CPUs, and the number of such jobs", labels, func(job simulator.Job) int {
		group, _ := slices.BinarySearch(bounds, job.CPUs)
		return group
	})
}

func (r *Report) byRunTime() *chart {
	bounds := []int64{minute, 10 * minute, hour, 6 * hour, day}
	labels := []string{"≤ 1 min", "1–10 min", "10–60 min", "1–6 h", "6–24 h", "over 1 d"}
	return r.meanWaits("By run time", "Run time, and the number of such jobs", labels, func(job simulator.Job) int {
		group, _ := slices.BinarySearch(bounds, job.Run)
		return group
	})
}

// byUser shows who pays for a policy: the users who took the most CPU time, then all the rest.
func (r *Report) byUser() *chart {
	const shown = 6
	work := map[int64]float64{}
	for _, job := range r.Runs[0].Jobs {
		work[job.User] += float64(job.CPUs) * float64(job.Run)
	}
	delete(work, swf.Unknown)
	users := slices.SortedFunc(maps.Keys(work), func(a, b int64) int { return cmp.Or(cmp.Compare(work[b], work[a]), cmp.Compare(a, b)) })
	users = users[:min(len(users), shown)]
	labels := []string{"others"}
	for _, user := range slices.Backward(users) {
		labels = slices.Insert(labels, 0, simulator.UserName(user))
	}
	return r.meanWaits("By user", "The users with the most CPU time, and their numbers of jobs", labels, func(job simulator.Job) int {
		if group := slices.Index(users, job.User); group >= 0 {
			return group
		}
		return len(users)
	})
}

// meanWaits plots the mean wait of each group that has jobs.
func (r *Report) meanWaits(title, xLabel string, labels []string, groupOf func(simulator.Job) int) *chart {
	c := &chart{Title: title, Caption: "Mean wait", Width: narrow, XLabel: xLabel}
	sums, counts := make([][]float64, len(r.Runs)), make([][]float64, len(r.Runs))
	for s, run := range r.Runs {
		sums[s], counts[s] = make([]float64, len(labels)), make([]float64, len(labels))
		for _, job := range run.Jobs {
			group := groupOf(job)
			sums[s][group] += float64(job.Wait)
			counts[s][group]++
		}
	}
	series := make([][]float64, len(r.Runs))
	for group, label := range labels {
		if counts[0][group] > 0 {
			c.X = append(c.X, tick{Label: label, Detail: humanize.Commaf(counts[0][group])})
			for s := range series {
				series[s] = append(series[s], sums[s][group]/max(counts[s][group], 1))
			}
		}
	}
	unit, symbol := timeUnit(greatest(series))
	c.addBars(r.names(), series, c.scaleToCompare(series, unit, symbol, waitMarks()))
	return c
}
