package slurm

import (
	"fmt"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/jobfile"
)

// Unlimited is the wall limit that asks for the longest that the class allows.
const Unlimited = -1

const day = 24 * 60 * 60

// TimeLimit reads MIN, MIN:SEC, H:M:S, D-H, D-H:M or D-H:M:S, and returns seconds. Zero means Unlimited.
func TimeLimit(text string) (seconds int64, err error) {
	switch strings.ToLower(text) {
	case "-1", "infinite", "unlimited":
		return Unlimited, nil
	}
	fields, units := strings.Split(text, ":"), []int64{60, 1}
	if days, clock, hasDays := strings.Cut(text, "-"); hasDays {
		fields, units = append([]string{days}, strings.Split(clock, ":")...), []int64{day, 3600, 60, 1}
	} else if len(fields) > 2 {
		units = []int64{day, 3600, 60, 1}[max(4-len(fields), 0):]
	}
	for i, field := range fields {
		n, err := jobfile.Count(field, 0)
		if err != nil || i >= len(units) {
			return 0, fmt.Errorf("%s is not a time limit: write minutes, MIN:SEC, H:M:S or D-H:M:S", jobfile.Quote(text))
		}
		seconds += int64(n) * units[i]
	}
	if seconds == 0 {
		return Unlimited, nil
	}
	return seconds, nil
}

// Direction says which day a time of day is on when it comes without a date.
type Direction bool

// The directions.
const (
	// Next is the first such time from now on.
	Next Direction = true
	// Today is that time today, even if it has passed.
	Today Direction = false
)

// Time reads a moment: now, now+90minutes, now-2days, 16:00, noon, tomorrow, 01/20/30 or 2030-01-20T12:34.
func Time(text string, now time.Time, direction Direction) (time.Time, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	at, ok := absolute(lower, now, direction)
	if offset, isRelative := strings.CutPrefix(lower, "now"); isRelative {
		at, ok = relative(strings.ReplaceAll(offset, " ", ""), now)
	}
	if !ok {
		return at, fmt.Errorf("%s is not a time: write it like 2030-01-20T12:34, 16:00, tomorrow or now+2hours", jobfile.Quote(text))
	}
	return at, nil
}

func relative(offset string, now time.Time) (time.Time, bool) {
	if offset == "" {
		return now, true
	}
	sign := int64(strings.IndexByte("- +", offset[0]) - 1)
	unit := strings.TrimLeft(offset[1:], "0123456789")
	n, err := jobfile.Count(offset[1:len(offset)-len(unit)], 0)
	for _, known := range []struct {
		name    string
		seconds int64
	}{{"seconds", 1}, {"minutes", 60}, {"hours", 3600}, {"days", day}, {"weeks", 7 * day}} {
		if strings.HasPrefix(known.name, unit) {
			return time.Unix(now.Unix()+sign*int64(n)*known.seconds, 0).In(now.Location()), err == nil && sign*sign == 1
		}
	}
	return now, false
}

func absolute(text string, now time.Time, direction Direction) (time.Time, bool) {
	text = strings.NewReplacer(
		"midnight", "00:00", "elevenses", "11:00", "noon", "12:00", "fika", "15:00", "teatime", "16:00",
		"today", now.Format(time.DateOnly), "tomorrow", now.AddDate(0, 0, 1).Format(time.DateOnly),
		" am", "am", " pm", "pm", "t", " ",
	).Replace(text)
	for _, date := range []string{"", "2006-1-2", "1/2/06", "1/2/2006", "1.2.06", "010206", "1/2", "1.2", "0102"} {
		for _, clock := range []string{"", "15:04:05", "15:04", "3:04:05pm", "3:04pm"} {
			for _, layout := range []string{date + " " + clock, date + "-" + clock} {
				at, err := time.ParseInLocation(strings.Trim(layout, " -"), text, now.Location())
				if err == nil && text != "" {
					return complete(at, date != "", now, direction), true
				}
			}
		}
	}
	return now, false
}

// complete supplies the date or the year that a time was written without.
func complete(at time.Time, hasDate bool, now time.Time, direction Direction) time.Time {
	if at.Year() != 0 {
		return at
	}
	year, month, date := now.Date()
	years, days := 0, 1
	if hasDate {
		month, date, years, days = at.Month(), at.Day(), 1, 0
	}
	at = time.Date(year, month, date, at.Hour(), at.Minute(), at.Second(), 0, now.Location())
	passed := at.Before(now.Truncate(time.Minute)) && (!hasDate || at.YearDay() != now.YearDay())
	if direction == Next && passed {
		return at.AddDate(years, 0, days)
	}
	return at
}
