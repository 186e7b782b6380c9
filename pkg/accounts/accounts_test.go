package accounts

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

var now = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC).UnixMilli()

// ask takes changes in Protobuf's text form, parted by semicolons.
func ask(t *testing.T, b *Book, user, changes string) error {
	t.Helper()
	request := &pb.AccountChanged{}
	if err := prototext.Unmarshal([]byte("changes{"+strings.ReplaceAll(changes, ";", "} changes{")+"}"), request); err != nil {
		t.Fatal(err)
	}
	fact, err := b.Decide(policy.Default(), user == "root", user, request, now)
	if err == nil {
		err = b.Apply(fact)
	}
	return err
}

func TestWhoMayChangeWhat(t *testing.T) {
	const setUp = `account:"dept" set{}; account:"lab" set{parent:"dept"}; account:"flat" set{shares:-1};
		account:"dept" set_member{user:"head" coordinator:true}; account:"lab" set_member{user:"ann"};
		account:"flat" set_member{user:"fay" coordinator:true}; account:"lab" entry{kind:ENTRY_KIND_GRANT amount_unit_ms:3600000}`
	for _, c := range []struct{ user, changes, refusal string }{
		{"head", `account:"lab" set_member{user:"ann" shares:5 mail:"a@example.org"}; account:"lab" set{shares:3}`, ""},
		{"ann", `account:"lab" set_member{user:"ann" mail:"a@example.org" default:true}`, ""},
		{Accounting, `account:"lab" standing{standing:STANDING_OVERDRAWN entries:1}`, ""},
		{Accounting, `account:"lab" standing{standing:STANDING_SUSPENDED}`, "has changed since"},
		{"root", `account:"lab" standing{entries:1}`, "follows from its balance"},
		{"ann", `account:"lab" set_member{user:"ann" shares:5}`, "only an admin"},
		{"ann", `account:"dept" set_member{user:"ann"}`, "only an admin"},
		{"ann", `account:"mine" set{}`, "only an admin"},
		{"head", `account:"dept" set{shares:9}`, "only an admin"},
		{"head", `account:"lab" set{level:0}`, "only an admin"},
		{"head", `account:"lab" set{parent:""}`, "only an admin"},
		{"head", `account:"lab" set_member{user:"ann" coordinator:true}`, "only an admin"},
		{"head", `account:"lab" remove_member{user:"ann"}`, "only an admin"},
		{"fay", `account:"flat" set_member{user:"fay" shares:1000}`, "only an admin"}, // they would count among the root's
		{"head", `account:"lab" entry{kind:ENTRY_KIND_REFUND amount_unit_ms:1}`, "allocations staff"},
		{"root", `account:"dept" set{parent:"lab"}`, "itself or below it"},
		{"root", `account:"dept" remove{}`, "accounts below it"},
		{"root", `account:"lab" remove{}`, "has a ledger"},
		{"root", `account:"two words" set{}`, "one word"},
		{"root", `account:"root" set{}`, "another name"},
		{"root", `account:"lab" set{description:"a\nb"}`, "one line"},
		{"root", `account:"lab" set_member{user:"ann" mail:"a@b, c@d"}`, "not a mail address"},
		{"root", `account:"lab" set{shares:-2}`, "from 0 to"},
		{"root", `account:"lab"`, "is empty"},
		{"root", `account:"dept" entry{kind:ENTRY_KIND_CHARGE amount_unit_ms:1}`, "grant it hours first"},
		{"root", `account:"lab" entry{kind:ENTRY_KIND_GRANT amount_unit_ms:-3600001}`, "only 1 hours"},
		{"root", `account:"lab" entry{kind:ENTRY_KIND_MOVE amount_unit_ms:1 to_month:202712}`, "name two periods"},
		{"root", `account:"lab" entry{kind:ENTRY_KIND_GRANT amount_unit_ms:1 month:202713}`, "named by a month"},
		{"root", `account:"lab" entry{kind:ENTRY_KIND_GRANT amount_unit_ms:9223372036854775807}`, "at most"},
		{"root", `account:"nowhere" entry{kind:ENTRY_KIND_GRANT amount_unit_ms:1}`, "no account"},
	} {
		b := NewBook()
		if err := ask(t, b, "root", setUp); err != nil {
			t.Fatal(err)
		}
		if err := ask(t, b, c.user, c.changes); (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s asks for %s: got %v, want %q", c.user, c.changes, err, c.refusal)
		}
	}
}

