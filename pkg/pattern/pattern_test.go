package pattern

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
)

var values = Values{Job: 41, Step: 2, ArrayIndex: 7, User: "ann", JobName: "run%j%x", Node: "n1"}

func TestExpand(t *testing.T) {
	for pattern, want := range map[string]string{
		"%u/%x.%n.%N": "ann/run41.2.n1",
		"%5j_%3a.%s":  "00041_007.2",
		"100%% %q %7": "100% %q %7",
		"%":           "%",
		"%999999999j": "00000000000000000041",
	} {
		if got := values.Expand(pattern); got != want {
			t.Errorf("%q gives %q, want %q", pattern, got, want)
		}
	}
}

func FuzzQuotedTextStaysText(f *testing.F) {
	f.Add("50%j %% %3")
	f.Fuzz(func(t *testing.T, text string) {
		values.Expand(text)
		if got := values.Expand(Quote(text)); got != text {
			t.Errorf("%q came back as %q", text, got)
		}
	})
}

func TestPaths(t *testing.T) {
	job := &pb.JobSpec{SubmitDir: "/home/100%j"}
	for _, test := range []struct {
		launch *pb.Launch
		want   Paths
	}{
		{&pb.Launch{Directory: "/scratch"}, Paths{"/scratch", "/dev/null", "/home/100%j/ballast-41.2.out", "/home/100%j/ballast-41.2.out"}},
		{&pb.Launch{Directory: "sub", Input: "../in", Output: "o.%j", Error: "/e"}, Paths{"/home/100%j/sub", "/home/100%j/sub/../in", "/home/100%j/sub/o.41", "/e"}},
	} {
		if got := values.Paths(job, test.launch); got != test.want {
			t.Errorf("%v gives %+v, want %+v", test.launch, got, test.want)
		}
	}
}
