package slurm

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
)

// reportField is something that sacct or sacctmgr can show about a row.
type reportField[Row any] struct {
	title string
	// width is negative for text on the right.
	width int
	value func(Row) string
}

// reportStyle is how their listings are laid out.
type reportStyle struct {
	noHeader, trailing, parsable bool
	delimiter                    string
}

func (s *reportStyle) options() getopt.Options {
	return getopt.Options{
		getopt.Flag("-n, --noheader", "print no header", &s.noHeader),
		getopt.Flag("-p, --parsable", "end each field with a bar", &s.trailing),
		getopt.Flag("-P, --parsable2", "put a bar between fields", &s.parsable),
		getopt.String("--delimiter=TEXT", "in place of the bar", &s.delimiter),
	}
}

type report[Row any] struct {
	reportStyle
	fields []reportField[Row]
	out    *bufio.Writer
	line   []byte
}

// newReport takes a list such as JobID,State%20, and writes its header.
func newReport[Row any](style reportStyle, all []reportField[Row], list string) (*report[Row], error) {
	r := &report[Row]{reportStyle: style, out: cli.Stdout()}
	titles := make([]string, len(all))
	for i, f := range all {
		titles[i] = f.title
	}
	for _, item := range getopt.Split(list) {
		name, width, sized := strings.Cut(item, "%")
		i := slices.IndexFunc(titles, func(title string) bool { return strings.EqualFold(strings.ReplaceAll(title, " ", ""), name) })
		if i < 0 {
			title, err := keyword(name, titles...)
			if err != nil {
				return nil, unknownField(name, titles)
			}
			i = slices.Index(titles, title)
		}
		chosen := all[i]
		if sized {
			n, err := strconv.ParseInt(width, 10, 13)
			if chosen.width = -int(n); err != nil {
				return nil, fmt.Errorf("%s is not a field and a width, such as State%%20", jobfile.Quote(item))
			}
		}
		r.fields = append(r.fields, chosen)
	}
	if !r.noHeader {
		r.write(func(f reportField[Row]) string { return either(r.barred(), f.title, cut(f.title, f.width)) })
		if !r.barred() {
			r.write(func(f reportField[Row]) string { return strings.Repeat("-", max(f.width, -f.width)) })
		}
	}
	return r, nil
}

func (r *report[Row]) barred() bool { return r.parsable || r.trailing }

func (r *report[Row]) add(of Row) {
	r.write(func(f reportField[Row]) string { return f.value(of) })
}

func (r *report[Row]) write(value func(reportField[Row]) string) {
	r.line = r.line[:0]
	bar := cmp.Or(r.delimiter, "|")
	for i, f := range r.fields {
		text := value(f)
		if r.barred() {
			// A bar in a job's name must not start a field.
			r.line = append(r.line, strings.ReplaceAll(cli.Text(text), "|", either(bar == "|", "?", "|"))...)
			r.line = append(r.line, either(r.trailing || i < len(r.fields)-1, bar, "")...)
			continue
		}
		if width := max(f.width, -f.width); width > 1 && utf8.RuneCountInString(text) > width {
			text = cut(text, width-1) + "+"
		}
		r.line = append(cli.AppendCell(r.line, text, f.width), ' ')
	}
	r.line = append(r.line, '\n')
	_, _ = r.out.Write(r.line) // Flush reports it
}
