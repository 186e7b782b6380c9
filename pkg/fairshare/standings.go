package fairshare

import (
	"maps"
	"slices"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Standings are the users' ranks at one time. They never change. Nil standings make everyone equal.
type Standings struct {
	index     map[Association]int
	ranks     []uint32
	contended bool
}

// Factor is the fairshare factor, above 0 and up to 1, of a user's steps for an account.
func (s *Standings) Factor(user, account string) float64 {
	if s == nil {
		return 1
	}
	i, found := s.index[Association{user, account}]
	if !found && account != "" {
		i, found = s.index[Association{User: user}]
	}
	if !found {
		return 1 // as for anyone with no usage
	}
	return float64(s.ranks[i]) / float64(len(s.ranks))
}

// Of returns a user's standing for an account.
func (s *Standings) Of(user, account string) Standing {
	return Standing{s.Factor(user, account), s != nil && s.contended}
}

// Message converts to the wire form.
func (s *Standings) Message() *pb.Standings {
	n := len(s.ranks)
	message := &pb.Standings{Users: make([]string, n), Accounts: make([]string, n), Ranks: s.ranks, Contended: s.contended}
	for association, i := range s.index {
		message.Users[i], message.Accounts[i] = association.User, association.Account
	}
	return message
}

// StandingsOf converts from the wire form.
func StandingsOf(message *pb.Standings) *Standings {
	n := min(len(message.GetUsers()), len(message.GetAccounts()), len(message.GetRanks()))
	s := &Standings{index: make(map[Association]int, n), ranks: message.GetRanks()[:n], contended: message.GetContended()}
	for i := range n {
		s.index[Association{message.GetUsers()[i], message.GetAccounts()[i]}] = i
	}
	return s
}

// ranking is a meter's tree, which is built again only when the accounts change.
type ranking struct {
	tree     *Tree
	revision uint64
	accounts map[string]*Node
	// index gives each user's place in the tree's Users.
	index map[Association]int
	// placed counts the tallies that have their node.
	placed int
	last   *Standings
}

// Tree ranks the members of all accounts, and under the root the users who have run for none.
// It is valid until the meter is next used.
func (m *Meter) Tree(now state.Time) *Tree {
	r := &m.ranking
	if r.tree == nil || r.revision != m.state.Accounts.Revision {
		r.plant(m.state.Accounts)
	}
	for ; r.placed < len(m.tallies); r.placed++ {
		r.seat(m.tallies[r.placed])
	}
	for _, t := range m.tallies {
		t.node.Own = 0
	}
	for _, t := range m.tallies {
		t.node.Own += m.usageAt(t, now)
	}
	r.tree.Rank()
	return r.tree
}

// Standings returns the ranks at a time, and the same value as before if none has changed.
func (m *Meter) Standings(now state.Time) *Standings {
	users, r, contended := m.Tree(now).Users, &m.ranking, m.contended(now)
	if r.last != nil && r.last.contended == contended && slices.EqualFunc(users, r.last.ranks, func(user *Node, was uint32) bool { return user.Rank == was }) {
		return r.last
	}
	fresh := &Standings{ranks: make([]uint32, len(users)), contended: contended}
	for i, user := range users {
		fresh.ranks[i] = user.Rank
	}
	if r.last != nil && len(r.last.ranks) == len(users) {
		fresh.index = r.last.index
	} else {
		fresh.index = maps.Clone(r.index)
	}
	r.last = fresh
	return fresh
}

func (r *ranking) plant(book *accounts.Book) {
	*r = ranking{tree: &Tree{}, revision: book.Revision, accounts: map[string]*Node{}, index: map[Association]int{}}
	for _, account := range book.All() {
		node := r.nodeOf(account)
		for _, member := range account.MemberList() {
			r.addUser(node, member.User, member.Shares)
		}
	}
}

func (r *ranking) nodeOf(account *accounts.Account) *Node {
	if account == nil {
		return &r.tree.Root
	}
	node := r.accounts[account.Name]
	if node == nil {
		node = r.tree.Add(r.nodeOf(account.Parent), account.Name, "", account.Shares)
		r.accounts[account.Name] = node
	}
	return node
}

func (r *ranking) addUser(account *Node, user string, shares int64) *Node {
	r.index[Association{user, account.Account}] = len(r.tree.Users)
	return r.tree.Add(account, account.Account, user, shares)
}

// seat finds where a tally counts. A former member's usage stays with the account.
func (r *ranking) seat(t *tally) {
	if i, found := r.index[t.Association]; found {
		t.node = r.tree.Users[i]
	} else if t.Account == "" {
		t.node = r.addUser(&r.tree.Root, t.User, 1)
	} else if t.node = r.accounts[t.Account]; t.node == nil {
		t.node = &r.tree.Root
	}
}
