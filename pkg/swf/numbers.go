package swf

import (
	"fmt"
	"strconv"
	"strings"
)

// The values of Record.Status.
const (
	Failed    = 0
	Completed = 1
	Cancelled = 5
)

// Numbers stands for names, such as users', by numbers from 1 in the order they come. The zero value is ready.
type Numbers struct {
	byName map[string]int64
	names  []string
}

// Of returns a name's number, or Unknown for no name.
func (n *Numbers) Of(name string) int64 {
	if name == "" {
		return Unknown
	}
	if n.byName == nil {
		n.byName = map[string]int64{}
	}
	if n.byName[name] == 0 {
		n.names = append(n.names, strings.Clone(name))
		n.byName[n.names[len(n.names)-1]] = int64(len(n.names))
	}
	return n.byName[name]
}

// Fields returns a header line for each name, such as "Queue: 1 short".
func (n *Numbers) Fields(field string) (fields []Field) {
	for i, name := range n.names {
		fields = append(fields, Field{field, fmt.Sprint(i+1, " ", strings.Trim(fmt.Sprintf("%q", name), `"`))})
	}
	return fields
}

// Names reads back the header lines that Fields made.
func (l *Log) Names(field string) map[int64]string {
	names := map[int64]string{}
	for _, line := range l.Header {
		digits, name, _ := strings.Cut(line.Value, " ")
		if number, err := strconv.ParseInt(digits, 10, 64); err == nil && line.Name == field {
			names[number] = strings.TrimSpace(name)
		}
	}
	return names
}
