package journal

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

func accept(job uint64) *wire.Entry { return &wire.Entry{Accepted: []*pb.Attempt{{Job: job}}} }

// messages maps each job held to the message that it ended with.
func messages(j *Journal) map[uint64]string {
	held := map[uint64]string{}
	for id, ended := range j.Held() {
		held[id.Job] = ended.GetReport().GetResult().GetMessage()
	}
	return held
}

func TestReopenedJournalHoldsWhatWasWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	j, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	name, model := j.ID, map[uint64]string{}
	rapid.Check(t, func(t *rapid.T) {
		for range rapid.IntRange(1, 20).Draw(t, "entries") {
			job := rapid.Uint64Range(1, 8).Draw(t, "job")
			entry := accept(job)
			switch model[job] = ""; rapid.IntRange(0, 2).Draw(t, "kind") {
			case 1:
				model[job] = strings.Repeat("x", 1<<rapid.IntRange(0, 16).Draw(t, "size")) // a few fill the file
				entry = &wire.Entry{Ended: []*wire.Ended{{Report: &pb.Report{Attempt: &pb.Attempt{Job: job}, Result: &pb.Result{Message: model[job]}}}}}
			case 2:
				delete(model, job)
				entry = &wire.Entry{Forgotten: entry.GetAccepted()}
			}
			if err := j.Append(entry); err != nil {
				t.Fatal(err)
			}
		}
		data, _ := os.ReadFile(path)
		reopened := &Journal{held: map[wire.ID]*wire.Ended{}}
		if err := reopened.replay(data); err != nil || reopened.ID != name || !maps.Equal(messages(reopened), model) || len(data) > 2<<20 {
			t.Fatalf("%v: %d bytes, holding %d of %d", err, len(data), len(reopened.held), len(model))
		}
	})
}

// sample has jobs 1 and 2 synced, then 3 and 4 not, and returns where each entry starts.
func sample(t testing.TB) (data []byte, starts []int64) {
	path := filepath.Join(t.TempDir(), "journal")
	j, err := Open(path)
	for job := uint64(1); job <= 4 && err == nil; job++ {
		starts = append(starts, j.end)
		err = j.write(accept(job), job <= 2)
	}
	if err == nil {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return data[:j.end+16], starts
}

func TestTornWriteIsToldFromDamage(t *testing.T) {
	whole, starts := sample(t)
	flipped := func(at int64) []byte {
		data := bytes.Clone(whole)
		data[at+frameBytes] ^= 1
		return data
	}
	for want, data := range map[string][]byte{
		"holds 4":              whole,
		"holds 3":              whole[:starts[3]+3],
		"holds 2":              flipped(starts[2]),
		"is damaged at byte":   flipped(starts[1]),
		"damaged at byte 23:":  flipped(23),
		"damaged in its first": nil,
		"from a newer release": bytes.Replace(whole, []byte("journal 1"), []byte("journal 2"), 1),
	} {
		path := filepath.Join(t.TempDir(), "journal")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		j, err := Open(path)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint("holds ", len(j.Held()))
		} else if after, _ := os.ReadFile(path); !bytes.Equal(after, data) || !strings.Contains(got, path) {
			t.Errorf("%s: the file was changed, or is not named", got)
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFirstFormatStillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/format1")
	j := &Journal{held: map[wire.ID]*wire.Ended{}}
	if err != nil || j.replay(data) != nil || !maps.Equal(messages(j), map[uint64]string{1: "", 2: "ended"}) {
		t.Fatal(err, messages(j))
	}
}

func FuzzReplay(f *testing.F) {
	data, _ := sample(f)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if j := (&Journal{held: map[wire.ID]*wire.Ended{}}); j.replay(data) == nil && j.ID == "" {
			t.Error("a journal with no name was accepted")
		}
	})
}
