package accounting

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/standings"
	"github.com/ballast-sched/ballast/pkg/state"
)

// keepStandings publishes the ranks and reviews the projects, at most once in each refresh time.
// On a cluster where nothing runs it wakes only at midnight, when a period may end.
func (s *session) keepStandings(ctx context.Context) error {
	for failing := false; ctx.Err() == nil; {
		changed := s.view(func(*books) {})
		err := s.refresh(ctx)
		var refresh, untilMidnight time.Duration
		var busy bool
		s.view(func(b *books) {
			now := b.now()
			refresh, untilMidnight, busy = b.state.Policy.Fairshare.Refresh.Std(), b.dayAt(now).to.Sub(now).Std(), b.meter.Busy()
		})
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("the standings were not refreshed; trying again", "error", err)
		}
		if failing = err != nil; pause(ctx, refresh) && !busy && !failing {
			select {
			case <-changed:
			case <-time.After(untilMidnight - refresh):
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

func (s *session) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	// Books that are behind would take steps that have ended to be running still.
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	var fresh, published *fairshare.Standings
	s.view(func(b *books) { fresh, published = b.meter.Standings(b.now()), s.published })
	if fresh != published {
		if err := standings.Publish(ctx, s.conn, fresh); err != nil {
			return err
		}
		s.view(func(*books) { s.published = fresh })
	}
	return s.review(ctx)
}

// review has the dispatcher record each project whose standing no longer fits its balance.
func (s *session) review(ctx context.Context) error {
	s.reviewing.Lock()
	defer s.reviewing.Unlock()
	changes := &pb.AccountChanged{}
	s.view(func(b *books) { changes.Changes = b.standingChanges(b.now()) })
	if len(changes.GetChanges()) == 0 {
		return nil
	}
	if err := s.command(ctx, accounts.Accounting, changes); err != nil {
		return err
	}
	return s.catchUp(ctx) // so that the next review does not ask again
}

func (s *service) command(ctx context.Context, user string, changes *pb.AccountChanged) error {
	_, err := bus.Call[*pb.CommandResult](ctx, s.conn, bus.Commands, &pb.Command{User: user, Request: &pb.Command_Account{Account: changes}})
	return err
}

func (b *books) standingChanges(now state.Time) (changes []*pb.AccountChange) {
	rules, costs := &b.state.Policy.Allocations, b.jobCosts(now)
	period := accounts.PeriodOf(rules, b.dayAt(now).day.Month())
	for _, project := range b.state.Accounts.All() {
		if project.Entries == 0 {
			continue
		}
		balance := project.Balance(rules, period, costs(project))
		if standing := accounts.StandingAt(rules, balance); standing != project.Standing {
			changes = append(changes, &pb.AccountChange{Account: project.Name, Change: &pb.AccountChange_Standing{
				Standing: &pb.StandingChange{Standing: standing, Entries: project.Entries, Balance: balance},
			}})
		}
	}
	return changes
}

// jobCosts returns what jobs have cost an account in each month, the running ones included.
func (b *books) jobCosts(now state.Time) func(*accounts.Account) map[accounts.Month]int64 {
	var running monthlyCharges
	return func(account *accounts.Account) map[accounts.Month]int64 {
		if running == nil {
			_, running = b.unfinished(now)
		}
		costs := map[accounts.Month]int64{}
		maps.Copy(costs, b.charged[account.Name])
		for month, amount := range running[account.Name] {
			costs[month] += amount
		}
		return costs
	}
}
