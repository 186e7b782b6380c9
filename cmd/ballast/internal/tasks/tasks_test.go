package tasks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestLinesStayWholeHoweverTheyArrive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stdout, stderr strings.Builder
		o := output{stdout: &stdout, stderr: &stderr, byLine: true, label: func(rank uint32) string { return fmt.Sprint(rank, ":") }}
		sent := map[stream]string{}
		for range rapid.IntRange(0, 30).Draw(t, "chunks") {
			from := stream{rapid.Uint32Range(0, 1).Draw(t, "rank"), rapid.Bool().Draw(t, "error")}
			chunk := rapid.StringOf(rapid.RuneFrom([]rune("ab\n"))).Draw(t, "chunk")
			sent[from] += chunk
			o.add(from, []byte(chunk))
		}
		o.finish(0)
		o.finish(1)
		if err := o.flush(); err != nil {
			t.Fatal(err)
		}
		got := map[stream]string{}
		for isError, text := range map[bool]string{false: stdout.String(), true: stderr.String()} {
			for line := range strings.Lines(text) {
				got[stream{uint32(line[0] - '0'), isError}] += line[2:]
			}
		}
		for from, want := range sent {
			if got[from] != want && got[from] != want+"\n" {
				t.Fatalf("%v: got %q, want %q", from, got[from], want)
			}
		}
	})
}

func TestFileNames(t *testing.T) {
	l := &launch{
		allocation: &allocation{names: pattern.Values{Job: 41, ArrayIndex: 7, User: "ann"}, array: true},
		start:      &pb.TaskStart{Directory: "/d", Layout: &pb.TaskLayout{Number: 3, Nodes: []string{"a", "b"}, NodeOfRank: []uint32{0, 0, 1}}},
	}
	for name, want := range map[string]string{
		"%A_%a_%3t.log": "/d/41_7_002.log true", "/x/%N.%n": "/x/b.1 true", "%u.%s": "/d/ann.3 false",
		"%J": "/d/41_7.3 false", "100%%t%": "/d/100%t% false", `\%t`: "/d/%t false", "none": "/dev/null false",
	} {
		if path, varies := l.fileName(name, 2); fmt.Sprint(path, " ", varies) != want {
			t.Errorf("%s: got %s %v, want %s", name, path, varies, want)
		}
	}
}

func TestPoeTakesOnlyItsOwnFlags(t *testing.T) {
	options, command, err := parsePoe(strings.Fields("-nodes 2 model -v -procs 4 in -- -procs 9"))
	if err != nil || options["nodes"]+options["procs"] != "24" || !slices.Equal(command, strings.Fields("model -v in -procs 9")) {
		t.Error(options, command, err)
	}
	for _, args := range []string{"-porcs 4 model", "model -procs"} {
		if _, _, err := parsePoe(strings.Fields(args)); err == nil {
			t.Errorf("%s was accepted", args)
		}
	}
}
