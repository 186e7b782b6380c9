package accounts

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
)

func byAccount(x, y *Member) int { return cmp.Compare(x.Account.Name, y.Account.Name) }

// Describe returns an account with its members, and without balances.
func (b *Book) Describe(account *Account) *pb.AccountInfo {
	info := &pb.AccountInfo{
		Name: account.Name, Parent: account.ParentName(), Shares: account.Shares, Level: account.Level,
		Description: account.Description, Standing: account.Standing, Entries: account.Entries,
	}
	for _, member := range account.MemberList() {
		info.Members = append(info.Members, &pb.MemberInfo{
			User: member.User, Shares: member.Shares, Coordinator: member.Coordinator, Mail: member.Mail,
			Default: b.byUser[member.User][0] == member,
		})
	}
	return info
}

// Save describes the book for a snapshot.
func (b *Book) Save() *pb.SnapshotAccounts {
	saved := &pb.SnapshotAccounts{IdempotencyKeys: slices.Clone(b.keys)}
	for _, account := range b.All() {
		info := b.Describe(account)
		for _, month := range slices.Sorted(maps.Keys(account.Sums)) {
			sums := account.Sums[month]
			info.Balances = append(info.Balances, &pb.Balance{Period: uint32(month), GrantedUnitMs: sums.Granted, UsedUnitMs: sums.Charged})
		}
		saved.Accounts = append(saved.Accounts, info)
	}
	for _, owner := range slices.SortedFunc(maps.Keys(b.starts.byOwner), func(x, y Owner) int {
		return slices.Compare([]string{x.User, x.Account, x.Group, x.Class, x.QOS}, []string{y.User, y.Account, y.Group, y.Class, y.QOS})
	}) {
		count := b.starts.byOwner[owner]
		saved.Starts = append(saved.Starts, &pb.StartCount{
			User: owner.User, Account: owner.Account, Group: owner.Group, Class: owner.Class, Qos: owner.QOS,
			Week: uint32(count.Week), InWeek: count.InWeek, Month: uint32(count.Month), InMonth: count.InMonth,
		})
	}
	return saved
}

// Restore rebuilds a saved book.
func Restore(saved *pb.SnapshotAccounts) *Book {
	b := NewBook()
	b.keys = slices.Clone(saved.GetIdempotencyKeys())
	for _, info := range saved.GetAccounts() {
		b.restoreAccount(info)
	}
	for _, info := range saved.GetAccounts() {
		if parent := b.accounts[info.GetParent()]; parent != nil {
			b.accounts[info.GetName()].Parent = parent
			parent.children++
		}
	}
	for _, count := range saved.GetStarts() {
		owner := Owner{count.GetUser(), count.GetAccount(), count.GetGroup(), count.GetClass(), count.GetQos()}
		b.starts.byOwner[owner] = Starts{Day(count.GetWeek()), Month(count.GetMonth()), count.GetInWeek(), count.GetInMonth()}
		b.starts.month = max(b.starts.month, Month(count.GetMonth()))
	}
	return b
}

func (b *Book) restoreAccount(info *pb.AccountInfo) {
	account := &Account{
		Name: info.GetName(), Shares: info.GetShares(), Level: info.GetLevel(), Description: info.GetDescription(),
		Standing: info.GetStanding(), Entries: info.GetEntries(), Members: map[string]*Member{}, Sums: map[Month]Sums{},
	}
	b.accounts[account.Name] = account
	for _, balance := range info.GetBalances() {
		account.Sums[Month(balance.GetPeriod())] = Sums{balance.GetGrantedUnitMs(), balance.GetUsedUnitMs()}
	}
	for _, saved := range info.GetMembers() {
		member := &Member{saved.GetUser(), account, saved.GetShares(), saved.GetCoordinator(), saved.GetMail()}
		account.Members[member.User] = member
		place := len(b.byUser[member.User])
		if saved.GetDefault() {
			place = 0
		}
		b.byUser[member.User] = slices.Insert(b.byUser[member.User], place, member)
	}
}
