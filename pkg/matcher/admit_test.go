package matcher

import (
	"math"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

const classes = `time_zone = 'UTC'
	default_class = 'short'
	licences = {seat = 2}
	maintenance = [{every = 'first Monday', at = '08:00', duration = '8h'}]
	reservations = {course = {start = '2027-03-02', duration = '2h', groups = ['students']}}
	[classes]
	short = {max_wall_limit = '2h', default_wall_limit = '30m', max_nodes = 3, default_memory_per_task = '100MB'}
	long = {}
	staff = {groups = ['staff']}
	empty = {nodes = 'gone*'}`

func TestAdmitFillsInDefaults(t *testing.T) {
	for _, test := range []struct {
		rules, class, wantClass string
		wall, wantWall          int64
		note                    string
	}{
		{"", "", "No_Class", 0, 86400, "24:00:00"},
		{"", "any", "any", -1, 365 * 86400, ""},
		{classes, "", "short", 0, 1800, "0:30:00"},
		{classes, "short", "short", -1, 7200, ""},
		{classes, "long", "long", 0, 86400, "24:00:00"},
		{"[classes.only]\nmax_wall_limit = '1h'", "", "only", 0, 3600, "1:00:00"},
	} {
		r := &pb.Request{Class: test.class, WallLimitS: test.wall, TotalTasks: 1, CpusPerTask: 1}
		notes, err := Admit(newSite(t, test.rules, nodes(1, 1)...).State, "ada", r)
		if note := strings.Join(notes, ""); err != nil || r.GetClass() != test.wantClass || r.GetWallLimitS() != test.wantWall ||
			!strings.Contains(note, test.note) || (note == "") != (test.note == "") {
			t.Errorf("%+v became %v, with notes %q and error %v", test, r, notes, err)
		}
	}
}

func TestAdmitNamesTheCause(t *testing.T) {
	s := newSite(t, classes, inDomains(2, nodes(8, 4))...)
	s.setMode("node00", pb.NodeMode_NODE_MODE_DOWN)
	for want, change := range map[string]func(*pb.Request){
		"":                                          func(r *pb.Request) { r.MinNodes, r.Requirements = 4, `Machine != "node07"` },
		`no class "lung": name one of`:              func(r *pb.Request) { r.Class = "lung" },
		"may not use class staff":                   func(r *pb.Request) { r.Class = "staff" },
		"class empty has no nodes":                  func(r *pb.Request) { r.Class = "empty" },
		"3:00:00 is over the 2:00:00":               func(r *pb.Request) { r.Class, r.WallLimitS = "short", 3*3600 },
		"4 nodes, and class short allows":           func(r *pb.Request) { r.Class, r.MinNodes = "short", 4 },
		"5 nodes, and any one network domain has 4": func(r *pb.Request) { r.MinNodes = 5 },
		"room for 17 tasks (17 CPUs)":               func(r *pb.Request) { r.MinNodes, r.TasksPerNode, r.TotalTasks = 0, 0, 17 },
		"5 CPUs on one node":                        func(r *pb.Request) { r.CpusPerTask = 5 },
		"4001 MB of memory on one node":             func(r *pb.Request) { r.MemoryPerNodeMb = 4001 },
		"MB of memory on one node":                  func(r *pb.Request) { r.MemoryPerTaskMb, r.TasksPerNode = math.MaxUint64, 4 },
		"CPUs, and class long allows":               func(r *pb.Request) { r.CpusPerTask, r.TasksPerNode = math.MaxUint32, 1<<20 },
		"1 GPUs on one node":                        func(r *pb.Request) { r.GpusPerTask = 1 },
		"3 of seat, and the cluster has 2":          func(r *pb.Request) { r.Resources = []*pb.Amount{{Name: "seat", Count: 3}} },
		"licences are seat":                         func(r *pb.Request) { r.Resources = []*pb.Amount{{Name: "sear", Count: 1}} },
		"such as AIX":                               func(r *pb.Request) { r.Requirements = `(Arch == "R6000") && (OpSys == "AIX43")` },
		"submitting host, arm64":                    func(r *pb.Request) { r.Arch = "arm64" },
		"requirements: at column 1":                 func(r *pb.Request) { r.Requirements = "Speed > 3" },
		"preferences: it ends":                      func(r *pb.Request) { r.Preferences = "Memory >" },
		"between the maintenance":                   func(r *pb.Request) { r.WallLimitS = 40 * 86400 },
		`no reservation "curse"`:                    func(r *pb.Request) { r.Reservation = "curse" },
		"what is left of reservation course":        func(r *pb.Request) { r.Reservation, r.WallLimitS = "course", 3*3600 },
	} {
		_, err := Admit(s.State, "ada", with(inClass("long", perNode(1, 1, 60)), change), "students")
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Admit(s.State, "bob", &pb.Request{Reservation: "course"}, "staff"); pb.AsError(err).GetCode() != pb.Denied {
		t.Errorf("another's reservation gives %v", err)
	}
}

func TestAdmitKeepsANodeRangeWithinTheClass(t *testing.T) {
	r := &pb.Request{MinNodes: 2, MaxNodes: 8, TasksPerNode: 1, CpusPerTask: 1}
	if _, err := Admit(newSite(t, classes, nodes(8, 1)...).State, "ada", r); err != nil || r.GetMaxNodes() != 3 || r.GetMemoryPerTaskMb() != 100 {
		t.Fatalf("got %v, %v", r, err)
	}
}

func TestWithNoNodesAnyJobIsAdmitted(t *testing.T) {
	if _, err := Admit(state.New(state.Options{}), "ada", perNode(1000, 64, 10)); err != nil {
		t.Fatal(err)
	}
}

var wren = &pb.NodeSpec{Name: "wren7.example.org", MemoryMb: 64, DiskKb: 500, Features: []string{"Quiet", "fat"}, Arch: "amd64", Os: "linux"}

var expressions = map[string]bool{
	`(Memory >= 64) && (Machine != {"wren8" "wren9"})`: true,
	`Machine == { "wren9", "wren7" }`:                  true,
	`feature=="quiet"&&Feature!="beta"`:                true,
	`Feature != "fat"`:                                 false,
	`Memory > 64 || Disk <= 500 && Pool == 0`:          true,
	`(Memory == 64 || Disk < 0) && Pool != 0`:          false,
	`!(Memory < 64)`:                                   true,
	`Arch == "x86_64" && OpSys == "Linux2"`:            true,
	`OpSys == "AIX53"`:                                 false,
	`Adapter == "hps_user"`:                            true,
}

func TestExpressions(t *testing.T) {
	for text, want := range expressions {
		if parsed, err := parseExpression(text, policy.Default()); err != nil || parsed.holds(wren) != want {
			t.Errorf("%s is not %v (%v)", text, want, err)
		}
	}
	for text, want := range map[string]string{
		`Memory`:                         "it ends where a comparison",
		`Memory = 64`:                    `column 8: found "="`,
		`Feature == fat`:                 "double quotes",
		`Feature == "fat`:                "not terminated",
		`Machine < "a"`:                  "== or !=",
		`(Memory > 1`:                    "closing bracket",
		`Memory > 1 Disk > 1`:            "&& or ||",
		`Machine == {"a"`:                "it ends",
		strings.Repeat("(", 100_000):     "nested 50 deep",
		strings.Repeat(" ", 1<<20) + "x": "bytes",
	} {
		if _, err := parseExpression(text, policy.Default()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s gives %v, want %q", text, err, want)
		}
	}
}

func FuzzExpression(f *testing.F) {
	for text := range expressions {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseExpression(text, policy.Default())
		negated, negatedErr := parseExpression("!("+text+"\n)", policy.Default())
		if err == nil && negatedErr == nil && parsed.holds(wren) == negated.holds(wren) {
			t.Errorf("%q and its negation agree", text)
		}
	})
}

// A cluster with no nodes admits almost any request, and nodes may come later.
func FuzzAnAdmittedRequestIsPlanned(f *testing.F) {
	f.Add(uint32(2), uint32(3), uint32(2), uint32(0), uint32(0), uint32(1), uint64(100), uint32(0), uint64(1), int64(60), uint8(0))
	f.Add(uint32(0), uint32(0), uint32(0), uint32(1<<30), uint32(7), uint32(1), uint64(1<<63), uint32(1<<31), uint64(1<<62), int64(1<<31), uint8(5))
	f.Fuzz(func(t *testing.T, least, most, each, total, block, threads uint32, memory uint64, gpus uint32, count uint64, wall int64, flags uint8) {
		r := &pb.Request{
			MinNodes: least, MaxNodes: most, TasksPerNode: each, TotalTasks: total, Blocking: block, CpusPerTask: threads, WallLimitS: wall,
			MemoryPerTaskMb: memory, GpusPerTask: gpus, Sharing: pb.Sharing(flags % 3), Class: "long",
			Resources: []*pb.Amount{{Name: []string{"seat", "disk"}[flags/3%2], Count: count, Per: pb.Per(flags / 6 % 3)}},
		}
		s := newSite(t, classes+"\n[[nodes]]\nresources = {disk = 9}\ngpus = 2", nodes(3, 4)...)
		empty := state.New(state.Options{})
		empty.Policy = s.Policy
		if _, err := Admit(empty, "ada", r); err != nil {
			return
		}
		_, refusal := Admit(s.State, "ada", r)
		job := s.submitJob("ada", &pb.JobSpec{Steps: []*pb.StepSpec{{Request: r, Count: 2}}})
		s.wait(24 * state.Hour)
		if first := &job.Steps[0]; first.Phase == state.Waiting {
			s.why(first)
		} else if refusal != nil {
			t.Errorf("%v runs, though it is refused: %v", r, refusal)
		}
	})
}
