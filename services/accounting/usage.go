package accounting

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

// maxNames bounds the names in one query, within what a statement can carry.
const maxNames = 10_000

// report adds usage up by the keys asked for. In its own keys, Day is a day, a month, a period or zero.
type report struct {
	filter   store.UsageFilter
	rules    *policy.Allocations
	rows     map[store.UsageKey]*store.Usage
	capacity map[accounts.Day]*store.Capacity
}

func (s *session) usage(ctx context.Context, _ string, request *pb.UsageRequest) (*pb.UsageResponse, error) {
	r := &report{rows: map[store.UsageKey]*store.Usage{}, capacity: map[accounts.Day]*store.Capacity{}, filter: store.UsageFilter{
		FirstDay: accounts.Day(request.GetFirstDay()), LastDay: accounts.Day(cmp.Or(request.GetLastDay(), 99991231)),
		Users: request.GetUsers(), Classes: request.GetClasses(), Groups: request.GetGroups(), By: request.GetBy(),
	}}
	var unfinished *pending
	err := s.flush(ctx, func(b *books) {
		r.rules, r.filter.Accounts = &b.state.Policy.Allocations, withDescendants(b.state.Accounts, request.GetAccounts())
		unfinished, _ = b.unfinished(b.now())
	}, func() error {
		if f := &r.filter; len(f.Users)+len(f.Accounts)+len(f.Classes)+len(f.Groups) > maxNames {
			return pb.OverLimit.Errorf("the report picks by more than %d names: name fewer, or none for all", maxNames)
		}
		if err := s.store.Usage(ctx, &r.filter, r.addUsage); err != nil {
			return err
		}
		return s.store.Capacity(ctx, r.filter.FirstDay, r.filter.LastDay, r.addCapacity)
	})
	if err != nil {
		return nil, err
	}
	r.addUnfinished(unfinished)
	return r.response(request.GetFrom()), nil
}

func withDescendants(book *accounts.Book, names []string) []string {
	wanted := setOf(names)
	for _, account := range book.All() {
		for above := range account.Upward() {
			if wanted[above.Name] {
				wanted[account.Name] = true
			}
		}
	}
	return slices.Collect(maps.Keys(wanted))
}

func (r *report) by(key pb.UsageKey) bool { return slices.Contains(r.filter.By, key) }

func (r *report) when(day accounts.Day) accounts.Day {
	switch {
	case r.by(pb.UsageKey_USAGE_KEY_DAY):
		return day
	case r.by(pb.UsageKey_USAGE_KEY_MONTH):
		return accounts.Day(day.Month())
	case r.by(pb.UsageKey_USAGE_KEY_PERIOD):
		return accounts.Day(accounts.PeriodOf(r.rules, day.Month()))
	}
	return 0
}

func (r *report) addUsage(key store.UsageKey, usage *store.Usage) {
	keep := func(by pb.UsageKey, name string) string {
		if r.by(by) {
			return name
		}
		return ""
	}
	entry(r.rows, store.UsageKey{
		Day: r.when(key.Day), User: keep(pb.UsageKey_USAGE_KEY_USER, key.User), Account: keep(pb.UsageKey_USAGE_KEY_ACCOUNT, key.Account),
		Class: keep(pb.UsageKey_USAGE_KEY_CLASS, key.Class), Group: keep(pb.UsageKey_USAGE_KEY_GROUP, key.Group),
	}).Add(usage)
}

func (r *report) addCapacity(day accounts.Day, capacity *store.Capacity) {
	sum := entry(r.capacity, r.when(day))
	sum.Total, sum.Used, sum.Down = sum.Total+capacity.Total, sum.Used+capacity.Used, sum.Down+capacity.Down
}

func (r *report) addUnfinished(rows *pending) {
	f := &r.filter
	users, inAccounts, classes, groups := setOf(f.Users), setOf(f.Accounts), setOf(f.Classes), setOf(f.Groups)
	inTime := func(day accounts.Day) bool { return f.FirstDay <= day && day <= f.LastDay }
	for key, usage := range rows.usage {
		if inTime(key.Day) && users.admits(key.User) && inAccounts.admits(key.Account) && classes.admits(key.Class) && groups.admits(key.Group) {
			r.addUsage(key.Storable(), usage)
		}
	}
	for day, capacity := range rows.capacity {
		if inTime(day) {
			r.addCapacity(day, capacity)
		}
	}
}

func (r *report) response(from uint32) *pb.UsageResponse {
	keys, next := pageOf(slices.SortedFunc(maps.Keys(r.rows), func(a, b store.UsageKey) int {
		return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(a.Account, b.Account), cmp.Compare(a.User, b.User), cmp.Compare(a.Class, b.Class), cmp.Compare(a.Group, b.Group))
	}), from)
	response := &pb.UsageResponse{Next: next}
	for _, key := range keys {
		u := r.rows[key]
		response.Rows = append(response.Rows, &pb.UsageRow{
			When: uint32(key.Day), User: key.User, Account: key.Account, Class: key.Class, Group: key.Group,
			BilledUnitMs: u[store.Billed], CpuMs: u[store.CPU], GpuMs: u[store.GPU], MemoryMbS: u[store.Memory], Jobs: u[store.Jobs], Steps: u[store.Steps],
			RequestedCpuMs: u[store.RequestedCPU], UsedCpuMs: u[store.UsedCPU],
			RequestedMemoryMbS: u[store.RequestedMemory], UsedMemoryMbS: u[store.UsedMemory],
			RequestedWallMs: u[store.RequestedWall], UsedWallMs: u[store.UsedWall],
		})
	}
	for _, when := range slices.Sorted(maps.Keys(r.capacity)) {
		c := r.capacity[when]
		response.Capacity = append(response.Capacity, &pb.CapacityRow{
			When: uint32(when), CapacityCpuMs: c.Total, UsedCpuMs: c.Used, IdleCpuMs: c.Total - c.Used - c.Down, DownCpuMs: c.Down,
		})
	}
	return response
}
