package accounts

import (
	"fmt"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
)

// field is a column of one of Slurm's listings. A negative width puts its text on the right.
type field[Row any] struct {
	column[Row]
	title string
	width int
}

func columnsOf[Row any](fields []field[Row]) []column[Row] {
	columns := make([]column[Row], len(fields))
	for i, f := range fields {
		columns[i] = f.column
	}
	return columns
}

// slurmStyle is how such a listing is laid out.
type slurmStyle struct {
	noHeader, rule bool
	// parsable puts a bar after each field, and parsable2 between them.
	parsable, parsable2 bool
}

func printSlurm[Row any](style slurmStyle, fields []field[Row], rows []Row) error {
	out := cli.Stdout()
	barred := style.parsable || style.parsable2
	var line []byte
	write := func(value func(field[Row]) string) {
		line = line[:0]
		for i, f := range fields {
			switch last := i == len(fields)-1; {
			case !barred:
				line = append(cli.AppendCell(line, value(f), f.width), ' ')
			case last && style.parsable2:
				line = cli.AppendCell(line, value(f), 0)
			default:
				line = append(cli.AppendCell(line, value(f), 0), '|')
			}
		}
		fmt.Fprintf(out, "%s\n", line)
	}
	if !style.noHeader {
		write(func(f field[Row]) string { return f.title })
		if style.rule && !barred {
			write(func(f field[Row]) string { return strings.Repeat("-", max(f.width, -f.width)) })
		}
	}
	for _, row := range rows {
		write(func(f field[Row]) string { return f.value(row).shown })
	}
	return out.Flush()
}
