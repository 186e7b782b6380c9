// Package journal is a node's record of the attempts it has accepted and of how they ended.
//
// The file is a line with its format, then entries, each after its length and checksum, then
// zeros. Entries overwrite the zeros, so that a sync has no file size to commit. When the zeros
// run out, what is still held goes to a new file.
package journal

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

const (
	format     = 1
	heading    = "ballast node journal %d\n"
	frameBytes = 8
	// roomBytes holds a few thousand attempts.
	roomBytes = 256 << 10
)

// Journal is safe for concurrent use.
type Journal struct {
	// ID is random, so the cluster can tell a node that has lost its journal.
	ID   string
	path string

	mu       sync.Mutex
	held     map[wire.ID]*wire.Ended
	premises *wire.Premises
	// file is nil after a failure, until a rewrite succeeds.
	file              *os.File
	end, synced, size int64
}

// Open reads the journal at a path, or starts one.
func Open(path string) (*Journal, error) {
	j := &Journal{path: path, held: map[wire.ID]*wire.Ended{}}
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		j.ID = rand.Text()
	case err != nil:
		return nil, err
	default:
		if err := j.replay(data); err != nil {
			return nil, fmt.Errorf("the node journal %s %w", path, err)
		}
	}
	return j, j.rewrite()
}

func (j *Journal) replay(data []byte) error {
	const remedy = "once the node runs no jobs, remove the file, and the cluster will count them as lost"
	var version int
	if _, err := fmt.Fscanf(bytes.NewReader(data), heading, &version); err != nil {
		return errors.New("is damaged in its first line: " + remedy)
	}
	if version > format {
		return fmt.Errorf("has format %d, from a newer release: run that release", version)
	}
	offset := bytes.IndexByte(data, '\n') + 1
	for entry, size := decode(data[offset:]); entry != nil; entry, size = decode(data[offset:]) {
		j.apply(entry)
		offset += size
	}
	damaged := j.ID == ""
	for later := offset + 1; later < len(data) && !damaged; later++ {
		entry, _ := decode(data[later:])
		damaged = entry.GetSyncedBytes() > int64(offset)
	}
	if damaged {
		return fmt.Errorf("is damaged at byte %d: %s", offset, remedy)
	}
	return nil
}

func encode(to []byte, entry *wire.Entry) []byte {
	body, _ := proto.Marshal(entry) // an entry has nothing that could be invalid
	to = binary.LittleEndian.AppendUint32(to, uint32(len(body)))
	to = binary.LittleEndian.AppendUint32(to, crc32.ChecksumIEEE(body))
	return append(to, body...)
}

// decode returns nil unless data starts with a whole entry.
func decode(data []byte) (entry *wire.Entry, size int) {
	if len(data) < frameBytes {
		return nil, 0
	}
	length := int(binary.LittleEndian.Uint32(data))
	if length <= 0 || length > len(data)-frameBytes {
		return nil, 0
	}
	body, entry := data[frameBytes:frameBytes+length], &wire.Entry{}
	if crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(data[4:]) || proto.Unmarshal(body, entry) != nil {
		return nil, 0
	}
	return entry, frameBytes + length
}

func (j *Journal) apply(entry *wire.Entry) {
	if entry.GetId() != "" {
		j.ID = entry.GetId()
	}
	if entry.GetPremises() != nil {
		j.premises = entry.GetPremises()
	}
	for _, attempt := range entry.GetAccepted() {
		j.held[wire.IDOf(attempt)] = nil
	}
	for _, ended := range entry.GetEnded() {
		j.held[ended.ID()] = ended
	}
	for _, attempt := range entry.GetForgotten() {
		delete(j.held, wire.IDOf(attempt))
	}
}

// Held returns the attempts not yet forgotten. Those that have not ended map to nil.
func (j *Journal) Held() map[wire.ID]*wire.Ended {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.held)
}

// Premises returns the last recorded, or nil.
func (j *Journal) Premises() *wire.Premises {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.premises
}

// Append records an entry that outlives the process, and reaches the disk with the next Commit.
// Even after an error, Held shows it and the next write that succeeds includes it.
func (j *Journal) Append(entry *wire.Entry) error { return j.write(entry, false) }

// Commit is Append for an entry that must outlive the machine.
func (j *Journal) Commit(entry *wire.Entry) error { return j.write(entry, true) }

func (j *Journal) write(entry *wire.Entry, durable bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.apply(entry)
	entry.SyncedBytes = j.synced
	frame := encode(nil, entry)
	if j.file == nil || j.end+int64(len(frame)) > j.size {
		return j.rewrite()
	}
	_, err := j.file.WriteAt(frame, j.end)
	j.end += int64(len(frame))
	if err == nil && durable {
		err = unix.Fdatasync(int(j.file.Fd()))
		j.synced = j.end
	}
	if err != nil {
		j.drop()
		return fmt.Errorf("cannot write %s: %w", j.path, err)
	}
	return nil
}

func (j *Journal) drop() {
	if j.file != nil {
		j.file.Close()
		j.file = nil
	}
}

func (j *Journal) rewrite() error {
	j.drop()
	all := &wire.Entry{Id: j.ID, Premises: j.premises}
	for id, ended := range j.held {
		if ended == nil {
			all.Accepted = append(all.Accepted, id.Proto())
		} else {
			all.Ended = append(all.Ended, ended)
		}
	}
	data := encode(fmt.Appendf(nil, heading, format), all)
	j.end, j.synced = int64(len(data)), int64(len(data))
	data = append(data, make([]byte, len(data)+roomBytes)...)
	j.size = int64(len(data))
	if err := renameio.WriteFile(j.path, data, 0o600, renameio.WithTempDir(filepath.Dir(j.path))); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(j.path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); err != nil {
		return err
	}
	j.file, err = os.OpenFile(j.path, os.O_WRONLY, 0)
	return err
}

// Close syncs and closes the file.
func (j *Journal) Close() error {
	err := j.Commit(&wire.Entry{})
	j.mu.Lock()
	defer j.mu.Unlock()
	j.drop()
	return err
}
