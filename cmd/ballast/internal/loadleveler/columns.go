package loadleveler

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/jobfile"
)

// column is a field of a listing, as -f and -r name it.
type column[Row any] struct {
	code, heading string
	// width is negative to align on the right.
	width int
	value func(Row) string
}

// listing streams rows in fixed columns or, if raw, joined by !.
type listing[Row any] struct {
	columns []column[Row]
	raw     bool
	line    []byte
}

var (
	formatted = option{"-f", "%FIELD...", fields, "list these fields, under headings"}
	raw       = option{"-r", "%FIELD...", fields, "list these fields, joined by ! and with no headings"}
)

// newListing picks the columns that -f or -r name, else the usual ones.
func newListing[Row any](in *invocation, all []column[Row], usual string) (*listing[Row], error) {
	if in.has(formatted.flag) && in.has(raw.flag) || (in.has(formatted.flag) || in.has(raw.flag)) && in.has("-l") {
		return nil, errors.New("-f, -r and -l are different listings: give one of them")
	}
	codes := append(in.list(formatted.flag), in.list(raw.flag)...)
	if len(codes) == 0 {
		codes = strings.Fields(usual)
	}
	l := &listing[Row]{raw: in.has(raw.flag)}
	for _, code := range codes {
		i := slices.IndexFunc(all, func(c column[Row]) bool { return c.code == code })
		if i < 0 {
			var known []string
			for _, c := range all {
				known = append(known, c.code)
			}
			return nil, fmt.Errorf("%s is not a field: the fields are %s", jobfile.Quote(code), strings.Join(known, " "))
		}
		l.columns = append(l.columns, all[i])
	}
	return l, nil
}

func (l *listing[Row]) has(code string) bool {
	return slices.ContainsFunc(l.columns, func(c column[Row]) bool { return c.code == code })
}

// headings writes the headings, and returns a line of dashes to go under them.
func (l *listing[Row]) headings(out *bufio.Writer) (dashes string) {
	var words, lines []string
	for _, c := range l.columns {
		words = append(words, string(cli.AppendCell(nil, c.heading, c.width)))
		lines = append(lines, strings.Repeat("-", max(c.width, -c.width)))
	}
	fmt.Fprintln(out, strings.Join(words, " "))
	return strings.Join(lines, " ")
}

func (l *listing[Row]) row(out *bufio.Writer, row Row) {
	line := l.line[:0]
	for _, c := range l.columns {
		if l.raw {
			// A ! in a user's text would shift the fields after it.
			line = append(cli.AppendCell(line, strings.ReplaceAll(c.value(row), "!", "?"), 0), '!')
		} else {
			line = append(cli.AppendCell(line, c.value(row), c.width), ' ')
		}
	}
	if line = line[:len(line)-1]; !l.raw {
		line = bytes.TrimRight(line, " ")
	}
	l.line = append(line, '\n')
	_, _ = out.Write(l.line) // Flush reports it
}
