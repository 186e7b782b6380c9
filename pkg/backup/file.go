// Package backup copies a live cluster's log, state and database to one file, and restores them as a new epoch.
package backup

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Format is the version of the files that this build writes.
const Format = 1

// maxEntry is far above any real entry. It keeps a file that is no backup from asking for all memory.
const maxEntry = 1 << 30

// Database is accounting's.
type Database interface {
	io.Closer
	// Dump reads all rows as of one moment, after telling begin their version and where in the log they stand.
	Dump(ctx context.Context, begin func(version int64, checkpoint joblog.Position) error, emit func(*pb.BackupRows) error) error
	// Prepare refuses a database that has been used, and makes the tables of a version.
	Prepare(ctx context.Context, version int64) error
	Fill(ctx context.Context, rows *pb.BackupRows) error
}

// reader reads a backup entry by entry.
type reader struct {
	in       *bufio.Reader
	manifest *pb.BackupManifest
}

func open(file io.ReadSeeker) (*reader, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, damaged(err)
	}
	r := &reader{in: bufio.NewReader(unzipped)}
	first, err := r.next()
	if r.manifest = first.GetManifest(); r.manifest == nil {
		return nil, damaged(errors.Join(err, errors.New("it has no manifest")))
	}
	if format := r.manifest.GetFormat(); format > Format {
		return nil, fmt.Errorf("the backup has format %d, and this build reads up to %d: restore with the newer Ballast that wrote it", format, Format)
	}
	return r, nil
}

func damaged(cause error) error {
	return fmt.Errorf("the file is not a whole Ballast backup: %w", cause)
}

func (r *reader) next() (*pb.BackupEntry, error) {
	entry := &pb.BackupEntry{}
	return entry, protodelim.UnmarshalOptions{MaxSize: maxEntry}.UnmarshalFrom(r.in, entry)
}

// rest yields the remaining entries. The checksum is tested at their end.
func (r *reader) rest() iter.Seq2[*pb.BackupEntry, error] {
	return func(yield func(*pb.BackupEntry, error) bool) {
		for {
			entry, err := r.next()
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(nil, damaged(err))
				return
			}
			if !yield(entry, nil) {
				return
			}
		}
	}
}

// Verify reads a whole backup, and returns its manifest if nothing is amiss.
func Verify(file io.ReadSeeker) (*pb.BackupManifest, error) {
	r, err := open(file)
	if err != nil {
		return nil, err
	}
	for _, err := range r.rest() {
		if err != nil {
			return nil, err
		}
	}
	return r.manifest, nil
}
