package accounting

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// changeAccounts needs no database: the accounts are facts in the log.
func (s *service) changeAccounts(ctx context.Context, user string, request *pb.AccountChanged) (*pb.ChangeAccountsResponse, error) {
	if user == accounts.Accounting {
		return nil, pb.Denied.Errorf("the call names no user")
	}
	if err := s.command(ctx, user, request); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(request.GetChanges(), func(change *pb.AccountChange) bool { return change.GetEntry() != nil }) {
		// A grant restores a project before its author hears back.
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		current, err := s.current(ctx)
		if err == nil {
			err = current.review(ctx)
		}
		if err != nil {
			slog.Warn("a ledger has changed, and its project's standing will follow later", "error", err)
		}
	}
	return &pb.ChangeAccountsResponse{}, nil
}

func (s *session) accounts(_ context.Context, user string, request *pb.AccountsRequest) (response *pb.AccountsResponse, err error) {
	s.view(func(b *books) { response, err = b.listAccounts(user, request) })
	return response, err
}

func (b *books) listAccounts(user string, request *pb.AccountsRequest) (*pb.AccountsResponse, error) {
	book, rules, now := b.state.Accounts, &b.state.Policy.Allocations, b.now()
	for _, name := range request.GetNames() {
		if book.Account(name) == nil {
			return nil, accounts.NotFound(name)
		}
	}
	period := accounts.PeriodOf(rules, b.dayAt(now).day.Month())
	response := &pb.AccountsResponse{Period: uint32(period), PeriodMonths: uint32(rules.PeriodMonths)}
	names, users, costs, size := setOf(request.GetNames()), setOf(request.GetUsers()), b.jobCosts(now), 0
	for _, account := range book.All() {
		if account.Name < request.GetFrom() || !names.admits(account.Name) {
			continue
		}
		if size > api.PageBytes {
			response.Next = account.Name
			break
		}
		info := book.Describe(account)
		info.Members = slices.DeleteFunc(info.Members, func(member *pb.MemberInfo) bool { return !users.admits(member.GetUser()) })
		if len(users) > 0 && len(info.GetMembers()) == 0 {
			continue
		}
		if !b.state.IsAdmin(user) && !rules.IsStaff(user) && !account.CoordinatedBy(user) {
			hideAddresses(info, user)
		}
		if account.Entries > 0 {
			info.Balances = b.balances(account, period, costs(account))
		}
		response.Accounts, size = append(response.Accounts, info), size+proto.Size(info)
	}
	return response, nil
}

func hideAddresses(info *pb.AccountInfo, from string) {
	for _, member := range info.GetMembers() {
		if member.GetUser() != from {
			member.Mail = ""
		}
	}
}

// balances has the present period and every other with hours or usage.
func (b *books) balances(project *accounts.Account, present accounts.Month, costs map[accounts.Month]int64) (balances []*pb.Balance) {
	rules := &b.state.Policy.Allocations
	periods := slices.AppendSeq(slices.AppendSeq([]accounts.Month{present}, maps.Keys(project.Sums)), maps.Keys(costs))
	for i, month := range periods {
		periods[i] = accounts.PeriodOf(rules, month)
	}
	slices.Sort(periods)
	for _, period := range slices.Compact(periods) {
		balances = append(balances, project.Balance(rules, period, costs))
	}
	return balances
}

// ledger lists a project's entries, with a line for each month's jobs, dated at the month's end or now.
func (s *session) ledger(ctx context.Context, _ string, request *pb.LedgerRequest) (*pb.LedgerResponse, error) {
	var jobs, entries []*pb.LedgerLine
	var account *accounts.Account
	err := s.flush(ctx, func(b *books) {
		if account = b.state.Accounts.Account(request.GetAccount()); account == nil {
			return
		}
		now := b.now()
		for month, cost := range b.jobCosts(now)(account) {
			jobs = append(jobs, &pb.LedgerLine{
				TimeMs: min(month.Add(1).FirstDay().Start(b.state.Policy.Location()).UnixMilli()-1, int64(now)),
				Entry:  &pb.LedgerEntry{Kind: pb.EntryKind_ENTRY_KIND_JOBS, Month: uint32(month), AmountUnitMs: cost},
			})
		}
	}, func() (err error) {
		if account == nil {
			return accounts.NotFound(request.GetAccount())
		}
		entries, err = s.store.Ledger(ctx, request.GetAccount())
		return err
	})
	lines := slices.Concat(entries, jobs)
	slices.SortStableFunc(lines, func(a, b *pb.LedgerLine) int { return cmp.Compare(a.GetTimeMs(), b.GetTimeMs()) })
	return &pb.LedgerResponse{Lines: lines}, err
}

// nameSet is the names that a query asks for.
type nameSet map[string]bool

func setOf(names []string) nameSet {
	set := nameSet{}
	for _, name := range names {
		set[name] = true
	}
	return set
}

// admits is true of every name if none was asked for.
func (n nameSet) admits(name string) bool { return len(n) == 0 || n[name] }
