// Package swf reads and writes the Standard Workload Format of the Parallel Workloads Archive.
package swf

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// Unknown is the value of a field that a log does not record.
const Unknown = -1

const (
	fieldCount = 18
	maxLine    = 1 << 20
	maxRecords = 50_000_000
	// maxValue keeps times within range once they are in milliseconds.
	maxValue = 1e15
)

// Record is one job. Times are in seconds, and memory in KB for each processor.
type Record struct {
	Number, Submit, Wait, Run                        int64
	Procs, CPUTime, MemoryKB                         int64
	RequestedProcs, RequestedTime, RequestedMemoryKB int64
	// Status is 1 for completed, 0 for failed and 5 for cancelled.
	Status                                    int64
	User, Group, Executable, Queue, Partition int64
	Preceding, ThinkTime                      int64
}

func (r *Record) fields() [fieldCount]*int64 {
	return [...]*int64{
		&r.Number, &r.Submit, &r.Wait, &r.Run, &r.Procs, &r.CPUTime, &r.MemoryKB, &r.RequestedProcs, &r.RequestedTime,
		&r.RequestedMemoryKB, &r.Status, &r.User, &r.Group, &r.Executable, &r.Queue, &r.Partition, &r.Preceding, &r.ThinkTime,
	}
}

// Blank returns a record in which every field is unknown.
func Blank() (r Record) {
	for _, field := range r.fields() {
		*field = Unknown
	}
	return r
}

// Field is a line of the header, such as "MaxProcs: 128".
type Field struct{ Name, Value string }

// Log is a whole file.
type Log struct {
	Header  []Field
	Records []Record
}

// Number returns the number that a header field starts with, or zero.
func (l *Log) Number(name string) int64 {
	for _, field := range l.Header {
		if words := strings.Fields(field.Value); strings.EqualFold(field.Name, name) && len(words) > 0 {
			if n, ok := parseNumber([]byte(words[0])); ok && n > 0 {
				return n
			}
		}
	}
	return 0
}

// Read reads a log, plain or gzipped.
func Read(input io.Reader) (*Log, error) {
	buffered := bufio.NewReaderSize(input, 1<<16)
	input = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("the gzip data is damaged: %w", err)
		}
		input = unzipped
	}
	log, lines, number := &Log{}, bufio.NewScanner(input), 1
	lines.Buffer(make([]byte, 1<<16), maxLine)
	for ; lines.Scan(); number++ {
		// After a failed read the last line is cut short, and the failure is the cause.
		if err := log.add(bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))); err != nil && lines.Err() == nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is longer than %d bytes: this is not a Standard Workload Format log", number, maxLine)
	} else if err != nil {
		return nil, fmt.Errorf("after line %d: the file is damaged or cut short: %w", number-1, err)
	}
	return log, nil
}

func (l *Log) add(line []byte) error {
	switch {
	case len(line) == 0:
		return nil
	case line[0] == ';':
		if name, value, found := strings.Cut(string(line[1:]), ":"); found && len(l.Records) == 0 {
			l.Header = append(l.Header, Field{strings.TrimSpace(name), strings.TrimSpace(value)})
		}
		return nil
	case len(l.Records) == maxRecords:
		return fmt.Errorf("a log may have at most %d jobs: split it", maxRecords)
	}
	if len(l.Records) == cap(l.Records) {
		l.Records = append(make([]Record, 0, max(2*len(l.Records), int(min(l.Number("MaxRecords")+1, 1<<20)))), l.Records...)
	}
	l.Records = append(l.Records, Record{})
	fields, count := l.Records[len(l.Records)-1].fields(), 0
	for word := range bytes.FieldsSeq(line) {
		if count++; count <= fieldCount {
			value, ok := parseNumber(word)
			if !ok {
				return fmt.Errorf("field %d is %.40q, which is not a number: a job's line has %d numbers, and a comment starts with \";\"", count, word, fieldCount)
			}
			*fields[count-1] = value
		}
	}
	if count != fieldCount {
		return fmt.Errorf("it has %d fields, and a job's line has %d: write -1 for what is not known", count, fieldCount)
	}
	return nil
}

// parseNumber rounds the decimals that some logs have.
func parseNumber(word []byte) (int64, bool) {
	if n, err := strconv.Atoi(string(word)); err == nil {
		return int64(n), -maxValue < n && n < maxValue
	}
	value, err := strconv.ParseFloat(string(word), 64)
	return int64(math.Round(value)), err == nil && math.Abs(value) < maxValue
}

// Writer writes a log. An error in writing is returned by Flush.
type Writer struct{ out *bufio.Writer }

// NewWriter starts a log with its header.
func NewWriter(out io.Writer, header ...Field) *Writer {
	w := &Writer{bufio.NewWriter(out)}
	for _, field := range header {
		fmt.Fprintln(w.out, ";", strings.Join(strings.Fields(field.Name+": "+field.Value), " "))
	}
	return w
}

// Write adds a job.
func (w *Writer) Write(r Record) {
	line := w.out.AvailableBuffer()
	for _, field := range r.fields() {
		line = append(strconv.AppendInt(line, *field, 10), ' ')
	}
	line[len(line)-1] = '\n'
	_, _ = w.out.Write(line)
}

// Flush ends the log.
func (w *Writer) Flush() error { return w.out.Flush() }
