package accounts

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// keptKeys is how many requests back a retry is recognised.
const keptKeys = 1024

// Apply makes the changes of a fact in the log. An error means that it does not follow from this book.
func (b *Book) Apply(fact *pb.AccountChanged) error {
	edit := editor{Book: b}
	for _, change := range fact.GetChanges() {
		if err := edit.change(change); err != nil {
			edit.rollBack()
			return err
		}
	}
	if key := fact.GetIdempotencyKey(); key != "" {
		b.keys = append(b.keys[max(0, len(b.keys)+1-keptKeys):], key)
	}
	b.Revision++
	return nil
}

// editor changes a book and can take the changes back, at a cost that follows them and not the book.
type editor struct {
	*Book
	undo []func()
}

func (e *editor) rollBack() {
	for _, undo := range slices.Backward(e.undo) {
		undo()
	}
}

// keep saves a value that is about to change. It does nothing for nil.
func keep[T any](e *editor, value *T) {
	if value != nil {
		before := *value
		e.undo = append(e.undo, func() { *value = before })
	}
}

// keepEntry saves an entry of a map that is about to be set or deleted.
func keepEntry[K comparable, V any](e *editor, entries map[K]V, key K) {
	before, present := entries[key]
	e.undo = append(e.undo, func() {
		if entries[key] = before; !present {
			delete(entries, key)
		}
	})
}

// NotFound is the error for an account that does not exist.
func NotFound(name string) error {
	return pb.NotFound.Errorf("there is no account %.70q: see `ballast account list`, or make it with `ballast account set`", name)
}

func (e *editor) change(change *pb.AccountChange) error {
	account := e.accounts[change.GetAccount()]
	if account == nil && change.GetSet() == nil {
		return NotFound(change.GetAccount())
	}
	keep(e, account)
	switch kind := change.GetChange().(type) {
	case *pb.AccountChange_Set:
		return e.set(change.GetAccount(), kind.Set)
	case *pb.AccountChange_Remove:
		return e.remove(account)
	case *pb.AccountChange_SetMember:
		e.setMember(account, kind.SetMember)
	case *pb.AccountChange_RemoveMember:
		return e.removeMember(account, kind.RemoveMember.GetUser())
	case *pb.AccountChange_Entry:
		e.enter(account, kind.Entry)
	case *pb.AccountChange_Standing:
		account.Standing = kind.Standing.GetStanding()
	default:
		return pb.Invalid.Errorf("the change to account %s is empty, or of a kind that only a later version of Ballast knows", account.Name)
	}
	return nil
}

func (e *editor) set(name string, settings *pb.AccountSettings) error {
	account := e.accounts[name]
	if account == nil {
		account = &Account{Name: name, Shares: 1, Level: FromParent, Members: map[string]*Member{}, Sums: map[Month]Sums{}}
		keepEntry(e, e.accounts, name)
		e.accounts[name] = account
	}
	if settings.Shares != nil {
		account.Shares = settings.GetShares()
	}
	if settings.Level != nil {
		account.Level = settings.GetLevel()
	}
	if settings.Description != nil {
		account.Description = settings.GetDescription()
	}
	if settings.Parent == nil {
		return nil
	}
	parent := e.accounts[settings.GetParent()]
	if parent == nil && settings.GetParent() != "" {
		return NotFound(settings.GetParent())
	}
	for above := range parent.Upward() {
		if above == account {
			return pb.Invalid.Errorf("account %s cannot go under %s, which is itself or below it", name, parent.Name)
		}
	}
	e.moveUnder(account, parent)
	return nil
}

func (e *editor) moveUnder(account, parent *Account) {
	if keep(e, account.Parent); account.Parent != nil {
		account.Parent.children--
	}
	if keep(e, parent); parent != nil {
		parent.children++
	}
	account.Parent = parent
}

func (e *editor) remove(account *Account) error {
	if account.children > 0 {
		return pb.Invalid.Errorf("account %s has accounts below it: move or remove them first", account.Name)
	}
	if account.Entries > 0 {
		return pb.Invalid.Errorf("account %s has a ledger, which is kept for good: to close it, remove its members", account.Name)
	}
	for _, member := range account.Members {
		e.setMemberships(member.User, e.without(member))
	}
	e.moveUnder(account, nil)
	keepEntry(e, e.accounts, account.Name)
	delete(e.accounts, account.Name)
	return nil
}

func (e *editor) setMember(account *Account, settings *pb.MemberSettings) {
	user := settings.GetUser()
	member := account.Members[user]
	if keep(e, member); member == nil {
		member = &Member{User: user, Account: account, Shares: 1}
		keepEntry(e, account.Members, user)
		account.Members[user] = member
		e.setMemberships(user, append(slices.Clip(e.byUser[user]), member))
	}
	if settings.Shares != nil {
		member.Shares = settings.GetShares()
	}
	if settings.Coordinator != nil {
		member.Coordinator = settings.GetCoordinator()
	}
	if settings.Mail != nil {
		member.Mail = settings.GetMail()
	}
	if settings.GetDefault() {
		e.setMemberships(user, slices.Insert(e.without(member), 0, member))
	}
}

func (e *editor) removeMember(account *Account, user string) error {
	member := account.Members[user]
	if member == nil {
		return pb.NotFound.Errorf("%.70q is not a member of account %s: see `ballast account show %[2]s`", user, account.Name)
	}
	keepEntry(e, account.Members, user)
	delete(account.Members, user)
	e.setMemberships(user, e.without(member))
	return nil
}

// without returns the user's other memberships. Those after the default are in order of name, so
// that the next default does not depend on whether the book was restored from a snapshot.
func (e *editor) without(member *Member) []*Member {
	others := slices.DeleteFunc(slices.Clone(e.byUser[member.User]), func(other *Member) bool { return other == member })
	if e.byUser[member.User][0] == member {
		slices.SortFunc(others, byAccount)
	}
	return others
}

func (e *editor) setMemberships(user string, memberships []*Member) {
	keepEntry(e, e.byUser, user)
	if e.byUser[user] = memberships; len(memberships) == 0 {
		delete(e.byUser, user)
	}
}

func (e *editor) enter(account *Account, entry *pb.LedgerEntry) {
	add := func(month uint32, granted, charged int64) {
		keepEntry(e, account.Sums, Month(month))
		sums := account.Sums[Month(month)]
		account.Sums[Month(month)] = Sums{sums.Granted + granted, sums.Charged + charged}
	}
	account.Entries++
	switch amount := entry.GetAmountUnitMs(); entry.GetKind() {
	case pb.EntryKind_ENTRY_KIND_GRANT:
		add(entry.GetMonth(), amount, 0)
	case pb.EntryKind_ENTRY_KIND_MOVE:
		add(entry.GetMonth(), -amount, 0)
		add(entry.GetToMonth(), amount, 0)
	case pb.EntryKind_ENTRY_KIND_REFUND:
		add(entry.GetMonth(), 0, -amount)
	default:
		add(entry.GetMonth(), 0, amount)
	}
}
