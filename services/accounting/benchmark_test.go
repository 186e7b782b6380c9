package accounting

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// runJobs runs single jobs of a thousand users, one each pace, and appends them to the log.
func (r *rig) runJobs(jobs int, pace state.Duration) {
	random := rand.New(rand.NewPCG(uint64(r.end), 2))
	for i := range jobs {
		user := random.IntN(1000)
		job := r.SubmitJob(fmt.Sprint("user", user), &pb.JobSpec{
			Name: "model", SubmitDir: "/home/someone/work/experiment", SubmitHost: "login1", ScriptPath: "/home/someone/work/model.sh",
			Steps: []*pb.StepSpec{{
				Request: &pb.Request{Class: "short", Account: fmt.Sprint("group", user/10), TotalTasks: 4, CpusPerTask: 1, WallLimitS: 3600},
				Launch:  &pb.Launch{Output: "model-%j.out"},
			}},
		})
		r.Start(&job.Steps[0], "node", 4)
		r.Pass(pace).End(&job.Steps[0], &pb.Result{Outcome: pb.Outcome_OUTCOME_COMPLETED, ExitCode: new(int32(0)), Usage: &pb.Usage{UserCpuUs: 1e6, PeakMemoryKb: 1 << 20}})
		if r.Apply(&pb.Event{Fact: &pb.Event_JobForgotten{JobForgotten: &pb.JobForgotten{Job: uint64(job.ID)}}}); i%1000 == 999 {
			r.commit(400)
		}
	}
	r.commit(400)
}

// BenchmarkIngest takes jobs from the log into the database. The target is 10,000 ends a second.
func BenchmarkIngest(b *testing.B) {
	const steps = 200_000
	onEachDatabase(b, func(b *testing.B, newDatabase func() Config) {
		for name, tell := range map[string]func(*rig){
			"single jobs": func(r *rig) { r.runJobs(steps, 1) },
			"one array": func(r *rig) {
				job := r.SubmitJob("ann", &pb.JobSpec{Array: &pb.Array{Ranges: []*pb.IndexRange{{Last: steps - 1}}}, Steps: []*pb.StepSpec{{Request: &pb.Request{}}}})
				for i := range job.Steps {
					r.Start(&job.Steps[i], "node", 1)
					r.Pass(1).End(&job.Steps[i], completed)
				}
				r.commit(400)
			},
		} {
			b.Run(name, func(b *testing.B) {
				r := newRig(b, Config{}, "")
				r.Node("node", 4)
				tell(r)
				for b.Loop() {
					r.config = newDatabase()
					if r.restart(); r.total().GetSteps() != steps {
						b.Fatal("steps are missing")
					}
				}
				b.ReportMetric(float64(b.N)*steps/b.Elapsed().Seconds(), "ends/s")
			})
		}
	})
}

// BenchmarkQuery asks a year's history of BALLAST_TEST_JOBS jobs, by default 200,000. The target is 100 ms at 5 million.
func BenchmarkQuery(b *testing.B) {
	jobs, err := strconv.Atoi(cmp.Or(os.Getenv("BALLAST_TEST_JOBS"), "200000"))
	must(b, err)
	const month = 30 * 24 * state.Hour
	onEachDatabase(b, func(b *testing.B, newDatabase func() Config) {
		r := newRig(b, newDatabase(), "")
		r.Node("node", 4)
		r.restart()
		start, random := r.Now, rand.New(rand.NewPCG(3, 4))
		for done := 0; done < jobs; done += 50_000 {
			r.runJobs(min(50_000, jobs-done), 12*month/state.Duration(jobs))
			r.total()
		}
		someone := func() []string { return []string{fmt.Sprint("user", random.IntN(1000))} }
		b.Run("one job", func(b *testing.B) {
			for b.Loop() {
				if len(r.history(&pb.HistoryRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{{Job: 1 + random.Uint64N(uint64(jobs))}}}})) != 1 {
					b.Fatal("the job is missing")
				}
			}
		})
		b.Run("a user's month", func(b *testing.B) {
			found := 0
			for b.Loop() {
				since := start.Add(state.Duration(random.IntN(12)) * month)
				found += len(r.history(&pb.HistoryRequest{Selection: &pb.Selection{Users: someone()}, SinceMs: int64(since), UntilMs: int64(since.Add(month))}))
			}
			b.ReportMetric(float64(found)/float64(b.N), "jobs/op")
		})
		b.Run("a user's month of usage", func(b *testing.B) {
			for b.Loop() {
				call(r, api.Usage, &pb.UsageRequest{Users: someone(), FirstDay: 20200601, LastDay: 20200630})
			}
		})
	})
}
