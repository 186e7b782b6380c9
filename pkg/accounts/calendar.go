package accounts

import (
	"fmt"
	"time"
)

// Day is a date in the site's time zone, as yyyymmdd.
type Day uint32

// Month is a month in the site's time zone, as yyyymm.
type Month uint32

// DayOf returns the date of a time in its own zone.
func DayOf(t time.Time) Day {
	year, month, day := t.Date()
	return Day(year*10000 + int(month)*100 + day)
}

// DayAt returns the site's date at a Unix time in milliseconds.
func DayAt(ms int64, zone *time.Location) Day { return DayOf(time.UnixMilli(ms).In(zone)) }

// Add returns a later or earlier date.
func (d Day) Add(days int) Day { return DayOf(d.date(time.UTC).AddDate(0, 0, days)) }

func (d Day) date(zone *time.Location) time.Time {
	return time.Date(int(d/10000), time.Month(d/100%100), int(d%100), 0, 0, 0, 0, zone)
}

// Start returns the day's first instant.
func (d Day) Start(zone *time.Location) time.Time {
	start := d.date(zone)
	if DayOf(start) < d { // the clocks skipped midnight
		_, start = start.ZoneBounds()
	}
	return start
}

// Monday returns the first day of the week.
func (d Day) Monday() Day { return d.Add(-(int(d.date(time.UTC).Weekday()) + 6) % 7) }

// Month returns the month that the day is in.
func (d Day) Month() Month { return Month(d / 100) }

func (d Day) String() string { return fmt.Sprintf("%v-%02d", d.Month(), uint32(d%100)) }

// Valid says whether the month is one of the calendar's, in a plausible year.
func (m Month) Valid() bool { return m >= 197001 && m <= 999912 && m%100 >= 1 && m%100 <= 12 }

// FirstDay returns the first of the month.
func (m Month) FirstDay() Day { return Day(m*100 + 1) }

// Add returns a later or earlier month.
func (m Month) Add(months int) Month {
	count := int(m/100)*12 + int(m%100) - 1 + months
	return Month(count/12*100 + count%12 + 1)
}

func (m Month) String() string { return fmt.Sprintf("%04d-%02d", uint32(m/100), uint32(m%100)) }
