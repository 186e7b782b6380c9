package state

import (
	"iter"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// blob is a script or an environment, kept while a job that has not ended names it.
type blob struct {
	*pb.Blob
	jobs int
}

// Blob returns the content with a hash, or nil. Only a state made with KeepBlobs has any.
func (s *State) Blob(hash []byte) *pb.Blob {
	if kept := s.blobs[string(hash)]; kept != nil {
		return kept.Blob
	}
	return nil
}

func hashesOf(record *pb.JobRecord) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		next := func(hash []byte) bool { return len(hash) == 0 || yield(hash) }
		if !next(record.GetScriptHash()) || !next(record.GetEnvironmentHash()) {
			return
		}
		for _, spec := range record.GetSpec().GetSteps() {
			if !next(spec.UnpackLaunch().GetEnvironmentHash()) {
				return
			}
		}
	}
}

func (s *State) keepBlobs(record *pb.JobRecord, brought []*pb.Blob) {
	if s.blobs == nil {
		return
	}
	for _, content := range brought {
		if s.blobs[string(content.GetHash())] == nil {
			s.blobs[string(content.GetHash())] = &blob{Blob: content}
		}
	}
	s.countBlobs(record, 1)
}

func (s *State) countBlobs(record *pb.JobRecord, change int) {
	if s.blobs == nil {
		return
	}
	for hash := range hashesOf(record) {
		if kept := s.blobs[string(hash)]; kept != nil {
			if kept.jobs += change; kept.jobs == 0 {
				delete(s.blobs, string(hash))
			}
		}
	}
}

// blobsNotYet returns those of a job's blobs that have not been brought, and notes that they now are.
func (s *State) blobsNotYet(brought map[*pb.Blob]bool, record *pb.JobRecord) (blobs []*pb.Blob) {
	for hash := range hashesOf(record) {
		if content := s.Blob(hash); content != nil && !brought[content] {
			brought[content], blobs = true, append(blobs, content)
		}
	}
	return blobs
}
