package tasks

import (
	"bytes"
	"io"
)

// maxLine is how much of an unfinished line is held back.
const maxLine = 1 << 20

// stream is one task's standard output or error.
type stream struct {
	rank    uint32
	isError bool
}

// output merges the tasks' streams into two.
type output struct {
	stdout, stderr io.Writer
	// byLine keeps a line of one task whole.
	byLine bool
	// label, if set, starts each line. It needs byLine.
	label func(rank uint32) string

	unfinished map[stream][]byte
	// ready is what waits to be written to one of the two.
	ready        []byte
	readyIsError bool
	err          error
}

func (o *output) add(from stream, data []byte) {
	if !o.byLine {
		o.emit(from, data)
		return
	}
	if o.unfinished == nil {
		o.unfinished = map[stream][]byte{}
	}
	held := o.unfinished[from]
	if end := bytes.LastIndexByte(data, '\n') + 1; end > 0 {
		o.emit(from, append(held, data[:end]...))
		held, data = nil, data[end:]
	}
	if held = append(held, data...); len(held) >= maxLine {
		o.emit(from, held)
		held = nil
	}
	o.unfinished[from] = held
}

// finish lets a task's last lines out, whole or not.
func (o *output) finish(rank uint32) {
	for _, from := range []stream{{rank, false}, {rank, true}} {
		o.emit(from, o.unfinished[from])
		delete(o.unfinished, from)
	}
}

func (o *output) emit(from stream, text []byte) {
	if len(text) == 0 {
		return
	}
	if from.isError != o.readyIsError {
		_ = o.flush() // the next flush reports it
		o.readyIsError = from.isError
	}
	if o.label == nil {
		o.ready = append(o.ready, text...)
		return
	}
	label := o.label(from.rank)
	for line := range bytes.Lines(text) {
		o.ready = append(append(o.ready, label...), line...)
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		o.ready = append(o.ready, '\n')
	}
}

// flush writes what is ready, and returns the first error of any write.
func (o *output) flush() error {
	to := o.stdout
	if o.readyIsError {
		to = o.stderr
	}
	if len(o.ready) > 0 && o.err == nil {
		_, o.err = to.Write(o.ready)
	}
	o.ready = o.ready[:0]
	return o.err
}
