package cli

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// Stdout buffers standard output for a listing. Flush reports the first error of any write.
func Stdout() *bufio.Writer { return bufio.NewWriterSize(os.Stdout, 64<<10) }

// JSON prints a value on standard output, for programs.
func JSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// JSONArray streams an array to standard output, one element a line.
type JSONArray struct {
	out     *bufio.Writer
	encoder *json.Encoder
	started bool
}

// NewJSONArray starts an array. Until Close, the output is not valid JSON, so a listing cut short cannot pass for a whole one.
func NewJSONArray() *JSONArray {
	a := &JSONArray{out: Stdout()}
	a.encoder = json.NewEncoder(a.out)
	a.encoder.SetEscapeHTML(false)
	return a
}

// Add writes an element.
func (a *JSONArray) Add(element any) error {
	separator := ","
	if !a.started {
		separator, a.started = "[", true
	}
	_, _ = a.out.WriteString(separator) // the next write reports it
	return a.encoder.Encode(element)
}

// Close ends the array.
func (a *JSONArray) Close() error {
	end := "]\n"
	if !a.started {
		end = "[]\n"
	}
	_, _ = a.out.WriteString(end) // Flush reports it
	return a.out.Flush()
}

// Table lines up columns on standard output, for people. It holds its rows until Flush.
type Table struct {
	out     *bufio.Writer
	columns *tabwriter.Writer
}

// NewTable starts a table with its headings.
func NewTable(headings ...string) *Table {
	t := &Table{out: Stdout()}
	t.columns = tabwriter.NewWriter(t.out, 0, 0, 2, ' ', 0)
	t.Row(headings...)
	return t
}

// Row adds a row. Its cells are made safe for a terminal.
func (t *Table) Row(cells ...string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = Text(cell)
	}
	_, _ = io.WriteString(t.columns, strings.Join(safe, "\t")+"\n") // Flush reports it
}

// Flush prints the table.
func (t *Table) Flush() error {
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}

// AppendCell appends text, made safe for a terminal, to a row of fixed columns. It is padded to the
// width, on the left if the width is negative, and never cut short. It suits listings too long for a Table.
func AppendCell(row []byte, text string, width int) []byte {
	text = Text(text)
	padding := max(width, -width) - utf8.RuneCountInString(text)
	if width >= 0 {
		row = append(row, text...)
	}
	for range padding {
		row = append(row, ' ')
	}
	if width < 0 {
		row = append(row, text...)
	}
	return row
}
