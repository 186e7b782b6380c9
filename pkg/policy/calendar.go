package policy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Maintenance closes nodes to all steps for a period.
type Maintenance struct {
	Comment string `toml:"comment"`
	// Nodes defaults to every node.
	Nodes NodeNames `toml:"nodes"`
	Period
}

// Reservation keeps nodes, for a period, for the steps that name it.
type Reservation struct {
	Comment string `toml:"comment"`
	// Nodes defaults to every node.
	Nodes NodeNames `toml:"nodes"`
	Period
	Access
}

// Period is one stretch of time, from Start, or one that comes back, At a time on Every such day.
type Period struct {
	Start    Moment   `toml:"start"`
	End      Moment   `toml:"end"`
	Every    Days     `toml:"every"`
	At       Clock    `toml:"at"`
	Duration Duration `toml:"duration"`
}

// Next returns the first stretch that ends after a time.
func (p *Period) Next(after time.Time, zone *time.Location) (start, end time.Time, ok bool) {
	if p.Every != (Days{}) {
		return p.Every.next(after, zone, time.Duration(p.At), p.Duration.Std())
	}
	start, end = p.Start.in(zone), p.End.in(zone)
	if p.Duration > 0 {
		end = start.Add(p.Duration.Std())
	}
	return start, end, end.After(after)
}

func (p *Policy) checkCalendar(c *checker) {
	for i, maintenance := range p.Maintenance {
		p.checkPeriod(c, fmt.Sprintf("maintenance.%d", i), &maintenance.Period)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Reservations)) {
		if reservation := p.Reservations[name]; reservation == nil || !reservation.Restricted() {
			c.fail("reservations."+name, "say whose it is, with users, groups or accounts")
		} else {
			p.checkPeriod(c, "reservations."+name, &reservation.Period)
		}
	}
}

func (p *Policy) checkPeriod(c *checker, key string, period *Period) {
	recurs, starts, ends := period.Every != Days{}, !period.Start.time.IsZero(), !period.End.time.IsZero()
	switch {
	case recurs == starts || recurs && ends || starts && period.At != 0:
		c.fail(key, "give start with end or duration for one period, or every with at and duration for one that comes back")
	case ends == (period.Duration > 0):
		c.fail(key, "say how long it lasts, with duration or else end")
	case recurs && period.Duration.Std() > 28*24*time.Hour:
		c.fail(key+".duration", "a period that comes back lasts at most 28 days")
	case ends && !period.End.in(p.Location()).After(period.Start.in(p.Location())):
		c.fail(key+".end", "it must be after start")
	case recurs || period.Start.local || period.End.local:
		p.needZone(c, key)
	}
}

func (p *Policy) needZone(c *checker, key string) {
	if p.TimeZone == "" {
		c.fail(key, "a time of day needs the site's zone: set it at the top of the file, as in time_zone = \"Europe/Berlin\"")
	}
}

// Moment is a date and time, in the site's zone unless it gives an offset.
type Moment struct {
	time  time.Time
	local bool
}

// UnmarshalText reads "2027-03-01 08:00", with optional seconds and offset.
func (m *Moment) UnmarshalText(text []byte) error {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if parsed, err := time.Parse(layout, strings.Replace(strings.ToUpper(string(text)), " ", "T", 1)); err == nil {
			*m = Moment{parsed, !strings.Contains(layout, "Z")}
			return nil
		}
	}
	return fmt.Errorf("%q is not a date and time: write it like \"2027-03-01 08:00\"", text)
}

func (m Moment) in(zone *time.Location) time.Time {
	if !m.local {
		return m.time
	}
	t := m.time
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
}

// Clock is a time of day, written "08:00".
type Clock time.Duration

// UnmarshalText reads hours and minutes, with optional seconds.
func (c *Clock) UnmarshalText(text []byte) error {
	if string(text) == "24:00" {
		*c = Clock(24 * time.Hour)
		return nil
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if parsed, err := time.Parse(layout, string(text)); err == nil {
			*c = Clock(parsed.Sub(parsed.Truncate(24 * time.Hour)))
			return nil
		}
	}
	return fmt.Errorf("%q is not a time of day: write it like \"08:00\" or \"18:30\"", text)
}

