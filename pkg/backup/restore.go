package backup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/rules"
	"github.com/ballast-sched/ballast/pkg/state"
)

// epochEvents is how many of a new epoch's facts go in one message of the log.
const epochEvents = 5000

// Restore puts a verified backup into an unused log and database, and returns the state that the new epoch starts with.
func Restore(ctx context.Context, file io.ReadSeeker, log *joblog.Log, database Database) (*state.State, error) {
	r, err := open(file)
	if err != nil {
		return nil, err
	}
	restored, end, err := r.state()
	if err != nil {
		return nil, err
	}
	if err := log.CheckUnused(ctx); err != nil {
		return nil, fmt.Errorf("%w: restore into a new directory or bus, with no service running", err)
	}
	if err := database.Prepare(ctx, r.manifest.GetDatabaseVersion()); err != nil {
		return nil, err
	}
	epoch := slices.Collect(slices.Chunk(rules.NewEpoch(restored, state.Time(r.manifest.GetTakenMs()), state.At(time.Now())), epochEvents))
	// The snapshot goes first and the log reaches it last, so that no service starts on a restore that was cut short.
	head, jobs := restored.Snapshot()
	if _, err := log.SaveSnapshot(ctx, end+joblog.Position(len(epoch)), head, jobs); err != nil {
		return nil, err
	}
	if err := r.copyRest(ctx, log, database); err != nil {
		return nil, err
	}
	for i, events := range epoch {
		if _, err := log.Append(ctx, end+joblog.Position(i), events); err != nil {
			return nil, err
		}
	}
	return restored, nil
}

func (r *reader) state() (*state.State, joblog.Position, error) {
	entry, err := r.next()
	if err != nil {
		return nil, 0, damaged(err)
	}
	head := entry.GetHead()
	if err := joblog.CheckFormat("the backup's state", head.GetFormat()); err != nil {
		return nil, 0, err
	}
	restored, err := state.Restore(state.Options{KeepBlobs: true}, head, func() (*pb.SnapshotJob, error) {
		entry, err := r.next()
		return entry.GetJob(), err
	})
	return restored, joblog.Position(head.GetPosition()), err
}

func (r *reader) copyRest(ctx context.Context, log *joblog.Log, database Database) error {
	at := joblog.Position(r.manifest.GetLogAfter())
	if err := log.SkipTo(ctx, at); err != nil {
		return err
	}
	for entry, err := range r.rest() {
		if batch := entry.GetBatch(); batch != nil {
			_, err = log.Append(ctx, at, batch.GetEvents())
			at++
		} else if err == nil {
			err = database.Fill(ctx, entry.GetRows())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
