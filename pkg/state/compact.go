package state

import (
	"sync"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// internedAtMost bounds each table of values seen. A full one starts afresh, which only costs some copies.
const internedAtMost = 1 << 14

type interned[T any] map[string]T

func (seen interned[T]) first(key []byte, value T) T {
	if earlier, ok := seen[string(key)]; ok {
		return earlier
	}
	if len(seen) == internedAtMost {
		clear(seen)
	}
	seen[string(key)] = value
	return value
}

var seen = struct {
	sync.Mutex
	key      []byte
	texts    interned[string]
	hashes   interned[[]byte]
	requests interned[*pb.Request]
}{texts: interned[string]{}, hashes: interned[[]byte]{}, requests: interned[*pb.Request]{}}

// Compact makes a new record point to the process's one copy of whatever it has in common with
// other jobs. Its meaning stays the same. Call it before the record is shared with anything.
func Compact(record *pb.JobRecord) {
	spec := record.GetSpec()
	if spec == nil {
		return
	}
	seen.Lock()
	defer seen.Unlock()
	for _, text := range [...]*string{&record.User, &spec.SubmitDir, &spec.SubmitHost, &spec.ScriptPath} {
		seen.key = append(seen.key[:0], *text...)
		*text = seen.texts.first(seen.key, *text)
	}
	for _, hash := range [...]*[]byte{&record.ScriptHash, &record.EnvironmentHash} {
		*hash = seen.hashes.first(*hash, *hash)
	}
	for _, step := range spec.GetSteps() {
		if step.GetRequest() != nil {
			seen.key = appendKey(seen.key[:0], step.GetRequest())
			step.Request = seen.requests.first(seen.key, step.GetRequest())
		}
	}
}
