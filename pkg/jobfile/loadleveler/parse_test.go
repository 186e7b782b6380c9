package loadleveler

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func parse(text string) (*jobfile.Job, error) {
	file, err := jobfile.Decode("job.cmd", []byte(text))
	if err != nil {
		return nil, err
	}
	return Parse(file, Submitter{
		Dir: "/here", Now: time.Date(2030, 6, 1, 12, 0, 0, 0, time.UTC),
		Macro:    func(name string) (string, error) { return "<" + name + ">", nil },
		Variable: func(name string) (string, bool) { return "100%", name == "SET" },
		Limit:    func(pb.LimitKind) (int64, int64) { return 900, 800 },
	})
}

// statements makes a file of statements that have bars between them.
func statements(list string) string { return "#@ " + strings.ReplaceAll(list, " | ", "\n#@ ") + "\n" }

func mustParse(t testing.TB, text string) *jobfile.Job {
	t.Helper()
	job, err := parse(text)
	if err != nil {
		t.Fatalf("%.200q: %v", text, err)
	}
	return job
}

// eachStep undoes the collapse of equal steps.
func eachStep(job *jobfile.Job) (steps []*pb.StepSpec) {
	for _, step := range job.Spec.GetSteps() {
		steps = append(steps, slices.Repeat([]*pb.StepSpec{step}, int(step.GetCount()))...)
	}
	return steps
}

func readFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func span[N uint32 | uint64](least, most N) string {
	switch least {
	case 0:
		return "any"
	case most:
		return fmt.Sprint(least)
	}
	return fmt.Sprintf("%d,%d", least, most)
}

func TestExampleFiles(t *testing.T) {
	orDash := func(text string) string { return cmp.Or(strings.TrimPrefix(text, "0"), "-") }
	for _, row := range strings.Split(strings.TrimSpace(readFile(t, "testdata/expected.tsv")), "\n")[1:] {
		want := strings.Split(row, "\t")
		clean := readFile(t, "testdata/"+want[0])
		for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean), strings.ReplaceAll(clean, " ", "\u00a0")} {
			job, err := parse(text)
			if (err != nil) != (want[1] == "refused") {
				t.Fatalf("%s should be %s: %v", want[0], want[1], err)
			}
			if err != nil {
				continue
			}
			number, _ := strconv.Atoi(want[3])
			step := eachStep(job)[number]
			r := step.GetRequest()
			got := []string{
				fmt.Sprint(job.Spec.StepCount()), want[3], cmp.Or(step.GetName(), want[3]), cmp.Or(r.GetClass(), DefaultClass), span(Nodes(r)), span(Tasks(r)),
				fmt.Sprint(max(r.GetCpusPerTask(), 1)), orDash(fmt.Sprint(r.GetMemoryPerTaskMb())), orDash(fmt.Sprint(r.GetWallLimitS())),
				orDash(strings.NewReplacer(" ", "", "(", "", ")", "").Replace(step.GetDependencyText())),
			}
			if !slices.Equal(got, want[2:12]) {
				t.Errorf("%s: got %v, want %v", want[0], got, want[2:12])
			}
		}
	}
}

