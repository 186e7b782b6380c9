package accountfile

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/jobfile"
)

// ParseShares reads shares or a level.
func ParseShares(word string) (int64, error) {
	if strings.EqualFold(word, "parent") {
		return accounts.FromParent, nil
	}
	// A spreadsheet may have made it 3.0.
	if whole, zeros, _ := strings.Cut(word, "."); len(zeros) < 3 && strings.Trim(zeros, "0") == "" {
		word = whole
	}
	n, err := jobfile.Count(word, 0)
	if err != nil {
		return 0, fmt.Errorf("%s is neither a whole number from 0 up nor \"parent\"", jobfile.Quote(word))
	}
	return int64(n), nil
}

// ParseHours reads 1500, 0.25, 100k or 1.5M, and returns billing units times milliseconds.
func ParseHours(word string) (int64, error) {
	number, scale := strings.ToLower(word), 1.0
	if rest, found := strings.CutSuffix(number, "k"); found {
		number, scale = rest, 1e3
	} else if rest, found := strings.CutSuffix(word, "M"); found {
		number, scale = rest, 1e6
	}
	value, err := strconv.ParseFloat(number, 64)
	if value *= scale; err != nil || !(math.Abs(value) <= accounts.MaxHours) {
		return 0, fmt.Errorf("%s is not a number of hours: write it like 1500, 0.25, 100k or 2M, with no separator between thousands", jobfile.Quote(word))
	}
	if whole, decimals, _ := strings.Cut(strings.TrimPrefix(number, "-"), "."); scale == 1 && len(decimals) == 3 && len(whole) <= 3 && strings.Trim(whole, "0") != "" {
		return 0, fmt.Errorf("%s could be read two ways: write %s%s for thousands, or %s0 for a fraction", jobfile.Quote(word), whole, decimals, number)
	}
	return int64(math.Round(value * accounts.Hour)), nil
}

// ParseDays reads a year, a month or a day, and returns its first and last days. Nothing gives zeros.
func ParseDays(word string) (first, last accounts.Day, err error) {
	for _, form := range []struct {
		layout              string
		years, months, days int
	}{{"2006-1-2", 0, 0, 1}, {"2006-1", 0, 1, 0}, {"2006", 1, 0, 0}} {
		if start, err := time.Parse(form.layout, word); err == nil && start.Year() >= 1970 {
			return accounts.DayOf(start), accounts.DayOf(start.AddDate(form.years, form.months, form.days-1)), nil
		}
	}
	if word != "" {
		err = fmt.Errorf("%s is not a date: write a day, a month or a year, like 2027-04-30, 2027-04 or 2027", jobfile.Quote(word))
	}
	return 0, 0, err
}

// ParseMonth reads the month that names a period. Nothing gives zero, which is the present one.
func ParseMonth(word string) (accounts.Month, error) {
	first, last, err := ParseDays(word)
	if err != nil || first.Month() != last.Month() {
		return 0, fmt.Errorf("%s is not a month: name a period by a month in it, like 2027-04", jobfile.Quote(word))
	}
	return first.Month(), nil
}

// ParseParent takes "root" for the top of the tree, as sshare prints it.
func ParseParent(word string) (string, error) {
	if word == "root" {
		return "", nil
	}
	return word, nil
}

// ParseLevel reads a priority level.
func ParseLevel(word string) (int32, error) {
	level, err := ParseShares(word)
	return int32(level), err
}

// FormatHours writes an amount so that ParseHours reads it back exactly.
func FormatHours(unitMs int64) string {
	text := strconv.FormatFloat(float64(unitMs)/accounts.Hour, 'f', -1, 64)
	if _, decimals, _ := strings.Cut(text, "."); len(decimals) == 3 {
		text += "0"
	}
	return text
}

func parseYes(word string) (bool, error) {
	switch strings.ToLower(word) {
	case "yes", "y", "true", "1", "x":
		return true, nil
	case "no", "n", "false", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither yes nor no", jobfile.Quote(word))
}
