package state

import "time"

// Time is a Unix time in milliseconds. The state has no clock: time arrives in events.
type Time int64

// Duration is a length of time in milliseconds.
type Duration int64

// Common durations.
const (
	Second Duration = 1000
	Minute          = 60 * Second
	Hour            = 60 * Minute
)

// At converts a clock reading.
func At(t time.Time) Time { return Time(t.UnixMilli()) }

// Seconds converts a count of seconds.
func Seconds(n int64) Duration { return Duration(n) * Second }

// Add returns the time d after t.
func (t Time) Add(d Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) Duration { return Duration(t - u) }

// Std converts to the standard library's type.
func (t Time) Std() time.Time { return time.UnixMilli(int64(t)) }

// Std converts to the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) * time.Millisecond }
