package slurm_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/slurm"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var now = time.Date(2030, 6, 15, 12, 30, 0, 0, time.UTC)

func parse(text string, environment ...string) (*jobfile.Job, error) {
	file, err := jobfile.Decode("job.sh", []byte(text))
	if err != nil {
		return nil, err
	}
	return slurm.Parse(file, slurm.Caller{Now: now, Environment: environment})
}

func script(options string) string { return "#!/bin/sh\n#SBATCH " + options + "\ntrue\n" }

func mustParse(t *testing.T, text string, environment ...string) *jobfile.Job {
	t.Helper()
	job, err := parse(text, environment...)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return job
}

func expect(t *testing.T, what string, got proto.Message, wantText string) {
	t.Helper()
	want := got.ProtoReflect().New().Interface()
	if err := prototext.Unmarshal([]byte(wantText), want); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(got, want) {
		t.Errorf("%s\n got %v\nwant %v", what, got, want)
	}
}

const one = "min_nodes:1 max_nodes:1 tasks_per_node:1 "

func TestRequests(t *testing.T) {
	for options, want := range map[string]string{
		"-n 1":                             one,
		"-n8":                              "total_tasks:8",
		"-N 2":                             "min_nodes:2 max_nodes:2 tasks_per_node:1",
		"-N 2-4 --ntasks-per-node 3":       "min_nodes:2 max_nodes:4 tasks_per_node:3",
		"-N2 -n3":                          "min_nodes:2 max_nodes:2 total_tasks:3",
		"-N2 -n1":                          one,
		"-N2-4 -n8":                        "min_nodes:4 max_nodes:4 tasks_per_node:2",
		"-N2-4 -n8 --use-min-nodes":        "min_nodes:2 max_nodes:2 tasks_per_node:4",
		"-n10 --tasks-per-node=4":          "min_nodes:3 max_nodes:3 total_tasks:10",
		"--ntasks-per-node=4":              "min_nodes:1 max_nodes:1 tasks_per_node:4",
		"-c4 --mem-per-cpu=1.5G":           one + "cpus_per_task:4 memory_per_task_mb:6144",
		"--mem=100K --mincpus=3":           one + "cpus_per_task:3 memory_per_node_mb:1",
		"--mem=0":                          one + "sharing:SHARING_EXCLUSIVE",
		"--exclusive=user -t 1-2":          one + "sharing:SHARING_SINGLE_USER wall_limit_s:93600",
		"--part=a,b -A x --qos 'y' # it's": one + `class:"a" account:"x" qos:"y"`,
		"--gres=gpu:a100:2,tmp:1k -L m:2":  one + `gpus_per_node:2 requirements:'Feature == "a100"' resources:{name:"tmp" count:1024 per:PER_NODE} resources:{name:"m" count:2}`,
		"-G4 -N2 --cpus-per-gpu=3":         "min_nodes:2 max_nodes:2 tasks_per_node:1 gpus_per_node:2 cpus_per_task:6",
		"-G4 -n2 --mem-per-gpu=10":         "total_tasks:2 gpus_per_task:2 memory_per_task_mb:20",
		"-G1 -n4":                          "min_nodes:1 max_nodes:1 tasks_per_node:4 gpus_per_node:1",
		"-G4 --gpus-per-task=1":            "total_tasks:4 gpus_per_task:1",
		"-C a|b&c":                         one + `requirements:'(Feature == "a" || Feature == "b") && Feature == "c"'`,
		"-w n[1-2] -x n3 --tmp=1":          `min_nodes:2 max_nodes:2 tasks_per_node:1 requirements:'(Disk >= 1024) && (Machine == { "n1" "n2" }) && (Machine != "n3")'`,
	} {
		expect(t, options, mustParse(t, script(options)).Spec.GetSteps()[0].GetRequest(), want)
	}
}

