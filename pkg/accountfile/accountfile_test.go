package accountfile

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

const sample = "account,parent,user,shares,coordinator,mail,period,hours\n" +
	"optics,,ann,2,yes,ann@example.org,,\n" +
	"optics,physics,,3,,,2027-05,1.5k\n" +
	"physics,root,,parent,,,,\n"

func read(text string, present ...*pb.AccountInfo) ([]*pb.AccountChange, error) {
	return Read("f.csv", strings.NewReader(text), &pb.AccountsResponse{Period: 202610, PeriodMonths: 6, Accounts: present})
}

func TestLoadingAgainChangesOnlyWhatDiffers(t *testing.T) {
	changes, err := read(sample)
	book := accounts.NewBook()
	if err != nil || book.Apply(&pb.AccountChanged{Changes: changes}) != nil {
		t.Fatal(changes, err)
	}
	optics := book.Account("optics")
	if ann := optics.Members["ann"]; optics.Parent.Shares != accounts.FromParent || optics.Shares != 3 || ann.Shares != 2 || !ann.Coordinator ||
		ann.Mail != "ann@example.org" || optics.Sums[202704].Granted != 1500*accounts.Hour {
		t.Errorf("the book is %v", book.Save())
	}
	present := book.Save().GetAccounts()
	if again, err := read(sample, present...); len(again) != 0 || err != nil {
		t.Errorf("the same file again gives %v, %v", again, err)
	}
	if less, err := read(strings.Replace(sample, "1.5k", "1000", 1), present...); err != nil || len(less) != 1 || less[0].GetEntry().GetAmountUnitMs() != -500*accounts.Hour {
		t.Errorf("a smaller total gives %v, %v", less, err)
	}
}

func TestHoweverItWasSaved(t *testing.T) {
	want, _ := read(sample)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(sample, ",", "\t"))
	header, _, _ := strings.Cut(sample, "\n")
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), "CR": strings.ReplaceAll(sample, "\n", "\r"), "UTF-16 with tabs": utf16,
		"semicolons": strings.ReplaceAll(sample, ",", ";"), "blanks": strings.ReplaceAll(sample, ",", " , "),
		"empty rows and a comment": "# a, b; c\n\n" + strings.ReplaceAll(sample, "\n", "\n,,,\n\n"),
		"capitals":                 strings.NewReplacer(header, strings.ToUpper(header), "yes", "TRUE").Replace(sample),
		"the header again":         sample + header, "shares with decimals": strings.Replace(sample, ",2,", ",2.0,", 1),
	} {
		got, err := read(text)
		if err != nil || !slices.EqualFunc(got, want, func(a, b *pb.AccountChange) bool { return proto.Equal(a, b) }) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestFaultsNameTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"":                                               "the file is empty",
		"acount,user":                                    "f.csv:1: the first row is the header, and \"acount\" is not one of",
		"account,hours\na,5\nTotal,5":                    "f.csv:3: \"Total\" looks like",
		"user,shares":                                    "no account column",
		"account,user\nphysic,ann":                       "f.csv:2: there is no account \"physic\"",
		"account,shares\na,many":                         "f.csv:2: shares: \"many\"",
		"account,shares\na,1\n\na,2":                     "f.csv:4: line 2 has already set the shares of a",
		"account,hours\na,1.500":                         "could be read two ways",
		"account,hours\na,1,500":                         "no heading",
		"account;hours\na;1,5":                           "not a number of hours",
		"account,hours\na,NaN":                           "not a number of hours",
		"account,period,hours\na,4/1/27,5":               "not a month",
		"account,user,hours\na,,\na,ann,5":               "f.csv:3: hours does not belong",
		"account,user,mail\na,,\na,ann,ann":              "not a mail address",
		"account,description\na,\"open":                  "f.csv:2:",
		"account,period,hours\na,2027-04,5\na,2027-09,6": "already set the hours of a for the period from 2027-04",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestHoursReadBackExactly(t *testing.T) {
	for _, amount := range []int64{1, 3600, 1_125 * 3600, 25_000*accounts.Hour + 1} {
		if got, err := ParseHours(FormatHours(amount)); got != amount || err != nil {
			t.Errorf("%d came back as %d, %v", amount, got, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		changes, err := read(text)
		if err != nil || len(changes) == 0 {
			return
		}
		_, err = accounts.NewBook().Decide(policy.Default(), true, "root", &pb.AccountChanged{Changes: changes}, 1e12)
		if err != nil && pb.AsError(err).GetCode() == pb.NotFound {
			t.Errorf("a file that was accepted names a missing account: %v", err)
		}
	})
}