func TestKeywords(t *testing.T) {
	const oneTask = " min_nodes:1 max_nodes:1 tasks_per_node:1 "
	for _, c := range []struct{ statements, step, request, launch string }{
		{`account_no = a1 | group = g | ll_res_id = r.1 | node_usage = NOT_SHARED`, ``, `account:"a1" group:"g" reservation:"r.1" sharing:SHARING_EXCLUSIVE`, ``},
		{`comment = "a # b" # c | restart = NO | hold = usersys | user_priority = 0`, `comment:"a # b" no_requeue:true user_hold:true system_hold:true user_priority:0`, ``, ``},
		{`comment = Ann's run # note | hold = system | checkpoint = no`, `comment:"Ann's run" system_hold:true`, ``, ``},
		{`stepname = first | comment = $(step_name) $(Process) $(class)`, `name:"first" comment:"first 0 No_Class"`, ``, ``},
		{`startdate = 6/2/30 8:05`, `start_after_ms:1906617900000`, ``, ``},
		{`startdate = 13:00:01`, `start_after_ms:1906549201000`, ``, ``},
		{`startdate = 03/14/97 06:30 | notify_user = a@b`, ``, ``, ``},
		{`notification = Error | notify_user = $(user)@b, c`, `mail{on_failure:true to:["<user>@b","c"]}`, ``, ``},
		{`notification = complete`, `mail{on_failure:true on_success:true}`, ``, ``},
		{`output = 50%.$(JobID).$(stepid) | error = $(output) | initialdir = ~/x | input = $HOME/i`, ``, ``, `output:"50%%.%j.%s" error:"50%%.%j.%s" directory:"<home>/x" input:"$HOME/i"`},
		{`executable = /bin/a.out | arguments = -n "two words" '$(ls -t)' $(base_executable) | shell = /bin/csh`, ``, ``, `executable:"/bin/a.out" arguments:["-n","two words","$(ls -t)","a.out"]`},
		{`executable = ./job.cmd | arguments = " " | shell = /usr/bin/env bash`, ``, ``, `shell:["/usr/bin/env","bash"]`},
		{`environment = A=0 | environment = copy_all; $SET; $UNSET; !OUT; B = "x;y" ; C=d=$(jobid);`, ``, ``, `inherit_environment:true environment:["SET=100%%","OUT","B=x;y","C=d=%j"]`},
		{`wall_clock_limit = 1:5:00.6 , 60:00`, ``, `wall_limit_s:3901`, `soft_wall_limit_s:3600`},
		{`wall_clock_limit = UNLIMITED`, ``, `wall_limit_s:-1`, ``},
		{`wall_clock_limit = 1+00:00:10`, ``, `wall_limit_s:86410`, ``},
		{`cpu_limit = ,20 | stack_limit = 1kw | core_limit = 0 | nofile_limit = copy,copy`, ``, ``,
			`limits:[{kind:LIMIT_KIND_CPU soft:20},{kind:LIMIT_KIND_STACK hard:4096 soft:4096},{kind:LIMIT_KIND_CORE hard:0 soft:0},{kind:LIMIT_KIND_NOFILE hard:900 soft:800}]`},
		{`data_limit = 5,unlimited`, ``, ``, `limits{kind:LIMIT_KIND_DATA hard:5 soft:5}`},
		{`resources=consumablecpus(2)ConsumableMemory(0.1kb) GPUs(1) abaqus(3) | step_resources = matlab(1)`, ``,
			`cpus_per_task:2 memory_per_task_mb:1 gpus_per_task:1 resources:[{name:"abaqus" count:3 per:PER_TASK},{name:"matlab" count:1}]`, ``},
		{`node_resources = ConsumableCpus (8) ConsumableMemory (1 GB)`, ``, `cpus_per_task:8 memory_per_node_mb:1024`, ``},
		{`task_affinity = core | parallel_threads = 4`, `hints{name:"task_affinity" value:"core"}`, `cpus_per_task:1`, `environment:"OMP_NUM_THREADS=4"`},
		{`requirements = network.MPI = css0,not_shared,US`, `hints{name:"network.mpi" value:"css0,not_shared,US"}`, ``, ``},
		{`requirements = Feature == "a#b" | preferences = Memory > 1`, ``, `requirements:'Feature == "a#b"' preferences:"Memory > 1"`, ``},
	} {
		want := &pb.StepSpec{}
		if err := prototext.Unmarshal([]byte("count:1 "+c.step+" request{"+oneTask+c.request+"} launch{"+c.launch+"}"), want); err != nil {
			t.Fatal(err)
		}
		if got := mustParse(t, statements(c.statements+" | queue")).Spec.GetSteps()[0]; !proto.Equal(got, want) {
			t.Errorf("%s\n got %v\nwant %v", c.statements, got, want)
		}
	}
}

func TestLayouts(t *testing.T) {
	for list, text := range map[string]string{
		"node = ,4 | tasks_per_node = 2":                       "min_nodes:1 max_nodes:4 tasks_per_node:2",
		"node = 3,":                                            "min_nodes:3 max_nodes:3 tasks_per_node:1",
		"node = 3 | total_tasks = 14":                          "min_nodes:3 max_nodes:3 total_tasks:14",
		"tasks_per_node = 4 | total_tasks = 9":                 "min_nodes:3 max_nodes:3 total_tasks:9",
		"total_tasks = 9 | blocking = 4":                       "total_tasks:9 blocking:4",
		"total_tasks = 8 | blocking = unlimited | node = 2":    "min_nodes:2 max_nodes:2 total_tasks:8",
		"min_processors = 2 | max_processors = 5":              "min_nodes:2 max_nodes:5 tasks_per_node:1",
		"node = 3 | tasks_per_node = 4 | first_node_tasks = 1": "node_tasks:[1,4,4]",
		"task_geometry = { (2, 0)(1) }":                        "node_tasks:[2,1]",
	} {
		want := &pb.Request{}
		if err := prototext.Unmarshal([]byte(text), want); err != nil {
			t.Fatal(err)
		}
		step := mustParse(t, statements("job_type = pvm3 | "+list+" | queue")).Spec.GetSteps()[0]
		if !proto.Equal(step.GetRequest(), want) || !step.GetLaunch().GetParallel() {
			t.Errorf("%s: got %v", list, step)
		}
	}
}