func TestRetryChangesNothingMore(t *testing.T) {
	b := NewBook()
	request := &pb.AccountChanged{IdempotencyKey: "key", Changes: []*pb.AccountChange{{Account: "a", Change: &pb.AccountChange_Set{Set: &pb.AccountSettings{}}}}}
	if err := b.Apply(request); err != nil {
		t.Fatal(err)
	}
	if fact, err := Restore(b.Save()).Decide(policy.Default(), true, "root", request, now); fact != nil || err != nil {
		t.Errorf("the repeat gave %v, %v", fact, err)
	}
}

func drawChange(t *rapid.T) *pb.AccountChange {
	pick := func(names ...string) string { return rapid.SampledFrom(names).Draw(t, "name") }
	user, change := pick("ann", "bob"), &pb.AccountChange{Account: pick("a", "b", "c", "d")}
	switch rapid.IntRange(0, 7).Draw(t, "kind") {
	case 0, 1:
		change.Change = &pb.AccountChange_Set{Set: &pb.AccountSettings{Parent: new(pick("", "", "a", "b"))}}
	case 2:
		change.Change = &pb.AccountChange_Remove{Remove: &pb.AccountRemoval{}}
	case 3:
		change.Change = &pb.AccountChange_RemoveMember{RemoveMember: &pb.MemberRemoval{User: user}}
	case 4:
		change.Change = &pb.AccountChange_Entry{Entry: &pb.LedgerEntry{Kind: pb.EntryKind(rapid.IntRange(1, 4).Draw(t, "entry")), AmountUnitMs: 5, ToMonth: 202801}}
	default:
		change.Change = &pb.AccountChange_SetMember{SetMember: &pb.MemberSettings{User: user, Default: rapid.Bool().Draw(t, "default")}}
	}
	return change
}

func TestDecidingLeavesNoTraceAndSnapshotsLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		live, restored := NewBook(), NewBook()
		for range 60 {
			before := live.Save()
			fact, err := live.Decide(policy.Default(), true, "root", &pb.AccountChanged{Changes: rapid.SliceOfN(rapid.Custom(drawChange), 1, 3).Draw(t, "changes")}, now)
			if !proto.Equal(before, live.Save()) {
				t.Fatalf("deciding changed %v to %v", before, live.Save())
			}
			if err != nil {
				continue
			}
			if restored = Restore(restored.Save()); live.Apply(fact) != nil || restored.Apply(fact) != nil || !proto.Equal(live.Save(), restored.Save()) {
				t.Fatalf("%v gave %v, and after a snapshot %v", fact, live.Save(), restored.Save())
			}
		}
	})
}

func TestCalendar(t *testing.T) {
	halves := &policy.Allocations{PeriodMonths: 6, FirstMonth: 10}
	for month, want := range map[Month]Month{202610: 202610, 202701: 202610, 202703: 202610, 202704: 202704, 202709: 202704} {
		if got := PeriodOf(halves, month); got != want {
			t.Errorf("%v is in the period from %v, want %v", month, got, want)
		}
	}
	if got := Day(20270103).Monday(); got != 20261228 {
		t.Errorf("the week starts on %v", got)
	}
	zone, err := time.LoadLocation("America/Sao_Paulo")
	if err != nil {
		t.Skip("this machine has no time zone data")
	}
	if got := Day(20171015).Start(zone).Format(time.DateTime); got != "2017-10-15 01:00:00" {
		t.Errorf("a day whose midnight was skipped starts at %s", got)
	}
}
