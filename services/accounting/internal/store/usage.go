package store

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// UsageKey says whose usage, and on which day.
type UsageKey struct {
	Day                         accounts.Day
	User, Account, Class, Group string
}

var usageKeyColumns = [...]string{"day", "user_name", "account", "class", "group_name"}

// Storable returns the key as the database has it.
func (k UsageKey) Storable() UsageKey {
	return UsageKey{k.Day, Storable(k.User), Storable(k.Account), Storable(k.Class), Storable(k.Group)}
}

// The amounts of a Usage. pb.UsageRow describes them.
const (
	Billed = iota
	CPU
	GPU
	Memory
	Jobs
	Steps
	RequestedCPU
	UsedCPU
	RequestedMemory
	UsedMemory
	RequestedWall
	UsedWall
	amounts
)

var usageColumns = [amounts]string{
	"billed_unit_ms", "cpu_ms", "gpu_ms", "memory_mb_s", "jobs", "steps",
	"requested_cpu_ms", "used_cpu_ms", "requested_memory_mb_s", "used_memory_mb_s", "requested_wall_ms", "used_wall_ms",
}

// Usage is whole numbers, so that its sums do not depend on their order.
type Usage [amounts]int64

// Add adds another's amounts.
func (u *Usage) Add(other *Usage) {
	for i, amount := range other {
		u[i] += amount
	}
}

// Capacity is CPUs times milliseconds.
type Capacity struct{ Total, Used, Down int64 }

// UsageFilter picks usage, and says which parts of its key to keep.
type UsageFilter struct {
	FirstDay, LastDay                accounts.Day
	Users, Accounts, Classes, Groups []string
	By                               []pb.UsageKey
}

// Usage calls add with sums. In their keys, what the filter does not keep is empty, and a month has day 1.
func (s *Store) Usage(ctx context.Context, filter *UsageFilter, add func(UsageKey, *Usage)) error {
	var w where
	w.add("day BETWEEN ? AND ?", int64(filter.FirstDay), int64(filter.LastDay))
	var key UsageKey
	var usage Usage
	var columns []string
	var into []any
	if slices.Contains(filter.By, pb.UsageKey_USAGE_KEY_DAY) {
		columns, into = append(columns, "day"), append(into, &key.Day)
	} else if slices.Contains(filter.By, pb.UsageKey_USAGE_KEY_MONTH) || slices.Contains(filter.By, pb.UsageKey_USAGE_KEY_PERIOD) {
		columns, into = append(columns, "day - day % 100 + 1"), append(into, &key.Day)
	}
	for i, part := range []struct {
		by     pb.UsageKey
		wanted []string
		into   *string
	}{
		{pb.UsageKey_USAGE_KEY_USER, filter.Users, &key.User},
		{pb.UsageKey_USAGE_KEY_ACCOUNT, filter.Accounts, &key.Account},
		{pb.UsageKey_USAGE_KEY_CLASS, filter.Classes, &key.Class},
		{pb.UsageKey_USAGE_KEY_GROUP, filter.Groups, &key.Group},
	} {
		w.among(usageKeyColumns[i+1], texts(part.wanted))
		if slices.Contains(filter.By, part.by) {
			columns, into = append(columns, usageKeyColumns[i+1]), append(into, part.into)
		}
	}
	grouping := " HAVING COUNT(*) > 0"
	if len(columns) > 0 {
		grouping = " GROUP BY " + strings.Join(columns, ", ")
	}
	for i, column := range usageColumns {
		columns, into = append(columns, "CAST(SUM("+column+") AS BIGINT)"), append(into, &usage[i])
	}
	return s.query(ctx, "SELECT "+strings.Join(columns, ", ")+" FROM daily_usage"+w.String()+grouping, w.args, func(rows *sql.Rows) error {
		err := rows.Scan(into...)
		add(key, &usage)
		return err
	})
}

// Capacity calls add with each day's.
func (s *Store) Capacity(ctx context.Context, first, last accounts.Day, add func(accounts.Day, *Capacity)) error {
	const query = `SELECT day, capacity_cpu_ms, used_cpu_ms, down_cpu_ms FROM daily_capacity WHERE day BETWEEN $1 AND $2`
	return s.query(ctx, query, []any{int64(first), int64(last)}, func(rows *sql.Rows) error {
		var day accounts.Day
		var capacity Capacity
		err := rows.Scan(&day, &capacity.Total, &capacity.Used, &capacity.Down)
		add(day, &capacity)
		return err
	})
}

// Ledger returns an account's entries in order.
func (s *Store) Ledger(ctx context.Context, account string) (lines []*pb.LedgerLine, err error) {
	const query = `SELECT time_ms, approved_by, kind, month, to_month, amount_unit_ms, note FROM ledger WHERE account = $1 ORDER BY number`
	err = s.query(ctx, query, []any{account}, func(rows *sql.Rows) error {
		entry := &pb.LedgerEntry{}
		line := &pb.LedgerLine{Entry: entry}
		lines = append(lines, line)
		return rows.Scan(&line.TimeMs, &line.By, &entry.Kind, &entry.Month, &entry.ToMonth, &entry.AmountUnitMs, &entry.Note)
	})
	return lines, err
}