func TestLaunch(t *testing.T) {
	const inherits = "inherit_environment:true "
	for options, want := range map[string]string{
		"-J x":                              inherits + `output:"slurm-%j.out"`,
		"-a 1-2":                            inherits + `output:"slurm-%j_%a.out"`,
		"-a 1 -o %A.%3a -e %J -i none":      inherits + `output:"%j.%3a" error:"%j_%a" input:"/dev/null"`,
		"-o %x%%%5j%2t%n%s%N%u%q% -D 5%":    inherits + `output:"%x%%%5j000batch%N%u%%q%%" directory:"5%%"`,
		`-o 'a\%j' --open-mode=append`:      inherits + `output:"a%%j" append:true`,
		"-oo --signal=B:usr1@90":            inherits + `output:"o" warning:{signal:10 before_s:90 script_only:true}`,
		"-oo --export=NONE":                 `output:"o"`,
		`-oo --export=A,MISSING,B='"1,%2"'`: `output:"o" environment:["A=a", "B=1,%%2"]`,
		"-oo --export=ALL,B=2":              inherits + `output:"o" environment:"B=2"`,
	} {
		expect(t, options, mustParse(t, script(options), "A=a").Spec.GetSteps()[0].GetLaunch(), want)
	}
}

func TestArrays(t *testing.T) {
	for indexes, want := range map[string]string{
		"0-10:4%2":    "ranges:{last:8 stride:4} max_running:2",
		"7,1-2":       "ranges:{first:1 last:2 stride:1} ranges:{first:7 last:7 stride:1}",
		"1-5:2,2-4:2": "ranges:{first:1 last:5 stride:1}",
	} {
		expect(t, indexes, mustParse(t, script("-a "+indexes)).Spec.GetArray(), want)
	}
}

func TestDependencies(t *testing.T) {
	for text, want := range map[string]string{
		"7":                       "after_job:{job:7 after:AFTER_END}",
		"afterok:1_0,2,singleton": "all:{of:{after_job:{job:1 array_index:0 after:AFTER_SUCCESS}} of:{after_job:{job:2 after:AFTER_SUCCESS}} of:{singleton:true}}",
		"after:1?afternotok:2_*":  "any:{of:{after_job:{job:1 after:AFTER_START}} of:{after_job:{job:2 after:AFTER_FAILURE}}}",
	} {
		expect(t, text, mustParse(t, script("-d "+text)).Spec.GetSteps()[0].GetDependency(), want)
	}
}

