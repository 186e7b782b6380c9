package accounts

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// Hour is one billing unit for an hour, in billing units times milliseconds.
const Hour = 3_600_000

// MaxHours bounds a ledger entry and a month's sums, so that no total overflows.
const MaxHours = 1e11

// Hours writes an amount in hours, exact to a thousandth.
func Hours(unitMs int64) string {
	return strconv.FormatFloat(float64(unitMs/(Hour/1000))/1000, 'f', -1, 64)
}

// PeriodOf returns the first month of the allocation period that a month is in.
func PeriodOf(rules *policy.Allocations, month Month) Month {
	return month.Add(-(int(month%100) - rules.FirstMonth + 12) % rules.PeriodMonths)
}

// Balance adds up a period's ledger entries and what jobs used in each of its months.
func (a *Account) Balance(rules *policy.Allocations, period Month, jobs map[Month]int64) *pb.Balance {
	balance := &pb.Balance{Period: uint32(period)}
	for i := range rules.PeriodMonths {
		month := period.Add(i)
		balance.GrantedUnitMs += a.Sums[month].Granted
		balance.UsedUnitMs += a.Sums[month].Charged + jobs[month]
	}
	return balance
}

// StandingAt is the standing of a project with this balance. One with no hours in the period has no cushion either.
func StandingAt(rules *policy.Allocations, balance *pb.Balance) pb.Standing {
	overdraft := float64(balance.GetUsedUnitMs() - balance.GetGrantedUnitMs())
	switch {
	case rules.SuspendAtPercent > 0 && overdraft >= float64(balance.GetGrantedUnitMs())*rules.SuspendAtPercent/100,
		rules.SuspendAtHours > 0 && overdraft >= rules.SuspendAtHours*Hour:
		return pb.Standing_STANDING_SUSPENDED
	case overdraft > 0:
		return pb.Standing_STANDING_OVERDRAWN
	}
	return pb.Standing_STANDING_UNSPECIFIED
}

// entered keys the sizes that one request has asked for, so that it cannot pass a large change as several small ones.
type entered struct {
	account *Account
	isMove  bool
}

// tryEntry checks a ledger entry, and puts the first months of its periods in it.
func (t *trial) tryEntry(account *Account, change *pb.AccountChange) error {
	entry := change.GetEntry()
	kind, amount := entry.GetKind(), entry.GetAmountUnitMs()
	isMove, isGrant := kind == pb.EntryKind_ENTRY_KIND_MOVE, kind == pb.EntryKind_ENTRY_KIND_GRANT
	from, to := cmp.Or(Month(entry.GetMonth()), t.thisMonth), cmp.Or(Month(entry.GetToMonth()), t.thisMonth)
	switch {
	case kind < pb.EntryKind_ENTRY_KIND_GRANT || kind > pb.EntryKind_ENTRY_KIND_CHARGE:
		return pb.Invalid.Errorf("a ledger entry must be a grant, a move, a refund or a charge")
	case amount == 0 || amount < 0 && !isGrant || amount > MaxHours*Hour || amount < -MaxHours*Hour:
		return pb.Invalid.Errorf("account %s: the hours must be above 0 and at most %d; only a grant may be negative", account.Name, int64(MaxHours))
	case !from.Valid() || !to.Valid():
		return pb.Invalid.Errorf("account %s: a period is named by a month in it, such as %v", account.Name, t.thisMonth)
	case !isGrant && account.Entries == 0:
		return pb.Invalid.Errorf("account %s has no allocation: grant it hours first", account.Name)
	}
	from, to = PeriodOf(t.rules, from), PeriodOf(t.rules, to)
	if entry.Month, entry.ToMonth = uint32(from), 0; isMove {
		if entry.ToMonth = uint32(to); from == to {
			return pb.Invalid.Errorf("account %s: both months are in the period from %v: name two periods", account.Name, from)
		}
	}
	if err := t.approve(entered{account, isMove}, max(amount, -amount)); err != nil {
		return err
	}
	if granted := account.Balance(t.rules, from, nil).GetGrantedUnitMs(); isMove && amount > granted || isGrant && -amount > granted {
		return pb.Invalid.Errorf("account %s has only %s hours in the period from %v", account.Name, Hours(granted), from)
	}
	if err := t.change(change); err != nil {
		return err
	}
	if sums := account.Sums[from]; max(sums.Granted, sums.Charged, -sums.Charged, account.Sums[to].Granted) > MaxHours*Hour {
		return pb.OverLimit.Errorf("account %s would have over %d hours in one period", account.Name, int64(MaxHours))
	}
	return nil
}

func (t *trial) approve(what entered, size int64) error {
	t.entered[what] = min(t.entered[what]+size, 2*MaxHours*Hour)
	hours := float64(t.entered[what]) / Hour
	switch {
	case !t.isAdmin && !t.rules.IsStaff(t.user):
		return pb.Denied.Errorf("only admins and the allocations staff may change the ledger of %s", what.account.Name)
	case len(t.rules.Committee) == 0 || slices.Contains(t.rules.Committee, t.user):
	case what.isMove && hours > t.rules.StaffMoveUpTo:
		return pb.Denied.Errorf("staff may move up to %.0f hours: %s hours for %s need a member of the allocations committee",
			t.rules.StaffMoveUpTo, Hours(t.entered[what]), what.account.Name)
	case !what.isMove && hours >= t.rules.StaffGrantUnder:
		return pb.Denied.Errorf("staff may approve less than %.0f hours: %s hours for %s need a member of the allocations committee",
			t.rules.StaffGrantUnder, Hours(t.entered[what]), what.account.Name)
	}
	return nil
}
