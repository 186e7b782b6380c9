package slurm

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/jobfile"
)

// maxWidth bounds the width of a column.
const maxWidth = 1 << 12

// field is something that squeue or sinfo can show about a row.
type field[Row any] struct {
	// letter names it after a % in --format, and name in --Format.
	letter, name, title string
	value               func(Row) string
}

type column[Row any] struct {
	field[Row]
	// width is zero for as much as it takes, and negative for text on the right.
	width  int
	suffix string
}

// layout is a line of such a listing.
type layout[Row any] struct {
	prefix  string
	columns []column[Row]
	line    []byte
}

// chooseLayout reads the --Format if there is one, else the --format.
func chooseLayout[Row any](fields []field[Row], short, long string) (*layout[Row], error) {
	if long != "" {
		return parseLongFormat(fields, long)
	}
	if short == "%all" {
		var codes []string
		for _, f := range fields {
			if f.letter != "" {
				codes = append(codes, "%"+f.letter)
			}
		}
		short = strings.Join(codes, "|")
	}
	return parseFormat(fields, short)
}

// parseFormat reads text with codes such as %.10i.
func parseFormat[Row any](fields []field[Row], format string) (*layout[Row], error) {
	parts := strings.Split(format, "%")
	l := &layout[Row]{prefix: parts[0]}
	for _, part := range parts[1:] {
		width, rest := cutWidth(part)
		i := slices.IndexFunc(fields, func(f field[Row]) bool { return rest != "" && f.letter == rest[:1] })
		if i < 0 {
			return nil, fmt.Errorf("--format: %s is not a supported code: %%all shows them all", jobfile.Quote("%"+part))
		}
		l.columns = append(l.columns, column[Row]{fields[i], width, rest[1:]})
	}
	return l, nil
}

// parseLongFormat reads a list such as JobID:.10,Name:30|.
func parseLongFormat[Row any](fields []field[Row], format string) (*layout[Row], error) {
	l := &layout[Row]{}
	for item := range strings.SplitSeq(strings.Trim(format, ","), ",") {
		name, rest, sized := strings.Cut(item, ":")
		width := 20
		if sized {
			width, rest = cutWidth(rest)
		}
		i := slices.IndexFunc(fields, func(f field[Row]) bool { return strings.EqualFold(f.name, strings.TrimSpace(name)) })
		if i < 0 {
			var names []string
			for _, f := range fields {
				names = append(names, f.name)
			}
			return nil, unknownField(name, names)
		}
		l.columns = append(l.columns, column[Row]{fields[i], width, rest})
	}
	return l, nil
}

func unknownField(name string, known []string) error {
	return fmt.Errorf("%s is not a supported field%s", jobfile.Quote(name),
		cmp.Or(jobfile.DidYouMean(name, known), ": choose from "+strings.Join(known, ", ")))
}

func cutWidth(text string) (width int, rest string) {
	text, right := strings.CutPrefix(strings.TrimPrefix(text, "-"), ".")
	rest = strings.TrimLeft(text, "0123456789")
	width, _ = strconv.Atoi(text[:len(text)-len(rest)]) // no digits, no width
	if width = min(width, maxWidth); right {
		width = -width
	}
	return width, rest
}

func (l *layout[Row]) uses(names ...string) bool {
	return slices.ContainsFunc(l.columns, func(c column[Row]) bool { return slices.Contains(names, c.name) })
}

func (l *layout[Row]) writeHeader(out io.Writer) {
	l.write(out, func(c *column[Row]) string { return cut(c.title, c.width) })
}

func (l *layout[Row]) writeRow(out io.Writer, r Row) {
	l.write(out, func(c *column[Row]) string {
		switch c.title {
		case "JOBID", "TIME", "TIME_LIMIT", "TIME_LEFT": // part of one of these would be another
			return c.value(r)
		}
		return cut(c.value(r), c.width)
	})
}

func (l *layout[Row]) write(out io.Writer, text func(*column[Row]) string) {
	l.line = append(l.line[:0], l.prefix...)
	for i := range l.columns {
		c := &l.columns[i]
		l.line = append(cli.AppendCell(l.line, text(c), c.width), c.suffix...)
	}
	l.line = append(l.line, '\n')
	_, _ = out.Write(l.line) // a buffer cannot fail, and Flush reports for a listing
}

func cut(text string, width int) string {
	if width = max(width, -width); width == 0 || len(text) <= width || utf8.RuneCountInString(text) <= width {
		return text
	}
	return string([]rune(text)[:width])
}

// sortKey is one item of --sort.
type sortKey[Row any] struct {
	field[Row]
	sign int
}

func parseSort[Row any](fields []field[Row], list string) (keys []sortKey[Row], err error) {
	for _, item := range getopt.Split(list) {
		letter := strings.TrimLeft(item, "+-#")
		i := slices.IndexFunc(fields, func(f field[Row]) bool {
			return letter != "" && f.letter == letter || strings.EqualFold(f.name, letter)
		})
		if i < 0 {
			return nil, fmt.Errorf("--sort: %s is not one of the letters of --format", jobfile.Quote(item))
		}
		keys = append(keys, sortKey[Row]{fields[i], 1})
		if item[0] == '-' {
			keys[len(keys)-1].sign = -1
		}
	}
	return keys, nil
}

// sortRows orders rows by the text that rank gives for each key, in which a number at the end counts as one.
func sortRows[Row any](all []Row, keys []sortKey[Row], rank func(field[Row], Row) string) {
	type ranked struct {
		row   Row
		ranks []string
	}
	sorted := make([]ranked, len(all))
	for i, r := range all {
		sorted[i].row = r
		for _, key := range keys {
			sorted[i].ranks = append(sorted[i].ranks, rank(key.field, r))
		}
	}
	slices.SortStableFunc(sorted, func(a, b ranked) int {
		for i, key := range keys {
			if order := hostlist.Compare(a.ranks[i], b.ranks[i]); order != 0 {
				return key.sign * order
			}
		}
		return 0
	})
	for i := range sorted {
		all[i] = sorted[i].row
	}
}
