package scheduler

import (
	"sync"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// news gathers what the matcher needs to know and the log does not hold. Only the latest of each kind counts.
type news struct {
	arrived chan struct{}

	mutex     sync.Mutex
	beats     map[string]*pb.HeartbeatRequest // not yet told
	standings *fairshare.Standings
	// informed is the matcher that has these standings.
	informed *matcher.Matcher
}

func newNews() *news {
	return &news{arrived: make(chan struct{}, 1), beats: map[string]*pb.HeartbeatRequest{}}
}

func (n *news) add(change func()) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	change()
	select {
	case n.arrived <- struct{}{}:
	default:
	}
}

func (n *news) addHeartbeat(from bus.Caller, beat *pb.HeartbeatRequest) {
	beat.Node = from.Subject.Owner()
	n.add(func() { n.beats[beat.GetNode()] = beat })
}

func (n *news) setStandings(standings *fairshare.Standings) {
	n.add(func() { n.standings, n.informed = standings, nil })
}

// tell passes the news on, and says whether it could change the plan.
func (n *news) tell(m *matcher.Matcher) (matters bool) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.standings != nil && n.informed != m {
		m.SetStandings(n.standings)
		n.informed, matters = m, true
	}
	for node, beat := range n.beats {
		matters = m.Sense(beat) || matters
		delete(n.beats, node)
	}
	return matters
}
