package slurm

import (
	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/getopt"
)

// This file lends Slurm's layouts to sshare and sprio, which live with the other reports on accounts.

// Program runs a command as one of Slurm's.
func Program(build func() *cli.Command) cli.Program { return program(build) }

// Field is a column of a listing. A negative width puts its text on the right.
type Field[Row any] struct {
	Letter, Title string
	Width         int
	Value         func(Row) string
}

// Style is how a listing in sacct's manner is laid out.
type Style struct{ style reportStyle }

// Options are those that choose the style.
func (s *Style) Options() getopt.Options { return s.style.options() }

// PrintReport prints rows as sacct does, with the fields that a list such as Account%30,User names.
func PrintReport[Row any](style Style, all []Field[Row], list string, rows []Row) error {
	fields := make([]reportField[Row], len(all))
	for i, f := range all {
		fields[i] = reportField[Row]{f.Title, f.Width, f.Value}
	}
	r, err := newReport(style.style, fields, list)
	if err != nil {
		return err
	}
	for _, row := range rows {
		r.add(row)
	}
	return r.out.Flush()
}

// PrintFormatted prints rows as squeue does, by a --format and a --sort.
func PrintFormatted[Row any](all []Field[Row], format, sort string, header bool, rows []Row) error {
	fields := make([]field[Row], len(all))
	for i, f := range all {
		fields[i] = field[Row]{f.Letter, f.Title, f.Title, f.Value}
	}
	l, err := chooseLayout(fields, format, "")
	if err != nil {
		return err
	}
	keys, err := parseSort(fields, sort)
	if err != nil {
		return err
	}
	sortRows(rows, keys, func(f field[Row], row Row) string { return f.value(row) })
	out := cli.Stdout()
	if header {
		l.writeHeader(out)
	}
	for _, row := range rows {
		l.writeRow(out, row)
	}
	return out.Flush()
}
