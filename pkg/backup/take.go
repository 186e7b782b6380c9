package backup

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Take writes a backup, and stops nothing meanwhile. The database's rows are of one moment and the
// state of a later one; the messages of the log between the two go with them, so that no charge is skipped.
func Take(ctx context.Context, to io.Writer, log *joblog.Log, database Database, clusterKey []byte) error {
	zipped, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err != nil {
		return err
	}
	w := writer{zipped}
	err = database.Dump(ctx, func(version int64, checkpoint joblog.Position) error {
		// Accounting reads its checkpoint's own message again, to recognise the log.
		manifest := &pb.BackupManifest{Format: Format, LogAfter: uint64(max(checkpoint, 1) - 1), DatabaseVersion: version, ClusterKey: clusterKey}
		return w.writeLog(ctx, log, manifest)
	}, func(rows *pb.BackupRows) error {
		return w.write(&pb.BackupEntry{Part: &pb.BackupEntry_Rows{Rows: rows}})
	})
	if err != nil {
		return err
	}
	return zipped.Close()
}

type writer struct{ out io.Writer }

func (w writer) write(entries ...*pb.BackupEntry) error {
	for _, entry := range entries {
		if _, err := protodelim.MarshalTo(w.out, entry); err != nil {
			return err
		}
	}
	return nil
}

func (w writer) writeLog(ctx context.Context, log *joblog.Log, manifest *pb.BackupManifest) error {
	manifest.TakenMs = time.Now().UnixMilli()
	loaded, end, err := log.Load(ctx, state.Options{KeepBlobs: true})
	if err != nil {
		return err
	}
	if uint64(end) <= manifest.GetLogAfter() {
		return errors.New("the database is ahead of the job log, or the log is empty: are both this cluster's?")
	}
	head, jobs := loaded.Snapshot()
	head.Format, head.Position = joblog.Format, uint64(end)
	entries := []*pb.BackupEntry{{Part: &pb.BackupEntry_Manifest{Manifest: manifest}}, {Part: &pb.BackupEntry_Head{Head: head}}}
	for _, job := range jobs {
		entries = append(entries, &pb.BackupEntry{Part: &pb.BackupEntry_Job{Job: job}})
	}
	if err := w.write(entries...); err != nil {
		return err
	}
	err = log.ReadTo(ctx, joblog.Position(manifest.GetLogAfter()), end, func(_ joblog.Position, batch *pb.Batch) error {
		return w.write(&pb.BackupEntry{Part: &pb.BackupEntry_Batch{Batch: batch}})
	})
	if errors.Is(err, joblog.ErrTrimmed) {
		err = fmt.Errorf("%w: try again, and check that the database is the one that accounting uses", err)
	}
	return err
}
