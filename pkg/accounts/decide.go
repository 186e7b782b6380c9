package accounts

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// Accounting is the user of the commands that the accounting service sends for itself.
const Accounting = ""

// Bounds on what a change may hold.
const (
	maxName   = 128
	maxText   = 1024
	maxShares = 1e9
)

// Decide checks a user's request and returns the fact to append, or nil if the request is a repeat.
// It tries the changes on the book and takes them back, so nothing else may read the book meanwhile.
func (b *Book) Decide(p *policy.Policy, isAdmin bool, user string, request *pb.AccountChanged, nowMs int64) (*pb.AccountChanged, error) {
	if key := request.GetIdempotencyKey(); key != "" && slices.Contains(b.keys, key) {
		return nil, nil
	}
	if len(request.GetChanges()) == 0 || len(request.GetIdempotencyKey()) > maxName {
		return nil, pb.Invalid.Errorf("the request needs at least one change, and a key of at most %d bytes", maxName)
	}
	fact := proto.CloneOf(request)
	trial := trial{
		editor: editor{Book: b}, rules: &p.Allocations, user: user, isAdmin: isAdmin,
		thisMonth: DayAt(nowMs, p.Location()).Month(), entered: map[entered]int64{},
	}
	defer trial.rollBack()
	for _, change := range fact.GetChanges() {
		if err := trial.try(change); err != nil {
			return nil, err
		}
	}
	return fact, nil
}

// trial is one request being checked.
type trial struct {
	editor
	rules     *policy.Allocations
	user      string
	isAdmin   bool
	thisMonth Month
	entered   map[entered]int64
}

func (t *trial) try(change *pb.AccountChange) error {
	if err := Validate(change); err != nil {
		return err
	}
	account := t.accounts[change.GetAccount()]
	if entry := change.GetEntry(); entry != nil && account != nil {
		return t.tryEntry(account, change)
	}
	if standing := change.GetStanding(); standing != nil {
		if t.user != Accounting {
			return pb.Denied.Errorf("a project's standing follows from its balance: grant it hours, or charge it")
		}
		if account != nil && account.Entries != standing.GetEntries() {
			return pb.Invalid.Errorf("the ledger of %s has changed since its standing was worked out", account.Name)
		}
	} else if change.GetEntry() == nil && !t.isAdmin && !t.rules.IsStaff(t.user) && !t.mayChange(account, change) {
		return pb.Denied.Errorf("only an admin may make this change to account %s; its coordinators may set the shares and mail addresses of its members, and the shares of the accounts below it", change.GetAccount())
	}
	return t.change(change)
}

// mayChange says whether the change is one for a coordinator, or for the member it is about.
func (t *trial) mayChange(account *Account, change *pb.AccountChange) bool {
	if account == nil {
		return false
	}
	if settings := change.GetSet(); settings != nil {
		return settings.Parent == nil && settings.Level == nil && account.Parent.CoordinatedBy(t.user) && t.staysBelow(account.Parent, settings.Shares)
	}
	settings := change.GetSetMember()
	if settings == nil || settings.Coordinator != nil || account.Members[settings.GetUser()] == nil {
		return false
	}
	own := settings.GetUser() == t.user
	return own && settings.Shares == nil || account.CoordinatedBy(t.user) && (own || !settings.GetDefault()) && t.staysBelow(account, settings.Shares)
}

// staysBelow says whether shares set within an account compete only with others that the user
// coordinates. Those within an account whose own shares are "parent" compete further up.
func (t *trial) staysBelow(account *Account, shares *int64) bool {
	for account != nil && account.Shares == FromParent {
		account = account.Parent
	}
	return shares == nil || account.CoordinatedBy(t.user)
}

// Validate checks what can be checked of a change without the book.
func Validate(change *pb.AccountChange) error {
	name := change.GetAccount()
	if err := checkName("an account", name); err != nil {
		return err
	}
	if name == "root" || name == "*" {
		return pb.Invalid.Errorf("%q stands for all accounts: choose another name", name)
	}
	set, member := change.GetSet(), change.GetSetMember()
	for _, text := range []string{set.GetDescription(), member.GetMail(), change.GetEntry().GetNote()} {
		if len(text) > maxText || !isPlain(text) {
			return pb.Invalid.Errorf("account %s: %.40q must be one line of UTF-8 text, of at most %d bytes", name, text, maxText)
		}
	}
	for _, number := range []int64{set.GetShares(), member.GetShares(), int64(set.GetLevel())} {
		if number < FromParent || number > maxShares {
			return pb.Invalid.Errorf("account %s: shares and levels go from 0 to %d, or are \"parent\"; %d is neither", name, int64(maxShares), number)
		}
	}
	if mail := member.GetMail(); mail != "" && !isAddress(mail) {
		return pb.Invalid.Errorf("account %s: %q is not a mail address: write one like ada@example.org", name, mail)
	}
	if member != nil {
		return checkName("a user", member.GetUser())
	}
	return nil
}

func checkName(of, name string) error {
	if name == "" || len(name) > maxName || !isPlain(name) || strings.ContainsAny(name, ",|") || strings.ContainsFunc(name, unicode.IsSpace) {
		return pb.Invalid.Errorf("%.40q cannot name %s: write one word of at most %d bytes, without commas or bars", name, of, maxName)
	}
	return nil
}

func isPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func isAddress(text string) bool {
	local, domain, _ := strings.Cut(text, "@")
	return local != "" && domain != "" && !strings.ContainsAny(local+domain, "@ ,;<>\"")
}
