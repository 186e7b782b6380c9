package accounts

import (
	"github.com/ballast-sched/ballast/cmd/ballast/internal/slurm"
	"github.com/ballast-sched/ballast/pkg/getopt"
)

// field is a column that also has a place in one of Slurm's listings.
type field[Row any] struct {
	column[Row]
	letter, title string
	width         int
}

func columnsOf[Row any](fields []field[Row]) (columns []column[Row]) {
	for _, f := range fields {
		columns = append(columns, f.column)
	}
	return columns
}

func slurmFields[Row any](fields []field[Row]) (converted []slurm.Field[Row]) {
	for _, f := range fields {
		converted = append(converted, slurm.Field[Row]{Letter: f.letter, Title: f.title, Width: f.width, Value: func(row Row) string { return f.value(row).shown }})
	}
	return converted
}

func (f *format) options() getopt.Options {
	return getopt.Options{
		getopt.Flag("--json", "print a JSON array of every field, one object a row", &f.json),
		getopt.Flag("--csv", "print CSV of every field", &f.csv),
	}
}
