package joblog

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const catchUpTimeout = 10 * time.Second

// Replica is a state that follows the log.
type Replica struct {
	log    *Log
	onLoad func(*state.State)

	mutex    sync.RWMutex
	state    *state.State
	position Position
	changed  chan struct{}
}

// NewReplica loads the state at the log's end. onLoad, if set, gets that state, and any that later
// replaces it after a gap, before others can see it: it is the place to add observers. It and
// they run with the replica locked for writing.
func (l *Log) NewReplica(ctx context.Context, onLoad func(*state.State)) (*Replica, error) {
	r := &Replica{log: l, onLoad: onLoad, changed: make(chan struct{})}
	return r, r.load(ctx)
}

func (r *Replica) load(ctx context.Context) error {
	loaded, at, err := r.log.Load(ctx, state.Options{})
	if err != nil {
		return err
	}
	return r.advance(at, func() error {
		if r.state = loaded; r.onLoad != nil {
			r.onLoad(loaded)
		}
		return nil
	})
}

func (r *Replica) advance(to Position, change func() error) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if err := change(); err != nil {
		return err
	}
	r.position = to
	close(r.changed)
	r.changed = make(chan struct{})
	return nil
}

// Follow keeps the replica current until ctx ends. It fails only with a DataError.
func (r *Replica) Follow(ctx context.Context) error {
	for {
		err := r.log.Read(ctx, r.position, func(at Position, batch *pb.Batch) error {
			return r.advance(at, func() error { return apply(r.state, at, batch) })
		})
		if errors.Is(err, ErrTrimmed) {
			err = r.load(ctx)
		}
		if _, damaged := errors.AsType[DataError](err); damaged {
			return err
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot read the job log; trying again", "error", err)
			time.Sleep(200 * time.Millisecond)
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // asked to stop
		}
	}
}

// View calls read with the state held still; several may read at once.
// The channel it returns is closed at the next change.
func (r *Replica) View(read func(*state.State)) (changed <-chan struct{}) {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	read(r.state)
	return r.changed
}

// Reach waits until the replica shows the log up to a position.
func (r *Replica) Reach(ctx context.Context, position Position) error {
	for {
		var reached bool
		changed := r.View(func(*state.State) { reached = r.position >= position })
		if reached {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return pb.Unavailable.Errorf("the service is behind the job log: try again")
		}
	}
}

// CatchUp waits until the replica shows all that has been acknowledged to anyone, and returns that position.
func (r *Replica) CatchUp(ctx context.Context) (Position, error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	end, _, err := r.log.End(ctx)
	if err != nil {
		return 0, pb.Unavailable.Errorf("the job log cannot be read (%v): try again", err)
	}
	return end, r.Reach(ctx, end)
}
