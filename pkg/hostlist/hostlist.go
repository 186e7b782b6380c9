// Package hostlist reads and writes lists of hosts in Slurm's short form, such as node[01-04,07],login.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Limits on what a list may stand for.
const (
	MaxHosts     = 1 << 20
	maxNameBytes = 255
	maxDigits    = 18
)

var errTooLong = fmt.Errorf("a list of hosts may stand for at most %d names of %d bytes", MaxHosts, maxNameBytes)

// Expand returns the names in a list, in its order. Commas or blanks separate its items.
func Expand(list string) (hosts []string, err error) {
	inside := false
	items := strings.FieldsFunc(list, func(r rune) bool {
		inside = r == '[' || inside && r != ']'
		return !inside && strings.ContainsRune(", \t\r\n", r)
	})
	for _, item := range items {
		names, err := expandItem(item, MaxHosts-len(hosts))
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, names...)
	}
	return hosts, nil
}

func expandItem(item string, room int) ([]string, error) {
	names := []string{""}
	for made := 0; item != ""; {
		literal, rest, opened := strings.Cut(item, "[")
		ranges, rest, closed := strings.Cut(rest, "]")
		if opened != closed || strings.Contains(literal, "]") {
			return nil, errors.New("the brackets in a list of hosts do not match: write it like node[01-04,07]")
		}
		numbers := []string{""}
		if opened {
			var err error
			if numbers, err = expandRanges(ranges, room/len(names)); err != nil {
				return nil, err
			}
		}
		// Counting the names made on the way bounds the work as well as the result.
		if made += len(names) * len(numbers); room == 0 || made > 4*MaxHosts {
			return nil, errTooLong
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				if len(name)+len(literal)+len(number) > maxNameBytes {
					return nil, errTooLong
				}
				longer = append(longer, name+literal+number)
			}
		}
		names, item = longer, rest
	}
	return names, nil
}

func expandRanges(ranges string, room int) (numbers []string, err error) {
	for span := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 60)
		last, err2 := strconv.ParseUint(to, 10, 60)
		if cmp.Or(err1, err2) != nil || first > last || len(from) > maxDigits {
			return nil, fmt.Errorf("%.40q in a list of hosts is not a number or a rising range such as 01-04", span)
		}
		if last-first >= uint64(room-len(numbers)) {
			return nil, errTooLong
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, padded(n, len(from)))
		}
	}
	return numbers, nil
}

func padded(n uint64, width int) string {
	digits := strconv.FormatUint(n, 10)
	return strings.Repeat("0", max(width-len(digits), 0)) + digits
}

// Compress returns the short form of names, keeping their order.
func Compress(hosts []string) string {
	if len(hosts) == 1 {
		return hosts[0]
	}
	var items []string
	for len(hosts) > 0 {
		prefix, digits := split(hosts[0])
		numbers := []string{digits}
		for _, host := range hosts[1:] {
			next, nextDigits := split(host)
			if digits == "" || nextDigits == "" || next != prefix {
				break
			}
			numbers = append(numbers, nextDigits)
		}
		if len(numbers) == 1 {
			items = append(items, hosts[0])
		} else {
			items = append(items, prefix+"["+compressNumbers(numbers)+"]")
		}
		hosts = hosts[len(numbers):]
	}
	return strings.Join(items, ",")
}

func compressNumbers(numbers []string) string {
	var spans []string
	for len(numbers) > 0 {
		first, _ := strconv.ParseUint(numbers[0], 10, 64) // split returns digits that fit
		run := 1
		for run < len(numbers) && numbers[run] == padded(first+uint64(run), len(numbers[0])) {
			run++
		}
		span := numbers[0]
		if run > 1 {
			span += "-" + numbers[run-1]
		}
		spans, numbers = append(spans, span), numbers[run:]
	}
	return strings.Join(spans, ",")
}

func split(host string) (prefix, digits string) {
	prefix = strings.TrimRight(host, "0123456789")
	if len(host)-len(prefix) > maxDigits {
		return host, ""
	}
	return prefix, host[len(prefix):]
}

// Compare orders names as people count: n9 comes before n10.
func Compare(a, b string) int {
	prefixA, digitsA := split(a)
	prefixB, digitsB := split(b)
	return cmp.Or(cmp.Compare(prefixA, prefixB), cmp.Compare(len(digitsA), len(digitsB)), cmp.Compare(digitsA, digitsB))
}