func TestTimes(t *testing.T) {
	for text, want := range map[string]int64{
		"5": 300, "1:30": 90, "1:2:3": 3723, "2-1": 176400, "1-0:1": 86460, "1-0:0:1": 86401, "1:0:0:1": 86401, "0": -1, "UNLIMITED": -1,
	} {
		if got, err := slurm.TimeLimit(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"now+90": "2030-06-15 12:31:30", "now-2days": "2030-06-13 12:30:00", "NOW+1hour": "2030-06-15 13:30:00",
		"16:00": "2030-06-15 16:00:00", "noon": "2030-06-16 12:00:00", "4:10PM": "2030-06-15 16:10:00",
		"tomorrow": "2030-06-16 00:00:00", "2031-01-20T12:34": "2031-01-20 12:34:00", "2031-01-20": "2031-01-20 00:00:00",
		"01/20/31-08:00": "2031-01-20 08:00:00", "01/20": "2031-01-20 00:00:00", "012031": "2031-01-20 00:00:00",
	} {
		if got, err := slurm.Time(text, now, slurm.Next); got.Format(time.DateTime) != want || err != nil {
			t.Errorf("%s: got %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for options, want := range map[string]string{
		"--partiton=a":                         `job.sh:2: unrecognized option "--partiton"; did you mean --partition?`,
		"--mem = 4G":                           `job.sh:2: --mem: "=" is not a size`,
		"-J my job":                            `job.sh:2: "job" is not an option`,
		"\u2013N 2":                            "typographic dash",
		"-J 'open":                             "open quote",
		"--deadline=now":                       "job.sh:2: --deadline: not supported",
		"hetjob":                               "heterogeneous",
		"-t 1:2:3:4:5":                         "not a time limit",
		"-N 0":                                 "not a count of nodes",
		"-a 5-1":                               "not a list of array indexes",
		"-d aftreok:1":                         "did you mean afterok?",
		"-d afterok:":                          "names no job",
		"-d after:1+5":                         "not supported",
		"--mem=1 --mem-per-cpu=1":              "mutually exclusive",
		"-N1 -n5 --ntasks-per-n=4":             "do not fit",
		"-N3 -w a,b":                           "names 2 of the 3",
		"-G3 -N2":                              "evenly",
		"-C [a|b]":                             "not supported",
		`-C 'a"'`:                              "cannot be the name",
		"--wrap=true":                          "one or the other",
		"-C " + strings.Repeat("(", 100) + "a": "nests more than 20",
	} {
		if _, err := parse(script(options)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", options, err, want)
		}
	}
}

func TestFlagsOutrankVariablesOutrankDirectives(t *testing.T) {
	o := slurm.NewOptions(slurm.Caller{Environment: []string{"SBATCH_ACCOUNT=variable", "SBATCH_QOS=variable", "SBATCH_WAIT=0"}})
	file := jobfile.File{Name: "job.sh", Text: script("-A file -q file -p file --mem=1")}
	if err := o.ReadScript(file, []string{"-q", "flag", "--mem-per-cpu=2"}); err != nil {
		t.Fatal(err)
	}
	job, err := o.BatchJob(nil)
	if err != nil || o.Wait {
		t.Fatalf("got %v, wait %v", err, o.Wait)
	}
	expect(t, "request", job.Spec.GetSteps()[0].GetRequest(), one+`class:"file" account:"variable" qos:"flag" memory_per_task_mb:2`)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := script("-J a -t 5")
	for _, text := range []string{"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "\n\n" + clean} {
		if got, want := mustParse(t, text).Spec, mustParse(t, clean).Spec; !proto.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestLinesThatDoNotCountAreWarnedOf(t *testing.T) {
	job := mustParse(t, "#!/bin/sh\n#sbacth -p a\n  #SBATCH -p b\n##SBATCH -p c\n# SBATCH -p d\ntrue\n#SBATCH -p e\n")
	var lines []int
	for _, warning := range job.Warnings {
		lines = append(lines, warning.Line)
	}
	if class := job.Spec.GetSteps()[0].GetRequest().GetClass(); class != "" || len(lines) != 3 || lines[0] != 2 || lines[1] != 3 || lines[2] != 7 {
		t.Errorf("got class %q and warnings %v", class, job.Warnings)
	}
}

func TestHintsAreRecorded(t *testing.T) {
	hints := mustParse(t, script("--hint=a --hint=nomultithread -m cyclic --get-user-env --cpu_bind=q")).Spec.GetSteps()[0].GetHints()
	expect(t, "hints", &pb.StepSpec{Hints: hints},
		`hints:[{name:"hint" value:"nomultithread"}, {name:"distribution" value:"cyclic"}, {name:"get-user-env"}, {name:"cpu-bind" value:"q"}]`)
}

func FuzzParse(f *testing.F) {
	f.Add(script("-N2-4 -n8 -a 1-9:2%3,4 -t 1-2:3 -C '(a|b)&c' -d afterok:1_2?after:3 -w n[1-4] --gres=gpu:a:2 -b now+1hour"))
	f.Add(script("--export=ALL,A='1,2' --signal=B:USR1@9 -o %5j%a -G4 --ntasks-per-gpu=2 --cpus-per-gpu=2 --mem-per-gpu=1G --nice"))
	f.Fuzz(func(t *testing.T, text string) {
		job, err := parse(text)
		if err != nil {
			return
		}
		if r := job.Spec.GetSteps()[0].GetRequest(); r.GetMinNodes() > r.GetMaxNodes() || r.GetTasksPerNode() > 0 && r.GetTotalTasks() > 0 {
			t.Fatalf("the layout %v is none of the forms", r)
		}
		var last *pb.IndexRange
		for _, r := range job.Spec.GetArray().GetRanges() {
			if r.GetFirst() > r.GetLast() || last != nil && last.GetLast() >= r.GetFirst() {
				t.Fatalf("the ranges %v are not ascending and disjoint", job.Spec.GetArray())
			}
			last = r
		}
	})
}
