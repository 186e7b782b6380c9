package pmi

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestConversation(t *testing.T) {
	told := make(chan *pb.TaskEvent, 8)
	server := New("space", &pb.TaskLayout{NodeOfRank: []uint32{0, 1, 1}}, 1, func(event *pb.TaskEvent) { told <- event })
	task, ours := net.Pipe()
	finalized := make(chan bool)
	go func() { finalized <- server.Serve(0, ours) }()
	answers := bufio.NewScanner(task)
	expect := func(request, want string) {
		t.Helper()
		if request != "" {
			fmt.Fprintln(task, request)
		}
		if !answers.Scan() || !strings.Contains(answers.Text(), want) {
			t.Fatalf("%q: got %q, want %q", request, answers.Text(), want)
		}
	}
	expect("cmd=init pmi_version=1 pmi_subversion=1", "rc=0")
	expect("cmd=get kvsname=space key=PMI_process_mapping", "value=(vector,(0,1,1),(1,1,2))")
	expect("cmd=put kvsname=space key=mine value=a=b c", "rc=0")
	expect("cmd=put kvsname=space key=long value="+strings.Repeat("x", maxValue+1), "rc=-1")
	expect("cmd=get kvsname=space key=theirs", "rc=-1")
	expect("mcmd=spawn\nnprocs=2\nendcmd", "cmd=spawn_result rc=-1")
	fmt.Fprintln(task, "cmd=barrier_in")
	if started, put, barrier := <-told, <-told, <-told; !started.GetMpiStarted() || put.GetPut().GetValue() != "a=b c" || !barrier.GetBarrier() {
		t.Fatal(started, put, barrier)
	}
	server.Put("theirs", "d")
	server.Release()
	expect("", "cmd=barrier_out")
	expect("cmd=get kvsname=space key=theirs", "value=d")
	expect("cmd=finalize", "finalize_ack")
	if task.Close(); !<-finalized {
		t.Error("not finalized")
	}
}

func TestProcessMapping(t *testing.T) {
	for want, nodes := range map[string][]uint32{
		"(vector,(0,2,2),(2,1,1))": {0, 0, 1, 1, 2},
		"(vector,(0,2,1),(0,2,1))": {0, 1, 0, 1},
		"":                         slices.Repeat([]uint32{0, 1}, 200),
	} {
		if got := processMapping(nodes); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzServe(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=a value=b\ncmd=barrier_in\ncmd=barrier_in\ncmd=abort exitcode=x\ncmd=finalize\n")
	f.Fuzz(func(t *testing.T, requests string) {
		var answers strings.Builder
		New("space", &pb.TaskLayout{NodeOfRank: []uint32{0}}, 1, func(*pb.TaskEvent) {}).Serve(0, struct {
			io.Reader
			io.Writer
		}{strings.NewReader(requests), &answers})
		for answer := range strings.Lines(answers.String()) {
			if !strings.HasPrefix(answer, "cmd=") {
				t.Errorf("%q is no answer", answer)
			}
		}
	})
}
