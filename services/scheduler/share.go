package scheduler

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"time"
)

// peer is a scheduler that has been heard from, this one included.
type peer struct {
	heard time.Time
	// domains are those it was told to schedule, if any.
	domains []string
}

// share returns the domains that fall to one of the peers. All who know of the same peers and domains
// agree. Each domain goes to the peer it likes best that has room, so that few move when one comes or goes.
func share(self string, peers map[string]peer, domains []string) (own []string) {
	if told := peers[self].domains; len(told) > 0 {
		return told
	}
	domains = slices.Sorted(slices.Values(domains))
	var sharers []string
	for instance, p := range peers {
		if len(p.domains) == 0 {
			sharers = append(sharers, instance)
		}
		domains = slices.DeleteFunc(domains, func(domain string) bool { return slices.Contains(p.domains, domain) })
	}
	each, extra := len(domains)/len(sharers), len(domains)%len(sharers)
	load := map[string]int{}
	for _, domain := range domains {
		var best string
		var bestLiking [sha256.Size]byte
		for _, instance := range sharers {
			liking := sha256.Sum256([]byte(instance + domain))
			if room := load[instance] < each || load[instance] == each && extra > 0; room && bytes.Compare(liking[:], bestLiking[:]) > 0 {
				best, bestLiking = instance, liking
			}
		}
		if load[best]++; load[best] > each {
			extra--
		}
		if best == self {
			own = append(own, domain)
		}
	}
	return own
}
