package submit

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/state/statetest"
)

func TestAStretchIsThatOfTheWholeListSorted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		story := statetest.New(t, "")
		story.Node("node", 1000)
		for range 60 {
			story.Random(t, func() (string, *pb.Request) {
				return rapid.SampledFrom([]string{"Ann", "bob"}).Draw(t, "user"), &pb.Request{WallLimitS: rapid.Int64Range(1, 5).Draw(t, "limit")}
			})
		}
		request := &pb.BrowseRequest{
			Selection: &pb.Selection{States: []pb.StepState{pb.StepState_STEP_STATE_QUEUED}}, Order: pb.StepOrder_STEP_ORDER_WALL_LIMIT,
			Descending: rapid.Bool().Draw(t, "descending"), Offset: rapid.Uint32Range(0, 6).Draw(t, "offset"), Limit: rapid.Uint32Range(1, 4).Draw(t, "rows"),
		}
		anns := slices.Collect(story.State.Select(state.Query{Selection: &pb.Selection{Users: []string{"Ann"}}, IncludeEnded: true}))
		all := slices.DeleteFunc(slices.Clone(anns), func(step *state.Step) bool { return step.State() != pb.StepState_STEP_STATE_QUEUED })
		slices.SortStableFunc(all, func(a, b *state.Step) int { return cmp.Compare(a.WallLimit(), b.WallLimit()) })
		if request.GetDescending() {
			slices.Reverse(all)
		}
		want := all[min(int(request.GetOffset()), len(all)):min(int(request.GetOffset()+request.GetLimit()), len(all))]
		words, _ := searchFor(" JOB  aN ")
		counts := &pb.BrowseResponse{}
		if got := stretch(story.State, "", request, words, counts); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		counted := 0
		for _, steps := range counts.GetByState() {
			counted += int(steps)
		}
		if int(counts.GetMatched()) != len(all) || counted != len(anns) {
			t.Fatalf("counted %v, of %d steps with %d queued", counts, len(anns), len(all))
		}
	})
}

func TestAScheduleKeepsEveryCPUWhenItMergesRows(t *testing.T) {
	const nodes, cpus = 500, 40
	story := statetest.New(t, "")
	for n := range nodes {
		name := fmt.Sprintf("node%03d", n)
		story.Node(name, cpus)
		for i := range cpus {
			story.Start(story.Submit([]string{"ann", "bob"}[i%2], &pb.Request{WallLimitS: int64(1 + (n*cpus+i)*7919%100_000)}), name, 1)
		}
	}
	p := newPicture("ann", story.Now, usualSpanS)
	p.addNodes(story.State, 0, byDomain(story.State))
	var all, mine uint32
	for _, row := range p.rows {
		p.finish(row)
		if len(row.GetBlocks()) > 2*timeColumns {
			t.Errorf("a row has %d blocks", len(row.GetBlocks()))
		}
		for _, block := range row.GetBlocks() {
			if all += block.GetCpus(); block.GetMine() {
				mine += block.GetCpus()
			}
		}
	}
	if len(p.rows) > scheduleRows || all != nodes*cpus || mine != all/2 {
		t.Errorf("%d rows show %d CPUs, %d of them the caller's", len(p.rows), all, mine)
	}
}

func BenchmarkViews(b *testing.B) {
	story := statetest.New(b, "")
	for n := range 100_000 {
		name := fmt.Sprintf("node%05d", n%10_000)
		if n < 10_000 {
			story.Node(name, 32)
		}
		if step := story.Submit(fmt.Sprint("user", n%500), &pb.Request{WallLimitS: int64(1 + n*7919%100_000)}); n < 80_000 {
			story.Start(step, name, 4)
		}
	}
	b.Run("browse", func(b *testing.B) {
		for b.Loop() {
			stretch(story.State, "", &pb.BrowseRequest{Descending: true}, nil, &pb.BrowseResponse{})
		}
	})
	b.Run("schedule", func(b *testing.B) {
		for b.Loop() {
			p := newPicture("", story.Now, usualSpanS)
			p.addNodes(story.State, 0, byDomain(story.State))
			for _, row := range p.rows {
				p.finish(row)
			}
		}
	})
}
