package bus

import (
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// What one instance of a service takes from one user.
const (
	// DefaultUserRate is in requests a second. A second's worth may come at once.
	DefaultUserRate = 100_000
	// maxInFlight and maxBytesInFlight bound the requests not yet answered.
	maxInFlight      = 20_000
	maxBytesInFlight = 512 << 20
)

type quotas struct {
	rate   int
	mutex  sync.Mutex
	byUser map[string]*quota
}

type quota struct {
	rate            *rate.Limiter
	requests, bytes atomic.Int64
}

// take counts a request against its user. Unless it is refused, the quota is to be released once it is answered.
func (q *quotas) take(user string, size int) (*quota, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	own := q.byUser[user]
	if own == nil {
		if q.byUser == nil {
			q.byUser = map[string]*quota{}
		}
		own = &quota{rate: rate.NewLimiter(rate.Limit(q.rate), q.rate)}
		q.byUser[user] = own
	}
	if own.requests.Load() >= maxInFlight || own.bytes.Load() >= maxBytesInFlight {
		return nil, pb.OverLimit.Errorf("%s has %d requests or %d MiB unanswered, which is the most: wait for answers before sending more", user, maxInFlight, maxBytesInFlight>>20)
	}
	if !own.rate.Allow() {
		return nil, pb.OverLimit.Errorf("%s is sending more than %d requests a second, which is the most: slow down", user, q.rate)
	}
	own.requests.Add(1)
	own.bytes.Add(int64(size))
	return own, nil
}

func (q *quota) release(size int) {
	q.requests.Add(-1)
	q.bytes.Add(-int64(size))
}