func TestAndBindsTighterThanOr(t *testing.T) {
	job := mustParse(t, statements("step_name = a | queue | step_name = b | queue | dependency = a<=-1 || ((b != cc_notrun)) && 0>2 | queue"))
	want := &pb.Condition{}
	if err := prototext.Unmarshal([]byte(`any{of{step_code{comparison:COMPARISON_LESS_OR_EQUAL value:-1}} of{all{
		of{step_code{step:1 comparison:COMPARISON_NOT_EQUAL value:1002}} of{step_code{comparison:COMPARISON_GREATER value:2}}}}}`), want); err != nil {
		t.Fatal(err)
	}
	if got := job.Spec.GetSteps()[2].GetDependency(); !proto.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestRefusals(t *testing.T) {
	doubling := "m0 = "
	for i := range 30 {
		doubling += fmt.Sprintf(" | m%d = $(m%d)$(m%[2]d)", i+1, i)
	}
	many := "class = a"
	for i := range MaxKeywords {
		many += fmt.Sprintf(" | k%d = 1", i)
	}
	for _, c := range [][2]string{
		{"class short", ":1: class lacks its equals sign"},
		{"wall clock limit = 5", "did you mean wall_clock_limit?"},
		{"queu", ":1: queu is not a keyword; did you mean queue?"},
		{"class = a\n\x1b[32m# @ node = 2\x1b[0m", ":2: a terminal's colour codes"},
		{"queue 5", ":1: queue takes nothing"},
		{"job_type = paralel", "did you mean parallel?"},
		{"job_type = serial | node = 2", ":2: node: asks for 2 tasks"},
		{"task_geometry = {(0)}", "a serial step has one task"},
		{"job_type = parallel | task_geometry = {(0,0)}", "task id 0 is given twice"},
		{"job_type = parallel | node = 1 | task_geometry = {(0)}", ":3: task_geometry: cannot be given with node (line 2)"},
		{"node = 2,4 | total_tasks = 8", "range of nodes"},
		{"node = 4,2", "is above the most"},
		{"node = 0", `"0" is not a whole number from 1`},
		{"node = 4 | total_tasks = 2", "nodes empty"},
		{"blocking = 2", "needs total_tasks"},
		{"wall_clock_limit = 0", "at least a second"},
		{"wall_clock_limit = 1:00:00:00", "is not a time"},
		{"wall_clock_limit = 1.5:00", "is not a time"},
		{"resources = ConsumableCpu(2)", "did you mean ConsumableCpus?"},
		{"resources = ConsumableMemory(0)", "above zero"},
		{"environment = COPY_ALL A=1", "with semicolons between them"},
		{"startdate = 25/12/2030 10:00", "month first"},
		{"user_priority = 101", "from 0 to 100"},
		{"checkpoint = interval", ":1: checkpoint: Ballast does not have this feature"},
		{`arguments = "open`, "open quote"},
		{"step_name = a | queue | step_name = a", ":3: step_name: an earlier step"},
		{"step_name = 1st", "cannot name a step"},
		{"step_name = a | dependency = a == 0", "a is not an earlier step"},
		{"step_name = build | queue | dependency = biuld == 0", "did you mean build?"},
		{"step_name = a | queue | dependency = a = 0", "expected one of =="},
		{"step_name = a | queue | dependency = (a == 0", "expected a closing bracket"},
		{"queue | dependency = " + strings.Repeat("(", 1e6), "nest at most 32 deep"},
		{`comment = a \ | class = b`, ":2: line 1 ends in a backslash"},
		{"output = $(error) | error = $(output)", "refer to themselves"},
		{doubling + " | comment = $(m30)", "more than 64 MiB"},
		{"node = 2000000000 | first_node_tasks = 1", "more than 64 MiB"},
		{many, "at most 500 different keywords"},
	} {
		if _, err := parse(statements(c[0] + " | queue")); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.80s: got %v, want %s", c[0], err, c[1])
		}
	}
}

