package accounts

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/accounts"
)

// cell is one value, as people and as programs read it.
type cell struct {
	shown string
	// exact is empty for a value that is missing.
	exact  string
	isText bool
}

func text(value string) cell { return cell{value, value, true} }

func count(n int64) cell {
	digits := strconv.FormatInt(n, 10)
	return cell{shown: digits, exact: digits}
}

func decimal(value float64, places int) cell {
	if math.IsInf(value, 0) {
		return text("inf")
	}
	return cell{shown: strconv.FormatFloat(value, 'f', places, 64), exact: strconv.FormatFloat(value, 'f', -1, 64)}
}

func hours(unitMs int64) cell { return decimal(float64(unitMs)/accounts.Hour, 2) }

func yesNo(yes bool) cell {
	if yes {
		return cell{shown: "yes", exact: "true"}
	}
	return cell{exact: "false"}
}

// orParent is a count of shares or a level.
func orParent(n int64) cell {
	if n == accounts.FromParent {
		return text("parent")
	}
	return count(n)
}

func percent(part, whole int64) cell {
	if whole == 0 {
		return cell{shown: "-"}
	}
	return decimal(100*float64(part)/float64(whole), 1)
}

// column is named as programs see it. A table's heading is that name in capitals.
type column[Row any] struct {
	name  string
	value func(Row) cell
}

// format is how a report is printed.
type format struct{ json, csv bool }

func (f *format) addTo(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&f.json, "json", false, "print a JSON array, one object a row")
	command.Flags().BoolVar(&f.csv, "csv", false, "print CSV with a header")
	command.MarkFlagsMutuallyExclusive("json", "csv")
	return command
}

func (f format) forPeople() bool { return !f.json && !f.csv }

func printReport[Row any](f format, columns []column[Row], rows []Row) error {
	switch {
	case f.json:
		return printJSON(columns, rows)
	case f.csv:
		return printCSV(columns, rows)
	}
	line := make([]string, len(columns))
	for i, column := range columns {
		line[i] = strings.ToUpper(column.name)
	}
	table := cli.NewTable(line...)
	for _, row := range rows {
		for i, column := range columns {
			line[i] = column.value(row).shown
		}
		table.Row(line...)
	}
	return table.Flush()
}

func printJSON[Row any](columns []column[Row], rows []Row) error {
	array := cli.NewJSONArray()
	for _, row := range rows {
		object := make(map[string]any, len(columns))
		for _, column := range columns {
			switch value := column.value(row); {
			case value.exact == "":
				object[column.name] = nil
			case value.isText:
				object[column.name] = value.exact
			default:
				object[column.name] = json.RawMessage(value.exact)
			}
		}
		if err := array.Add(object); err != nil {
			return err
		}
	}
	return array.Close()
}

// formulaStarts are the characters with which a spreadsheet takes text for a formula, and the one that stops it.
const formulaStarts = "=+-@'"

func printCSV[Row any](columns []column[Row], rows []Row) error {
	out := csv.NewWriter(os.Stdout)
	line := make([]string, len(columns))
	for i, column := range columns {
		line[i] = column.name
	}
	_ = out.Write(line) // Error reports it
	for _, row := range rows {
		for i, column := range columns {
			value := column.value(row)
			if line[i] = cli.Text(value.exact); value.isText && strings.IndexAny(strings.TrimSpace(line[i]), formulaStarts) == 0 {
				line[i] = "'" + line[i]
			}
		}
		_ = out.Write(line) // Error reports it
	}
	out.Flush()
	return out.Error()
}
