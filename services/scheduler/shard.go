package scheduler

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/standings"
	"github.com/ballast-sched/ballast/pkg/state"
)

// retryPause keeps a shard from spinning while the dispatcher is away, or refuses what the matcher insists on.
const retryPause = 100 * time.Millisecond

// shard schedules one domain.
type shard struct {
	conn    *bus.Conn
	replica *joblog.Replica
	domain  string

	// Only schedule's goroutine uses these, and always inside a view of the replica.
	matcher   *matcher.Matcher
	matcherOf *state.State

	questions chan question
	// postponed came when the state had changed since the last plan, and waits for the next.
	postponed *question

	news *news
}

func newShard(ctx context.Context, group *errgroup.Group, conn *bus.Conn, log *joblog.Log) (*shard, error) {
	replica, err := log.NewReplica(ctx, nil)
	if err != nil {
		return nil, err
	}
	group.Go(func() error { return replica.Follow(ctx) })
	return &shard{conn: conn, replica: replica, questions: make(chan question), news: newNews()}, nil
}

// withMatcher holds the replica still. Its state is another one after a gap in the log, and then so is the matcher.
func (s *shard) withMatcher(use func(*matcher.Matcher, *state.State)) (changed <-chan struct{}) {
	return s.replica.View(func(cluster *state.State) {
		if s.matcherOf != cluster {
			s.matcher, s.matcherOf = matcher.New(cluster, s.domain), cluster
		}
		use(s.matcher, cluster)
	})
}

// schedule plans whenever the log, a node's load, the standings or the clock gives a cause to.
func (s *shard) schedule(ctx context.Context, domain string) error {
	s.domain = domain
	if err := errors.Join(
		bus.Listen(ctx, s.conn, bus.Scheduler(bus.Name(domain), bus.Reasons), "scheduler", func(caller bus.Caller, request *pb.ReasonsRequest) {
			go func() { caller.Answer(s.reasons(ctx, request)) }()
		}),
		bus.Listen(ctx, s.conn, bus.Scheduler(bus.Name(domain), bus.Bookings), "scheduler", func(caller bus.Caller, request *pb.BookingsRequest) {
			go func() { caller.Answer(s.bookings(ctx, request)) }()
		}),
		bus.Listen(ctx, s.conn, bus.Node(bus.Any, bus.Heartbeat), "", s.news.addHeartbeat),
		s.conn.Attend(ctx, "scheduler", domain, pb.ServiceRole_SERVICE_ROLE_LEADER),
		standings.Watch(ctx, s.conn, s.news.setStandings),
	); err != nil {
		return err
	}
	for ctx.Err() == nil {
		var plan matcher.Plan
		changed := s.withMatcher(func(m *matcher.Matcher, cluster *state.State) {
			s.news.tell(m)
			began := time.Now()
			plan = m.Plan(max(state.At(began), cluster.Now))
			s.recordPass(ctx, cluster, began, plan.Proposals)
			s.answerPending(m, cluster)
		})
		var wake <-chan time.Time
		if len(plan.Proposals) > 0 {
			if s.propose(ctx, plan.Proposals) {
				continue
			}
			wake = time.After(retryPause)
		} else if plan.Wake != 0 {
			wake = time.After(time.Until(plan.Wake.Std()))
		}
		s.rest(ctx, changed, wake)
	}
	return nil
}

// propose returns once the replica shows what became of the proposals, and says whether any was taken.
func (s *shard) propose(ctx context.Context, proposals []*pb.Proposal) (progress bool) {
	result, err := bus.Call[*pb.ProposalsResult](ctx, s.conn, bus.Proposals, &pb.Proposals{Domain: s.domain, Proposals: proposals})
	if err == nil {
		err = s.replica.Reach(ctx, joblog.Position(result.GetPosition()))
	}
	if err != nil {
		slog.Debug("proposals were not answered", "domain", s.domain, "error", err)
		return false
	}
	proposalsMade.Add(ctx, int64(len(proposals)), s.label())
	proposalsLost.Add(ctx, int64(result.GetRefused()), s.label())
	slog.Debug("proposed", "domain", s.domain, "proposals", len(proposals), "refused", result.GetRefused())
	return int(result.GetRefused()) < len(proposals)
}

// rest answers questions until there is a cause to plan again.
func (s *shard) rest(ctx context.Context, changed <-chan struct{}, wake <-chan time.Time) {
	for {
		select {
		case <-changed:
			return
		case <-wake:
			return
		case <-ctx.Done():
			return
		case <-s.news.arrived:
			var matters bool
			if s.withMatcher(func(m *matcher.Matcher, _ *state.State) { matters = s.news.tell(m) }); matters {
				return
			}
		case asked := <-s.questions:
			if !s.answerIfPlanned(asked, changed) {
				return
			}
		}
	}
}
