package jobfile

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/kballard/go-shellquote"
)

// Units of size, in bytes.
const (
	Byte int64 = 1 << (10 * iota)
	KB
	MB
	GB
)

// wordBytes is the size of the "word" in units such as mw.
const wordBytes = 4

// Size reads an amount such as 512, 2G, 1.5 Gb or 64mw, in powers of 1024, and returns
// bytes, rounded up. A bare number counts in the given unit.
func Size(text string, unit int64) (int64, error) {
	text = strings.TrimSpace(text)
	suffix := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(suffix)], 64)
	scale, known := float64(unit), true
	if suffix != "" {
		scale, known = sizeUnit(strings.ToLower(strings.TrimSpace(suffix)))
	}
	if err != nil || !known {
		return 0, fmt.Errorf("%s is not a size: write a number and a unit, such as 512mb or 1.5gb", Quote(text))
	}
	bytes := math.Ceil(number * scale)
	if bytes >= math.MaxInt64 {
		return 0, fmt.Errorf("%s is too large: a size must be under 8eb", Quote(text))
	}
	return int64(bytes), nil
}

func sizeUnit(unit string) (bytes float64, known bool) {
	power := strings.IndexByte("kmgtpe", unit[0]) + 1
	bytes = math.Pow(1024, float64(power))
	switch unit[min(power, 1):] {
	case "", "b":
		return bytes, true
	case "ib":
		return bytes, power > 0
	case "w":
		return bytes * wordBytes, true
	}
	return 0, false
}

// Megabytes rounds a size up to whole MB.
func Megabytes(bytes int64) uint64 { return (uint64(bytes) + uint64(MB) - 1) / uint64(MB) }

// Count reads a whole number that is at least `least`.
func Count(text string, least uint32) (uint32, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil || uint32(n) < least {
		return 0, fmt.Errorf("%s is not a whole number from %d to %d", Quote(text), least, math.MaxInt32)
	}
	return uint32(n), nil
}

// Words splits text as a shell would, at blanks outside quotes. It expands nothing.
func Words(text string) ([]string, error) {
	words, err := shellquote.Split(text)
	if err != nil {
		return nil, fmt.Errorf("%s has an open quote or ends in a backslash: close it, or put a backslash before it", Quote(text))
	}
	return words, nil
}

// Quote puts a user's value in a message, cut short if it is long.
func Quote(text string) string {
	const most = 60
	if len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(text[:most], "")) + "..."
	}
	return strconv.Quote(text)
}

// Nearest returns the known word that a word is most likely a slip for, or "" if none is close.
func Nearest(word string, known []string) (nearest string) {
	word = strings.ToLower(word)
	best := min(len(word)/3, 3) + 1
	for _, candidate := range known {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= best {
			continue
		}
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		if distance == 2 && swapped(word, lower) {
			distance = 1
		}
		if distance < best {
			nearest, best = candidate, distance
		}
	}
	return nearest
}

// swapped says whether two words differ only in the order of two neighbouring letters.
func swapped(a, b string) bool {
	for i := 1; i < len(a); i++ {
		if a[:i-1]+a[i:i+1]+a[i-1:i]+a[i+1:] == b {
			return true
		}
	}
	return false
}

// DidYouMean returns "; did you mean X?" to end a message with, or "" if no known word is close.
func DidYouMean(word string, known []string) string {
	if nearest := Nearest(word, known); nearest != "" {
		return "; did you mean " + nearest + "?"
	}
	return ""
}
