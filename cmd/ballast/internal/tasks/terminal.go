package tasks

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// windowSize is that of this process's terminal, or the classic one.
func windowSize() *pb.WindowSize {
	columns, rows, err := term.GetSize(syscall.Stdin)
	if err != nil {
		columns, rows = 80, 24
	}
	return &pb.WindowSize{Rows: uint32(rows), Columns: uint32(columns)}
}

// takeTerminal hands every key, Ctrl-C too, and every change of size to the first task's terminal.
func (l *launch) takeTerminal(ctx context.Context) (restore func(), err error) {
	if !term.IsTerminal(syscall.Stdin) {
		return func() {}, nil
	}
	saved, err := term.MakeRaw(syscall.Stdin)
	if err != nil {
		return nil, err
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		for range resized {
			l.nodes[l.start.GetLayout().GetNodeOfRank()[0]].control(ctx, &pb.TaskControl{Control: &pb.TaskControl_Resize{Resize: windowSize()}})
		}
	}()
	return func() { _ = term.Restore(syscall.Stdin, saved) }, nil // fails only if the terminal has gone
}
