package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time, written "90m", "36h", "7d", "1d12h", "1:30:00" or as a number of seconds.
type Duration time.Duration

// Std converts to the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// Seconds counts whole seconds.
func (d Duration) Seconds() int64 { return int64(d.Std() / time.Second) }

// UnmarshalText reads any of the written forms.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, ok := parseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	if !ok {
		return fmt.Errorf("%q is not a length of time: write it like \"90m\", \"36h\", \"7d\" or \"1:30:00\"", text)
	}
	*d = Duration(parsed)
	return nil
}

func parseDuration(text string) (time.Duration, bool) {
	if parts := strings.Split(text, ":"); len(parts) == 3 {
		text = parts[0] + "h" + parts[1] + "m" + parts[2] + "s"
	} else if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		text += "s"
	}
	const century = 100 * 365 * 24 * time.Hour
	var total time.Duration
	if days, rest, found := strings.Cut(text, "d"); found {
		hours, err := time.ParseDuration(days + "h")
		if err != nil || hours < 0 || hours > century/24 {
			return 0, false
		}
		total, text = 24*hours, "0s"+rest
	}
	rest, err := time.ParseDuration(text)
	return total + rest, err == nil && rest >= 0 && rest <= century
}

// Memory is an amount in MB of 2^20 bytes, written "3500MB", "6GB" or "1.5TB".
type Memory uint64

// UnmarshalText reads a number and its unit.
func (m *Memory) UnmarshalText(text []byte) error {
	upper := strings.ToUpper(strings.TrimSpace(string(text)))
	number := strings.TrimRight(upper, "KMGTIB")
	unit := strings.TrimSuffix(strings.TrimSuffix(upper[len(number):], "B"), "I")
	power := slices.Index([]string{"K", "M", "G", "T"}, unit)
	amount, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if valid := err == nil && amount >= 0 && amount < 1e12 && (power >= 0 || amount == 0); !valid {
		return fmt.Errorf("%q is not an amount of memory: write it with a unit, like \"3500MB\" or \"6GB\"", text)
	}
	*m = Memory(amount * float64(uint64(1)<<(10*max(power, 0))) / 1024)
	return nil
}

// choose reads one of a set of words, in any letter case, as its index.
func choose[T ~uint8](into *T, text []byte, words ...string) error {
	index := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, strings.TrimSpace(string(text))) })
	if index < 0 {
		return fmt.Errorf("%q is not one of %s", text, strings.Join(words, ", "))
	}
	*into = T(index)
	return nil
}
