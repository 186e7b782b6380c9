package policy

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

const sitePolicy = `admins = ["ops"]
time_zone = "Europe/Berlin"
default_class = "short"

[licences]
seat = 4

[scheduler]
backfill = "bestfit"
reservation_depth = "all"
node_availability = "UTILIZED"

[classes.short]
max_wall_limit = "1:30:00"
exclude_users = ["eve"]

[classes.fat]
features = ["fat"]
groups = ["physics"]
max_wall_limit = "1d12h"

[[nodes]]
reserve_memory = "2GB"

[[nodes]]
names = "node[08-11]"
reserve_memory = "1.5GiB"
features = ["fat"]
resources = { ssd = 2 }

[[maintenance]]
every = "second Monday of the month"
at = "08:00"
duration = "9h"

[reservations.course]
start = 2027-03-01T09:00:00
end = "2027-03-01 17:00"
groups = ["students"]
`

func mustParse(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestParseReadsASite(t *testing.T) {
	p := mustParse(t, sitePolicy)
	if want := (Scheduler{Backfill: BestFit, ReservationDepth: All, NodeAvailability: Combined}); p.Scheduler != want {
		t.Errorf("scheduler is %+v", p.Scheduler)
	}
	short, fat := p.Classes["short"], p.Classes["fat"]
	if short.MaxWallLimit.Seconds() != 5400 || fat.MaxWallLimit.Std() != 36*time.Hour || p.AllowRoot || p.MaxRequeues != 5 {
		t.Errorf("got %+v, %+v, %+v", short, fat, p)
	}
	if short.Admits("eve", "") || !short.Admits("ada", "") || fat.Admits("ada", "", "biology") || !fat.Admits("ada", "", "biology", "physics") {
		t.Error("the classes admit the wrong users")
	}
	registered := &pb.NodeSpec{Name: "node09", MemoryMb: 4096, Features: []string{"ib"}}
	want := &pb.NodeSpec{Name: "node09", MemoryMb: 2560, Features: []string{"ib", "fat"}, Resources: []*pb.Amount{{Name: "ssd", Count: 2}}}
	if offer := p.Offer(registered); !proto.Equal(offer, want) || !fat.Has(offer) || fat.Has(registered) || registered.GetMemoryMb() != 4096 {
		t.Errorf("the offer is %v", offer)
	}
	if offer := p.Offer(&pb.NodeSpec{Name: "small", MemoryMb: 1000}); offer.GetMemoryMb() != 0 {
		t.Errorf("a node smaller than the reserve offers %v", offer)
	}
	if start, end, _ := p.Reservations["course"].Next(time.Time{}, p.Location()); start.UTC().Hour() != 8 || end.Sub(start) != 8*time.Hour {
		t.Errorf("the reservation runs from %v to %v", start, end)
	}
}

func TestOnlyAClusterWithNoPolicyLetsRootSubmit(t *testing.T) {
	if !mustParse(t, "").AllowRoot || mustParse(t, "# nothing yet\n").AllowRoot || !mustParse(t, "allow_root = true").AllowRoot {
		t.Error("allow_root is wrong")
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := mustParse(t, sitePolicy)
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(sitePolicy, "\n", "\r\n"),
		"letter case":  strings.NewReplacer("backfill", "Backfill", "[scheduler]", "[SCHEDULER]", "Monday", "MONDAY", "GB", "gb").Replace(sitePolicy),
	} {
		p := mustParse(t, text)
		if p.Text = clean.Text; !reflect.DeepEqual(p, clean) {
			t.Errorf("%s changes the policy", name)
		}
	}
}

func TestProblemsNameTheLineAndTheRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"\n[scheduler]\nbackfil = 'NONE'":                       "line 3: scheduler.backfil: no such setting; this table has accumulate_for, backfill,",
		"[scheduler]\r\nbackfill = 'WORSTFIT'":                  `line 2: scheduler.backfill: "WORSTFIT" is not one of FIRSTFIT, BESTFIT, GREEDY, NONE`,
		"[scheduler]\nreservation_depth = -1":                   `line 2: scheduler.reservation_depth: "-1" is not a depth`,
		"[scheduler]\nbackfill = 7":                             `line 2: scheduler.backfill: "7" is not one of`,
		"[scheduler]\n\naccumulate_for = '1h'":                  "line 3: scheduler.accumulate_for: set defer_for too",
		"admins = 'ada'":                                        "line 1: admins: the value must be a list",
		"max_requeues = 'five'":                                 "line 1: max_requeues: the value must be a whole number",
		"[classes.a]\nnodes = ['n1']":                           "line 2: classes.a.nodes: the value must be text",
		"[classes.a]\nnodes = 'n[3-1]'":                         `line 2: classes.a.nodes: "n[3-1]" is not a set of nodes`,
		"[classes.a]\nmax_wall_limit = '1:30'":                  `line 2: classes.a.max_wall_limit: "1:30" is not a length of time`,
		"[classes.a]\nmax_wall_limit=60\ndefault_wall_limit=61": "line 3: classes.a.default_wall_limit: 1m1s is over",
		"default_class = 'b'\n[classes.a]":                      `line 1: default_class: there is no class "b"`,
		"[[nodes]]\nreserve_memory = 4096":                      "line 2: nodes.reserve_memory: \"4096\" is not an amount of memory: write it with a unit",
		"[[nodes]]\n[[nodes]]\n\nopen = ['Sat']":                "line 4: nodes.1.open: a time of day needs the site's zone",
		"[[nodes]]\nopen = ['weekends']":                        "line 2: nodes.open: \"weekends\" are not hours",
		"licences = {a = 1}\n[[nodes]]\nresources = {a = 1}":    "line 3: nodes.0.resources: \"a\" is also under [licences]",
		"time_zone = 'Berlin'":                                  `line 1: time_zone: "Berlin" is not a known time zone`,
		"[[maintenance]]\nevery = 'fifth Monday'":               `line 2: maintenance.every: "fifth Monday" is not a set of days`,
		"\n[[maintenance]]\nevery = 'Monday'":                   "line 2: maintenance.0: say how long it lasts",
		"[[maintenance]]\n\nstart = '1 March'":                  `line 3: maintenance.start: "1 March" is not a date and time`,
		"[reservations.r]\nstart = 2027-03-01":                  "line 1: reservations.r: say whose it is",
		"[[preemption.rules]]\nclass = 'a'":                     "line 1: preemption.rules.0: name the victim_classes",
		"\n\n[classes":                                          "line 3",
		"#" + strings.Repeat("x", MaxSize):                      "at most 524288 are allowed",

		"[[preemption.rules]]\nclass = 'a'\nvictim_classes = ['b']\n[[preemption.rules]]\nclass = 'b'\nvictim_classes = ['a']": "line 4: preemption.rules.1: its victims may in turn",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q gives\n\t%v, want\n\t%s", text, err, want)
		}
	}
}

