package hostlist_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/hostlist"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"a[1-2]b[01-02],c": "a1b01 a1b02 a2b01 a2b02 c",
		"n[08-10,3] x\ny,": "n08 n09 n10 n3 x y",
		"n[9-10]-ib":       "n9-ib n10-ib",
		"":                 "",
	} {
		if got, err := hostlist.Expand(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, %v; want %q", list, got, err, want)
		}
	}
	for _, list := range []string{"n[1", "n]", "n[]", "n[3-1]", "n[a]", "n[0-99999999999]", "a[0-2000]b[0-2000]"} {
		if got, err := hostlist.Expand(list); err == nil {
			t.Errorf("%q gave %d hosts, not an error", list, len(got))
		}
	}
}

func TestCompress(t *testing.T) {
	got := hostlist.Compress(strings.Fields("a1 a2 a3 a9 a10 b01 a5 login login c08 c09 c10"))
	if want := "a[1-3,9-10],b01,a5,login,login,c[08-10]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestExpandUndoesCompress(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOf(rapid.StringMatching(`[ab]-?[0189]{0,3}`)).Draw(t, "hosts")
		if rapid.Bool().Draw(t, "sorted") {
			slices.SortFunc(hosts, hostlist.Compare)
		}
		if got, err := hostlist.Expand(hostlist.Compress(hosts)); err != nil || !slices.Equal(got, hosts) {
			t.Fatalf("%s came back as %v, %v", hostlist.Compress(hosts), got, err)
		}
	})
}

func FuzzExpand(f *testing.F) {
	f.Add("a[1-2]b[01-02,7],c")
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := hostlist.Expand(list)
		if err != nil {
			return
		}
		if again, err := hostlist.Expand(hostlist.Compress(hosts)); err != nil || !slices.Equal(again, hosts) {
			t.Fatalf("%q came back as %q, %v", hosts, again, err)
		}
	})
}
