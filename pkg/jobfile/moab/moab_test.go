package moab_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/moab"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var now = time.Date(2030, 6, 15, 12, 30, 0, 0, time.UTC)

func parse(text string) (*jobfile.Job, error) {
	file, err := jobfile.Decode("dir/job.sh", []byte(text))
	if err != nil {
		return nil, err
	}
	return moab.Parse(file, moab.Caller{Now: now, Environment: []string{"SCRATCH=/s"}})
}

// check compares one part of the step that each directive gives with its text form.
func check[M proto.Message](t *testing.T, part func(*pb.StepSpec) M, cases map[string]string) {
	t.Helper()
	for options, text := range cases {
		job, err := parse("#MSUB " + options + "\ntrue\n")
		if err != nil {
			t.Errorf("%s: %v", options, err)
			continue
		}
		got := part(job.Spec.GetSteps()[0])
		want := got.ProtoReflect().New().Interface()
		if err := prototext.Unmarshal([]byte(text), want); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s\n got %v\nwant %v %v", options, got, want, err)
		}
	}
}

func TestRequests(t *testing.T) {
	const one, two = "min_nodes:1 max_nodes:1 ", "min_nodes:2 max_nodes:2 "
	check(t, (*pb.StepSpec).GetRequest, map[string]string{
		"-l nodes=2:ppn=2,walltime=200":         two + "tasks_per_node:2 wall_limit_s:200",
		"-l nodes=2:ppn=2, mem=1gb -q a@host":   two + `tasks_per_node:2 memory_per_task_mb:256 class:"a"`,
		"-lnodes=1:ppn=3:gpus=1:fat,mem=1GB":    one + `tasks_per_node:3 gpus_per_node:1 memory_per_node_mb:1024 requirements:'Feature == "fat"'`,
		"-l procs=8 -l pmem=2gb,qos=high":       `total_tasks:8 memory_per_task_mb:2048 qos:"high"`,
		"-l nodes=1:ppn=1+2:ppn=4":              "node_tasks:[1, 4, 4]",
		"-l nodes=a:ppn=2+b:ppn=2":              two + `tasks_per_node:2 requirements:'Machine == { "a" "b" }'`,
		"-l select=1:ncpus=4:mem=954MB":         one + "tasks_per_node:1 cpus_per_task:4 memory_per_node_mb:954",
		"-l select=2:ncpus=8:mpiprocs=2":        two + "tasks_per_node:2 cpus_per_task:4",
		"-l ncpus=4,walltime=1:02:00:00":        one + "tasks_per_node:4 wall_limit_s:93600",
		"-W x=NACCESSPOLICY:SINGLEJOB":          one + "tasks_per_node:1 sharing:SHARING_EXCLUSIVE",
		"-l gres=matlab+2,advres=r,feature=a|b": one + `tasks_per_node:1 resources:{name:"matlab" count:2} reservation:"r" requirements:'Feature == { "a" "b" }'`,
	})
}

func TestFiles(t *testing.T) {
	check(t, (*pb.StepSpec).GetLaunch, map[string]string{
		"-j oe -o %j.%N%d -l select=1:ompthreads=4": `output:"%j.%N%%d" environment:"OMP_NUM_THREADS=4"`,
		"-q a":                                                `output:"job.sh.o%j" error:"job.sh.e%j"`,
		"-N 5%/x -j oe -o logs/":                              `output:"logs/5%%_x.o%j"`,
		"-j eo -e host:$SCRATCH/e.${PBS_JOBID}":               `output:"/s/e.%j"`,
		"-t n[1-2]%1 -o host:/o -e /dev/null":                 `output:"/o-%a" error:"/dev/null"`,
		"-t 1-2 -j oe -o o.%J.%I -d $SCRATCH":                 `output:"o.%j.%a" directory:"/s"`,
		"-joe -oo -V -v SCRATCH,A='b c' -F 'x y' -S /bin/csh": `output:"o" inherit_environment:true environment:["SCRATCH=/s", "A=b c"] arguments:["x", "y"] shell:"/bin/csh"`,
	})
}

func TestScheduling(t *testing.T) {
	check(t, func(step *pb.StepSpec) *pb.StepSpec {
		step.Request, step.Launch, step.DependencyText = nil, nil, ""
		return step
	}, map[string]string{
		"-h -r n -p 1023":  "user_hold:true no_requeue:true user_priority:100",
		"-p -1024":         "user_priority:0",
		"-m ab -M a@b,c@d": `mail:{on_start:true on_failure:true to:["a@b", "c@d"]}`,
		"-a 1200":          "start_after_ms:1907841600000", // noon the next day
		"-W depend=afterok:1.head:2[3],afteranyarray:4[]": "dependency:{all:{of:[{after_job:{job:1 after:AFTER_SUCCESS}}, {after_job:{job:2 array_index:3 after:AFTER_SUCCESS}}, {after_job:{job:4 after:AFTER_END}}]}}",
	})
}

func TestEachPrefixAndAWindowsFile(t *testing.T) {
	job, err := parse("\ufeff#!/bin/sh\r\n#PBS -N a\r\n#MOAB -q b\r\n\r\n#MSUB -A c # it's charged\r\ntrue\r\n")
	if err != nil {
		t.Fatal(err)
	}
	if r := job.Spec.GetSteps()[0].GetRequest(); job.Spec.GetName()+r.GetClass()+r.GetAccount() != "abc" || strings.Contains(job.Spec.GetScript(), "\r") {
		t.Errorf("got %v", job.Spec)
	}
}

func TestRefusals(t *testing.T) {
	for options, want := range map[string]string{
		"-l waltime=1":                "job.sh:1: -l: \"waltime\" is not a supported resource or attribute; did you mean walltime?",
		"-l nodes=0":                  "not a whole number",
		"-l nodes=1:walltime=5":       "after a comma",
		"-l nodes=1:a+1:b":            "may differ only in ppn",
		"-l nodes=2:ppn=2,procs=9":    "does not agree",
		"-l nodes=99999999+1:ppn=2":   "at most 65536 nodes",
		"-W depend=before:1":          "neither a job's number",
		"-W stagein=a@b:c":            "not a supported",
		"-I":                          "-I: not supported",
		"-a 2500":                     "not a time",
		"-l nodes=1 walltime=1:00:00": "is not an option",
	} {
		if _, err := parse("#PBS " + options + "\n"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", options, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("#PBS -l nodes=2:ppn=2:a+1:ppn=3:a,walltime=1:00,mem=1gb,gres=a+2 -t n[1-9:2]%2 -o h:/$HOME/%J -a 01021530.20\n")
	f.Add("#MSUB -l select=2:ncpus=4:mpiprocs=2,procs=4,signal=15@1:00 -W x=ADVRES:r;QOS:q,depend=afterok:1[2] -v A='1,2' -p 5\n")
	f.Fuzz(func(t *testing.T, text string) {
		if job, err := parse(text); err == nil {
			if r := job.Spec.GetSteps()[0].GetRequest(); r.GetMinNodes()+r.GetTotalTasks() == 0 && len(r.GetNodeTasks()) == 0 {
				t.Fatalf("%v has no layout", r)
			}
		}
	})
}
