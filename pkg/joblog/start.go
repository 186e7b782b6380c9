package joblog

import (
	"context"

	"github.com/ballast-sched/ballast/pkg/state"
)

// LoadSnapshot returns the earliest state from which the log can still be read on, and its position.
func (l *Log) LoadSnapshot(ctx context.Context) (*state.State, Position, error) {
	return l.loadSnapshot(ctx, state.Options{})
}