// Days is a set of days, written "day", "Sat,Sun", "Mon-Fri", "second Monday of the month" or "last Friday".
type Days struct {
	weekdays uint8 // a bit for each time.Weekday
	week     int   // of the month, from 1; lastWeek; or zero for all
}

const (
	everyDay = 1<<7 - 1
	lastWeek = 5
)

// UnmarshalText reads a set of days.
func (d *Days) UnmarshalText(text []byte) error {
	words := strings.Fields(strings.NewReplacer(",", " ", " - ", "-").Replace(strings.ToLower(string(text))))
	words = slices.DeleteFunc(words, func(word string) bool {
		return slices.Contains([]string{"of", "the", "each", "every", "and"}, word)
	})
	*d = Days{}
	if len(words) > 1 {
		d.week = 1 + slices.Index([]string{"first", "second", "third", "fourth", "last", "1st", "2nd", "3rd", "4th"}, words[0])%lastWeek
	}
	if d.week > 0 {
		words = slices.DeleteFunc(words[1:], func(word string) bool { return word == "month" })
	}
	for _, word := range words {
		days := parseWeekdays(word)
		if d.weekdays |= days; days == 0 {
			d.weekdays = 0
			break
		}
	}
	if d.weekdays == 0 {
		return fmt.Errorf("%q is not a set of days: write it like \"day\", \"Mon-Fri\", \"Sat,Sun\" or \"second Monday of the month\"", text)
	}
	return nil
}

func parseWeekdays(word string) (days uint8) {
	if word == "day" {
		return everyDay
	}
	find := func(name string) int {
		for day := range 7 {
			if len(name) >= 3 && strings.HasPrefix(strings.ToLower(time.Weekday(day).String())+"s", name) {
				return day
			}
		}
		return -1
	}
	from, to, found := strings.Cut(word, "-")
	if !found {
		to = from
	}
	first, last := find(from), find(to)
	if first < 0 || last < 0 {
		return 0
	}
	for day := first; day != last; day = (day + 1) % 7 {
		days |= 1 << day
	}
	return days | 1<<last
}

func (d Days) has(day time.Time) bool {
	return d.weekdays&(1<<day.Weekday()) != 0 &&
		(d.week == 0 || d.week == lastWeek && day.AddDate(0, 0, 7).Day() <= 7 || d.week < lastWeek && (day.Day()+6)/7 == d.week)
}

// next finds the first stretch that ends after a time. Both ends are on the wall clock, so they keep
// their hours when the clocks change.
func (d Days) next(after time.Time, zone *time.Location, at, length time.Duration) (start, end time.Time, ok bool) {
	year, month, first := after.In(zone).Date()
	for day := first - int((at+length)/(24*time.Hour)) - 1; day < first+62; day++ {
		if !d.has(time.Date(year, month, day, 0, 0, 0, 0, time.UTC)) {
			continue
		}
		onClock := func(since time.Duration) time.Time {
			return time.Date(year, month, day, 0, 0, int(since/time.Second), 0, zone)
		}
		if start, end = onClock(at), onClock(at+length); end.After(after) && end.After(start) {
			return start, end, true
		}
	}
	return start, end, false
}

// Hours are times of the week, written "Mon-Fri 18:00-08:00", "Sat,Sun" or "22:00-06:00".
// Hours that pass midnight belong to the day on which they begin.
type Hours struct{ Period }

// UnmarshalText reads days, times or both.
func (h *Hours) UnmarshalText(text []byte) error {
	days, times := strings.TrimSpace(string(text)), "00:00-24:00"
	if colon := strings.Index(days, ":"); colon >= 0 {
		split := len(strings.TrimRight(days[:colon], digits))
		days, times = days[:split], strings.ReplaceAll(days[split:], " ", "")
		if days == "" {
			days = "day"
		}
	}
	from, to, _ := strings.Cut(times, "-")
	var closing Clock
	if h.Every.UnmarshalText([]byte(days)) != nil || h.At.UnmarshalText([]byte(from)) != nil || closing.UnmarshalText([]byte(to)) != nil {
		return fmt.Errorf("%s are not hours: write them like \"Mon-Fri 18:00-08:00\", \"Sat,Sun\" or \"22:00-06:00\"", strconv.Quote(string(text)))
	}
	if h.Duration = Duration(closing - h.At); h.Duration <= 0 {
		h.Duration += Duration(24 * time.Hour)
	}
	return nil
}
