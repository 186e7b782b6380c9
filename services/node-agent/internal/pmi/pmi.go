// Package pmi serves version 1 of the Process Management Interface, through which the ranks of an
// MPICH program find each other. Each node answers its own tasks from a copy of all that has been
// published; the launch's client carries what is new between the nodes at each barrier.
package pmi

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	maxKey, maxValue = 64, 1024
	// maxStored bounds the memory that a launch can take in the starter.
	maxStored = 128 << 20
	// entryBytes is about what the map spends on an entry.
	entryBytes = 64
)

// Server serves the tasks of one launch on one node.
type Server struct {
	name        string
	size, local int
	tell        func(*pb.TaskEvent)

	mu      sync.Mutex
	values  map[string]string
	stored  int
	waiting []io.Writer
}

// New returns a server for local of a layout's tasks. It tells the client through tell, which may wait.
func New(name string, layout *pb.TaskLayout, local int, tell func(*pb.TaskEvent)) *Server {
	s := &Server{name: name, size: len(layout.GetNodeOfRank()), local: local, tell: tell, values: map[string]string{}}
	if mapping := processMapping(layout.GetNodeOfRank()); mapping != "" {
		s.values["PMI_process_mapping"] = mapping
	}
	return s
}

// Put stores a value, and says whether there was room.
func (s *Server) Put(key, value string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(key) > maxKey || len(value) > maxValue || s.stored > maxStored {
		return false
	}
	s.values[key], s.stored = value, s.stored+len(key)+len(value)+entryBytes
	return true
}

// Release lets the tasks at the barrier go on.
func (s *Server) Release() {
	s.mu.Lock()
	waiting := s.waiting
	s.waiting = nil
	s.mu.Unlock()
	for _, task := range waiting {
		go io.WriteString(task, "cmd=barrier_out\n") //nolint:errcheck // the task's exit is reported by itself
	}
}

// Serve answers one task until it hangs up or says something too long, and tells whether it finalized.
func (s *Server) Serve(rank uint32, conn io.ReadWriter) (finalized bool) {
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, 4*maxValue)
	for lines.Scan() {
		request := parse(lines.Text())
		switch request["cmd"] {
		case "init":
			s.tell(&pb.TaskEvent{Rank: rank, Event: &pb.TaskEvent_MpiStarted{MpiStarted: true}})
		case "finalize":
			finalized = true
		case "abort":
			code, _ := strconv.ParseInt(request["exitcode"], 10, 32) // none is no code
			s.tell(&pb.TaskEvent{Rank: rank, Event: &pb.TaskEvent_MpiAbort{MpiAbort: int32(code)}})
			continue
		case "barrier_in":
			if !s.arrive(conn) {
				return finalized
			}
			continue
		case "": // a line within a spawn request, which is refused at its end
			if lines.Text() != "endcmd" {
				continue
			}
		}
		if _, err := io.WriteString(conn, s.answer(rank, request)+"\n"); err != nil {
			break
		}
	}
	return finalized
}

// parse reads words of the form name=value. A value to be stored takes the rest of the line.
func parse(line string) map[string]string {
	words := map[string]string{}
	line, words["value"], _ = strings.Cut(line, " value=")
	for word := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(word, "=")
		words[name] = value
	}
	return words
}

// arrive refuses more arrivals than there are tasks.
func (s *Server) arrive(task io.Writer) bool {
	s.mu.Lock()
	if len(s.waiting) == s.local {
		s.mu.Unlock()
		return false
	}
	s.waiting = append(s.waiting, task)
	last := len(s.waiting) == s.local
	s.mu.Unlock()
	if last {
		s.tell(&pb.TaskEvent{Event: &pb.TaskEvent_Barrier{Barrier: true}})
	}
	return true
}

func (s *Server) answer(rank uint32, request map[string]string) string {
	switch command := request["cmd"]; command {
	case "init":
		if request["pmi_version"] != "1" {
			return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1"
		}
		return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0"
	case "get_maxes":
		return fmt.Sprintf("cmd=maxes kvsname_max=256 keylen_max=%d vallen_max=%d rc=0", maxKey, maxValue)
	case "get_appnum":
		return "cmd=appnum appnum=0 rc=0"
	case "get_my_kvsname":
		return "cmd=my_kvsname kvsname=" + s.name + " rc=0"
	case "get_universe_size":
		return fmt.Sprintf("cmd=universe_size size=%d rc=0", s.size)
	case "put":
		if !s.Put(request["key"], request["value"]) {
			return "cmd=put_result rc=-1 msg=too_large"
		}
		s.tell(&pb.TaskEvent{Rank: rank, Event: &pb.TaskEvent_Put{Put: &pb.KeyValue{Key: request["key"], Value: request["value"]}}})
		return "cmd=put_result rc=0 msg=success"
	case "get":
		s.mu.Lock()
		defer s.mu.Unlock()
		if value, found := s.values[request["key"]]; found {
			return "cmd=get_result rc=0 msg=success value=" + value
		}
		return "cmd=get_result rc=-1 msg=key_not_found value=unknown"
	case "finalize":
		return "cmd=finalize_ack rc=0"
	case "":
		return "cmd=spawn_result rc=-1 msg=use_mpirun_for_this"
	default:
		return "cmd=" + strings.TrimSuffix(command, "_name") + "_result rc=-1 msg=use_mpirun_for_this"
	}
}
