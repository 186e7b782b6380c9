package joblog

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// chunkBytes is the size of a snapshot's messages, each of which costs a sync.
const chunkBytes = 1 << 20

// blockJobs is how many of a snapshot's jobs are encoded together.
const blockJobs = 256

// SaveSnapshot stores the state as it was at a position, drops older snapshots, and returns its size.
func (l *Log) SaveSnapshot(ctx context.Context, at Position, head *pb.SnapshotHead, jobs []*pb.SnapshotJob) (size int, err error) {
	head.Format, head.Position = Format, uint64(at)
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(writeSnapshot(writer, head, jobs)) }()
	saved, err := l.snapshots.Put(ctx, jetstream.ObjectMeta{
		Name: fmt.Sprintf("%020d", at), Opts: &jetstream.ObjectMetaOptions{ChunkSize: chunkBytes},
	}, reader)
	if err != nil {
		return 0, err
	}
	all, err := l.listSnapshots(ctx)
	for _, other := range all {
		if other.Name < saved.Name {
			err = errors.Join(err, l.snapshots.Delete(ctx, other.Name))
		}
	}
	return int(saved.Size), err
}

func writeSnapshot(to io.Writer, head *pb.SnapshotHead, jobs []*pb.SnapshotJob) error {
	out := bufio.NewWriterSize(to, chunkBytes)
	if _, err := protodelim.MarshalTo(out, head); err != nil {
		return err
	}
	for block := range slices.Chunk(jobs, blockJobs) {
		if _, err := protodelim.MarshalTo(out, &pb.SnapshotBlock{Jobs: block}); err != nil {
			return err
		}
	}
	return out.Flush()
}

// loadSnapshot returns the state in the latest snapshot, or the empty state if there is none.
func (l *Log) loadSnapshot(ctx context.Context, options state.Options) (*state.State, Position, error) {
	all, err := l.listSnapshots(ctx)
	if errors.Is(err, jetstream.ErrNoObjectsFound) {
		return state.New(options), 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	latest := slices.MaxFunc(all, func(a, b *jetstream.ObjectInfo) int { return strings.Compare(a.Name, b.Name) })
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(stallTimeout, cancel)
	defer stalled.Stop()
	object, err := l.snapshots.Get(ctx, latest.Name)
	if err != nil {
		return nil, 0, err
	}
	defer object.Close()
	loaded, at, err := readSnapshot(bufio.NewReaderSize(watchedReader{object, stalled}, chunkBytes), options)
	if err != nil {
		return nil, 0, fmt.Errorf("snapshot %s: %w", latest.Name, err)
	}
	return loaded, at, nil
}

func (l *Log) listSnapshots(ctx context.Context) ([]*jetstream.ObjectInfo, error) {
	return bus.Persist(ctx, func(ctx context.Context) ([]*jetstream.ObjectInfo, error) { return l.snapshots.List(ctx) })
}

// stallTimeout ends the reading of a snapshot whose server has gone, which would otherwise wait for ever.
const stallTimeout = 15 * time.Second

type watchedReader struct {
	from    io.Reader
	stalled *time.Timer
}

func (r watchedReader) Read(into []byte) (int, error) {
	count, err := r.from.Read(into)
	if count > 0 {
		r.stalled.Reset(stallTimeout)
	}
	return count, err
}

func readSnapshot(in *bufio.Reader, options state.Options) (*state.State, Position, error) {
	decoder := protodelim.UnmarshalOptions{MaxSize: -1}
	head := &pb.SnapshotHead{}
	if err := decoder.UnmarshalFrom(in, head); err != nil {
		return nil, 0, err
	}
	if err := CheckFormat("it", head.GetFormat()); err != nil {
		return nil, 0, err
	}
	var jobs []*pb.SnapshotJob
	var buffer bytes.Buffer
	loaded, err := state.Restore(options, head, func() (job *pb.SnapshotJob, err error) {
		for len(jobs) == 0 {
			if jobs, err = readBlock(in, &buffer); err != nil {
				return nil, err
			}
		}
		job, jobs = jobs[0], jobs[1:]
		return job, nil
	})
	if err == nil {
		_, err = io.Copy(io.Discard, in) // the digest is checked at the end
	}
	return loaded, Position(head.GetPosition()), err
}

func readBlock(in *bufio.Reader, buffer *bytes.Buffer) ([]*pb.SnapshotJob, error) {
	size, err := binary.ReadUvarint(in)
	if buffer.Reset(); err == nil {
		_, err = io.CopyN(buffer, in, int64(size))
	}
	if err != nil {
		return nil, err
	}
	block, err := blocks.get(buffer.Bytes())
	return block.GetJobs(), err
}
