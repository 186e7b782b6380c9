package joblog

import (
	"context"
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/bustest"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *Log {
	t.Helper()
	log, err := Open(t.Context(), bustest.Start(t)())
	must(t, err)
	return log
}

// appendJobs appends job n at position n.
func appendJobs(t *testing.T, log *Log, first, last Position) {
	t.Helper()
	for n := first; n <= last; n++ {
		record := &pb.JobRecord{Id: uint64(n), User: "ann", Spec: &pb.JobSpec{Steps: []*pb.StepSpec{{}}}}
		_, err := log.Append(t.Context(), n-1, []*pb.Event{{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: record}}}})
		must(t, err)
	}
}

func snapshotAndTrim(t *testing.T, log *Log) {
	t.Helper()
	loaded, at, err := log.Load(t.Context(), state.Options{})
	must(t, err)
	head, jobs := loaded.Snapshot()
	_, err = log.SaveSnapshot(t.Context(), at, head, jobs)
	must(t, err)
	must(t, log.Trim(t.Context(), at))
}

func firstKept(t *testing.T, log *Log) uint64 {
	t.Helper()
	info, err := log.stream.Info(t.Context())
	must(t, err)
	return info.State.FirstSeq
}

func TestAStaleWriterIsFenced(t *testing.T) {
	log := open(t)
	appendJobs(t, log, 1, 2)
	for _, stale := range []Position{0, 1, 3} {
		if _, err := log.Append(t.Context(), stale, nil); !errors.Is(err, ErrFenced) {
			t.Errorf("an append after %d of 2: %v", stale, err)
		}
	}
}

func TestTrimmingStopsAtTheSnapshotAndAtAccounting(t *testing.T) {
	log := open(t)
	appendJobs(t, log, 1, 5)
	for _, test := range []struct {
		accounted Position
		want      uint64
	}{{0, 1}, {3, 3}, {9, 5}} {
		if test.accounted > 0 {
			must(t, log.SetAccounted(t.Context(), test.accounted))
		}
		if snapshotAndTrim(t, log); firstKept(t, log) != test.want {
			t.Errorf("accounted to %d: the log starts at %d, want %d", test.accounted, firstKept(t, log), test.want)
		}
	}
	appendJobs(t, log, 6, 7)
	if loaded, at, err := log.Load(t.Context(), state.Options{}); err != nil || at != 7 || loaded.LiveSteps != 7 {
		t.Errorf("loaded to %d: %v", at, err)
	}
}

func TestAReplicaLeftBehindTheTrimReloads(t *testing.T) {
	log := open(t)
	appendJobs(t, log, 1, 1)
	loads := 0
	replica, err := log.NewReplica(t.Context(), func(*state.State) { loads++ })
	must(t, err)
	appendJobs(t, log, 2, 5)
	must(t, log.SetAccounted(t.Context(), 5))
	snapshotAndTrim(t, log)

	ctx, stop := context.WithCancel(t.Context())
	followed := make(chan error)
	go func() { followed <- replica.Follow(ctx) }()
	appendJobs(t, log, 6, 6)
	_, err = replica.CatchUp(ctx)
	must(t, err)
	replica.View(func(s *state.State) {
		if s.LiveSteps != 6 || loads != 2 {
			t.Errorf("%d steps after %d loads, want 6 after 2", s.LiveSteps, loads)
		}
	})
	stop()
	must(t, <-followed)
}

func TestUnreadableDataIsRefusedByName(t *testing.T) {
	newer, err := proto.Marshal(&pb.Batch{Format: Format + 1})
	must(t, err)
	for want, damage := range map[string]func(*Log) error{
		"run the newer Ballast": func(log *Log) error { _, err := log.js.Publish(t.Context(), string(bus.Log), newer); return err },
		"damaged at position 3": func(log *Log) error { _, err := log.js.Publish(t.Context(), string(bus.Log), []byte{0xff}); return err },
		"position 1 is in neither": func(log *Log) error {
			return errors.Join(log.SetAccounted(t.Context(), 2), log.Trim(t.Context(), 2))
		},
		"positions 1 to 2 are missing": func(log *Log) error { return log.stream.Purge(t.Context()) },
	} {
		log := open(t)
		appendJobs(t, log, 1, 2)
		must(t, damage(log))
		if _, _, err := log.Load(t.Context(), state.Options{}); !errors.As(err, new(DataError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error that says %q, got %v", want, err)
		}
	}
}