func TestAllProblemsAreReportedInOrder(t *testing.T) {
	_, err := Parse("time_zone = 'Mars'\nadmin = []\n[classes.a]\nsize = 1")
	if problems, _ := errors.AsType[Problems](err); len(problems) != 3 || problems[0].Line != 1 || problems[2].Line != 4 {
		t.Errorf("got %v", err)
	}
}

func TestNodeNames(t *testing.T) {
	var names NodeNames
	if err := names.UnmarshalText([]byte("login1, node[008-012,100] n[8-12] r[1-2]c[1-2]  gpu*a")); err != nil {
		t.Fatal(err)
	}
	for want, list := range map[bool]string{
		true:  "login1 node008 node012 node100 n8 n10 r2c1 gpua gpu-17a",
		false: "login login10 node8 node013 node0100 n08 n7 n13 n9x r3c1 gpu17",
	} {
		for name := range strings.FieldsSeq(list) {
			if names.Match(name) != want {
				t.Errorf("Match(%q) is not %v", name, want)
			}
		}
	}
}

func TestPeriodsFollowTheSitesClock(t *testing.T) {
	berlin, _ := time.LoadLocation("Europe/Berlin")
	const layout = "2006-01-02 15:04"
	for _, test := range []struct{ hours, after, start, end string }{
		{"second Monday of the month 08:00-17:00", "2027-03-01 00:00", "2027-03-08 08:00", "2027-03-08 17:00"},
		{"second Monday of the month 08:00-17:00", "2027-03-08 17:00", "2027-04-12 08:00", "2027-04-12 17:00"},
		{"last Friday", "2027-02-01 00:00", "2027-02-26 00:00", "2027-02-27 00:00"},
		{"1st Sun", "2027-02-08 00:00", "2027-03-07 00:00", "2027-03-08 00:00"},
		{"Fri-Mon 18:00-08:00", "2027-03-28 01:00", "2027-03-27 18:00", "2027-03-28 08:00"}, // the clocks go forward
		{"Mon-Fri 18:00-08:00", "2027-03-06 08:00", "2027-03-08 18:00", "2027-03-09 08:00"},
		{"22:00 - 06:00", "2027-03-06 12:00", "2027-03-06 22:00", "2027-03-07 06:00"},
	} {
		var hours Hours
		if err := hours.UnmarshalText([]byte(test.hours)); err != nil {
			t.Fatal(err)
		}
		after, _ := time.ParseInLocation(layout, test.after, berlin)
		if start, end, ok := hours.Next(after, berlin); !ok || start.Format(layout) != test.start || end.Format(layout) != test.end {
			t.Errorf("%+v: got %v to %v", test, start, end)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sitePolicy)
	f.Add("time_zone='UTC'\n[[nodes]]\nopen=['Mon-Fri 18:00-08:00']\n[[preemption.rules]]\nclass='a'\nvictim_qos=['b']")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse(text)
		if problems, ok := errors.AsType[Problems](err); err != nil && (!ok || problems[len(problems)-1].Line > 1+strings.Count(text, "\n")) {
			t.Fatalf("got %v", err)
		} else if err != nil {
			return
		}
		p.Offer(&pb.NodeSpec{Name: "node09"})
		for _, maintenance := range p.Maintenance {
			if start, end, ok := maintenance.Next(time.Unix(1.8e9, 0), p.Location()); ok && !end.After(start) {
				t.Errorf("maintenance runs from %v to %v", start, end)
			}
		}
	})
}

func TestTheManualsExampleIsValid(t *testing.T) {
	manual, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(manual), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	if p := mustParse(t, example); len(p.Classes) != 2 || len(p.Preemption.Rules) != 1 {
		t.Errorf("it reads as %+v", p)
	}
}
