// Package accounts keeps the tree of accounts, their members and their allocations, as the job log
// describes them. It does no I/O.
package accounts

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// FromParent, as shares or a level, leaves the matter to the parent account.
const FromParent = -1

// Account is a group that shares are given to. Once it has a ledger entry it is also a project.
type Account struct {
	Name string
	// Parent is nil under the root.
	Parent      *Account
	Shares      int64
	Level       int32
	Description string
	Members     map[string]*Member
	Standing    pb.Standing
	// Entries counts the ledger's entries, and Sums adds them up by month.
	Entries uint64
	Sums    map[Month]Sums

	children int
}

// Sums are ledger entries added up, in billing units times milliseconds.
type Sums struct {
	// Granted is grants and moves; Charged is charges less refunds.
	Granted, Charged int64
}

// Member is a user's place in an account.
type Member struct {
	User        string
	Account     *Account
	Shares      int64
	Coordinator bool
	Mail        string
}

// Book is all the accounts. Callers read its accounts and members, and change none.
type Book struct {
	// Revision counts the changes applied to this Book.
	Revision uint64

	accounts map[string]*Account
	byUser   map[string][]*Member // the default account first; replaced, never changed in place
	keys     []string
	starts   starts
}

// NewBook returns a book with no accounts.
func NewBook() *Book {
	return &Book{accounts: map[string]*Account{}, byUser: map[string][]*Member{}, starts: starts{byOwner: map[Owner]Starts{}}}
}

// Account returns an account, or nil.
func (b *Book) Account(name string) *Account { return b.accounts[name] }

// All returns the accounts in order of name.
func (b *Book) All() []*Account {
	return slices.SortedFunc(maps.Values(b.accounts), func(x, y *Account) int { return cmp.Compare(x.Name, y.Name) })
}

// Of returns a user's memberships, the default one first.
func (b *Book) Of(user string) []*Member { return b.byUser[user] }

// Troubled says whether any project is overdrawn or suspended.
func (b *Book) Troubled() bool {
	for _, account := range b.accounts {
		if account.Standing != pb.Standing_STANDING_UNSPECIFIED {
			return true
		}
	}
	return false
}

// Upward yields the account and those above it. It yields nothing for nil.
func (a *Account) Upward() iter.Seq[*Account] {
	return func(yield func(*Account) bool) {
		for at := a; at != nil && yield(at); {
			at = at.Parent
		}
	}
}

// ParentName is empty under the root.
func (a *Account) ParentName() string {
	if a.Parent == nil {
		return ""
	}
	return a.Parent.Name
}

// MemberList returns the members in order of name.
func (a *Account) MemberList() []*Member {
	return slices.SortedFunc(maps.Values(a.Members), func(x, y *Member) int { return cmp.Compare(x.User, y.User) })
}

// CoordinatedBy says whether a user is a coordinator of the account or of one above it.
func (a *Account) CoordinatedBy(user string) bool {
	for account := range a.Upward() {
		if member := account.Members[user]; member != nil && member.Coordinator {
			return true
		}
	}
	return false
}

// Level is a user's priority level: the largest, and so the latest, among their accounts.
func (b *Book) Level(p *policy.Policy, user string) int32 {
	memberships := b.byUser[user]
	if len(memberships) == 0 {
		return p.Allocations.DefaultLevel
	}
	var largest int32
	for _, member := range memberships {
		level := int32(FromParent)
		for account := range member.Account.Upward() {
			if level == FromParent {
				level = account.Level
			}
			if account.Standing != pb.Standing_STANDING_UNSPECIFIED {
				largest = max(largest, p.Allocations.OverdrawnLevel)
			}
		}
		if level == FromParent {
			level = p.Allocations.DefaultLevel
		}
		largest = max(largest, level)
	}
	return largest
}
