package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// keepRevokedMs is how long a revoked credential stays known, for a bus server that was away to hear of it.
const keepRevokedMs = 90 * 24 * 3600 * 1000

// AllCredentials lists the credentials, oldest first.
func (s *State) AllCredentials() []*pb.Credential {
	return slices.SortedFunc(maps.Values(s.Credentials), func(a, b *pb.Credential) int {
		return cmp.Or(cmp.Compare(a.GetCreatedMs(), b.GetCreatedMs()), cmp.Compare(a.GetId(), b.GetId()))
	})
}

func (s *State) changeCredential(credential *pb.Credential) {
	s.Credentials[credential.GetId()] = credential
	if credential.GetRevokedMs() != 0 {
		// Hosts' stay for good: the bus is given the whole list of them each time.
		maps.DeleteFunc(s.Credentials, func(_ string, old *pb.Credential) bool {
			return old.GetRevokedMs() != 0 && old.GetRevokedMs() < int64(s.Now)-keepRevokedMs && !old.OfHost()
		})
	}
}
