package dispatcher

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

type snapshot struct {
	head *pb.SnapshotHead
	jobs []*pb.SnapshotJob
}

// snapshotter takes a snapshot once the log has grown by the size of the last one. That keeps both
// the cost for each event and the time of a restart in proportion, however long the queue.
type snapshotter struct {
	log        *joblog.Log
	leastBytes int
	// grown is the bytes appended since the last snapshot, and lastBytes its size.
	grown, lastBytes atomic.Int64
	saving           atomic.Bool
}

func (s *snapshotter) takeIfDue(of *state.State) *snapshot {
	if s.grown.Load() < max(int64(s.leastBytes), s.lastBytes.Load()) || !s.saving.CompareAndSwap(false, true) {
		return nil
	}
	s.grown.Store(0)
	head, jobs := of.Snapshot()
	return &snapshot{head, jobs}
}

func (s *snapshotter) save(ctx context.Context, at joblog.Position, taken *snapshot) {
	defer s.saving.Store(false)
	size, err := s.log.SaveSnapshot(ctx, at, taken.head, taken.jobs)
	if err == nil {
		s.lastBytes.Store(int64(size))
		err = s.log.Trim(ctx, at)
	}
	if err != nil && ctx.Err() == nil {
		slog.Warn("the job log was not trimmed, and grows until the next snapshot", "error", err)
	}
}