func TestWarningsComeOnce(t *testing.T) {
	for list, want := range map[string]string{
		"wall_clock_limt = 5":            "did you mean wall_clock_limit?",
		"output = $(jobdi)":              "$(jobdi) has no value in this step, and is left empty; did you mean jobid?",
		"author Ann":                     "is ignored",
		"tasks_per_node = 2":             "taken as parallel",
		"wall_clock_limit = 5,10":        "lowered",
		`requirements = OpSys=="AIX53"`:  "no Linux node",
		"comment = number $(jobid)":      "stays as written",
		"mine = 1 | comment = $(MINE)":   "",
		"ec_smt = no | cri_job_type = x": "",
	} {
		job := mustParse(t, statements(list+" | queue | class = other | queue"))
		if got := fmt.Sprint(job.Warnings); len(job.Warnings) != min(len(want), 1) || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", list, got, want)
		}
	}
}

func TestEqualStepsCollapse(t *testing.T) {
	job := mustParse(t, statements("job_name = n | output = $(job_name).$(stepid)")+statements("class = a | job_name = later | queue | queue")+
		strings.Repeat(statements("node = 1 | job_name = other | queue | queue"), 1000))
	if steps := job.Spec.GetSteps(); len(steps) != 1 || steps[0].GetCount() != 2002 || job.Spec.GetName() != "later" {
		t.Errorf("got %d specs in job %s, the first %v", len(steps), job.Spec.GetName(), steps[0])
	}
}

// The twin reads each step by itself, so it has no shortcut to get wrong.
func TestCollapsingChangesNoStep(t *testing.T) {
	lines := []string{"queue", "queue", "queue", "class = a", "class = c$(stepid)", "class =", "node = 2", "output = o.$(process)", "comment = $(class)", "comment ="}
	rapid.Check(t, func(t *rapid.T) {
		list := append(rapid.SliceOfN(rapid.SampledFrom(lines), 0, 20).Draw(t, "statements"), "queue")
		job, err := parse(statements(strings.Join(list, " | ")))
		if err != nil {
			t.Fatal(err)
		}
		steps, number, values := eachStep(job), 0, map[string]string{}
		for _, line := range list {
			if keyword, value, ok := strings.Cut(line, " ="); ok {
				values[keyword] = strings.TrimSpace(value)
				continue
			}
			fill := strings.NewReplacer("$(stepid)", fmt.Sprint(number), "$(process)", fmt.Sprint(number)).Replace
			class, step := fill(values["class"]), steps[number]
			want := []string{class, cmp.Or(values["node"], "1"), fill(values["output"]), strings.ReplaceAll(values["comment"], "$(class)", cmp.Or(class, DefaultClass))}
			got := []string{step.GetRequest().GetClass(), span(Nodes(step.GetRequest())), pattern.Values{Step: uint32(number)}.Expand(step.GetLaunch().GetOutput()), step.GetComment()}
			if !slices.Equal(got, want) {
				t.Fatalf("step %d is %q, want %q", number, got, want)
			}
			delete(values, "node")
			number++
		}
		if number != len(steps) {
			t.Fatalf("%d steps, want %d", len(steps), number)
		}
	})
}

func FuzzParse(f *testing.F) {
	names, _ := filepath.Glob("testdata/*.cmd")
	for _, name := range names {
		f.Add(readFile(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		job, err := parse(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "job.cmd:") {
				t.Fatalf("an error with no place: %v", err)
			}
			return
		}
		if len(job.Lines) != len(job.Spec.GetSteps()) || len(job.Lines) == 0 {
			t.Fatalf("%d lines for %d specs", len(job.Lines), len(job.Spec.GetSteps()))
		}
		for _, step := range job.Spec.GetSteps() {
			if least, most := Tasks(step.GetRequest()); least == 0 || least > most {
				t.Fatalf("from %d to %d tasks", least, most)
			}
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for _, steps := range []int{2_000, 20_000} {
		var different strings.Builder
		for i := range steps {
			fmt.Fprintf(&different, "#@ arguments = case%d\n#@ queue\n", i)
		}
		for name, body := range map[string]string{"same": strings.Repeat("#@ queue\n", steps), "different": different.String()} {
			text := "#!/bin/sh\n#@ output = out.$(jobid).$(stepid)\n#@ wall_clock_limit = 60\n" + body + "true\n"
			b.Run(fmt.Sprint(name, "/", steps), func(b *testing.B) {
				for b.Loop() {
					mustParse(b, text)
				}
			})
		}
	}
}
