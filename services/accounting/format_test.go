package accounting

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/ballast-sched/ballast/pkg/listing"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

var keep = flag.String("keep", "", "write this version's database to testdata/NAME.db.gz, for later versions to open")

func keepDatabase(t *testing.T) {
	r := newRig(t, Config{Dir: t.TempDir()}, "[fairshare]\nhalf_life = 0")
	r.Node("node", 4)
	r.Account("physics", "", "ann")
	entry := &pb.LedgerEntry{Kind: pb.EntryKind_ENTRY_KIND_GRANT, Month: 202001, AmountUnitMs: 7, Note: "first"}
	r.ChangeAccounts(&pb.AccountChange{Account: "physics", Change: &pb.AccountChange_Entry{Entry: entry}})
	r.Start(r.Submit("ann", &pb.Request{Account: "physics"}), "node", 2)
	r.runArray("bob", 1500)
	r.commit(1000)
	r.restart()
	r.total()
	r.Pass(state.Second).End(r.Submit("bob", &pb.Request{}), completed) // brings on a checkpoint
	r.commit(1)
	r.total()
	r.stop()
	data, err := os.ReadFile(filepath.Join(r.config.Dir, "accounting", "history.db"))
	must(t, err)
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_, err = out.Write(data)
	must(t, err)
	must(t, out.Close())
	must(t, os.WriteFile(filepath.Join("testdata", *keep+".db.gz"), packed.Bytes(), 0o644))
}

func TestDatabasesOfEarlierVersionsOpenWhole(t *testing.T) {
	if *keep != "" {
		keepDatabase(t)
	}
	kept, err := filepath.Glob("testdata/*.db.gz")
	if err != nil || len(kept) == 0 {
		t.Fatal("there is no database in testdata", err)
	}
	for _, path := range kept {
		database, err := store.Open("", t.TempDir())
		must(t, err)
		defer database.Close()
		packed, err := os.ReadFile(path)
		must(t, err)
		in, err := gzip.NewReader(bytes.NewReader(packed))
		must(t, err)
		data, err := io.ReadAll(in)
		must(t, err)
		must(t, os.WriteFile(database.Name, data, 0o600))
		const want = "1501 steps, task 1499 wrote to /2_3008; 1500000 ms; usage 4502; job 1 runs; 7 granted: first"
		if got := describeDatabase(t, database); got != want {
			t.Errorf("%s:\n got %s\nwant %s", path, got, want)
		}
	}
}

func describeDatabase(t *testing.T, database *store.Store) string {
	_, checkpoint, err := database.Load(t.Context())
	must(t, err)
	b, err := restoreBooks(checkpoint)
	must(t, err)
	var steps []state.Step
	for record, err := range database.History(t.Context(), store.Span{}) {
		must(t, err)
		more, err := stepsOf(record)
		must(t, err)
		steps = append(steps, more...)
	}
	var cpuMs int64
	must(t, database.Usage(t.Context(), &store.UsageFilter{LastDay: 20251231}, func(_ store.UsageKey, usage *store.Usage) { cpuMs += usage[store.CPU] }))
	ledger, err := database.Ledger(t.Context(), "physics")
	must(t, err)
	task := listing.NewPage("", true).Add(&steps[1499])
	return fmt.Sprintf("%d steps, task %d wrote to %s; %d ms; usage %v; job %d runs; %d granted: %s",
		len(steps), task.GetStep(), task.GetDetails().GetLaunch().GetOutput(), cpuMs, b.meter.Tree(b.state.Now).Root.Usage,
		b.state.Nodes[0].Parts[0].Step.Job.ID, b.state.Accounts.Account("physics").Sums[202001].Granted, ledger[0].GetEntry().GetNote())
}
