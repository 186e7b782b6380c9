package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/swf"
)

const (
	// undatedStart is the Unix time at which a log with no date begins: a Monday, 00:00 UTC.
	undatedStart = 946_857_600
	// giveUpAfter is how long jobs wait on an empty cluster before they are taken never to start.
	giveUpAfter = 400 * 24 * state.Hour
	// standingsEvery is the least virtual time between two sets of standings.
	standingsEvery = 10 * state.Minute
	maxSeconds     = 100 * 365 * 24 * 3600
	progressEvery  = 4096
)

// Preset returns the policy of a named scheduler: fcfs, easy, conservative, or default, which is a new cluster's.
func Preset(name string) (text string, ok bool) {
	const byArrival = "[scheduler]\norder = \"arrival\"\n"
	text, ok = map[string]string{
		"fcfs":         byArrival + "backfill = \"NONE\"\nreservation_depth = 0\n",
		"easy":         byArrival,
		"conservative": byArrival + "reservation_depth = \"all\"\n",
		"default":      "",
	}[name]
	return text, ok
}

// PassRule says how the events of one second are handled.
type PassRule uint8

const (
	// Instant applies them all, and then makes one pass.
	Instant PassRule = iota
	// EachEvent makes a pass after each: first the arrivals, then the ends in the order the jobs started.
	// A job that reaches its limit in that second counts as gone from the first pass on.
	EachEvent
)

// Config says what a log is replayed on.
type Config struct {
	// Policy is the text of a policy file, or a Preset.
	Policy string
	// Nodes default to one pool of the header's MaxProcs, with memory ignored.
	Nodes []*pb.NodeSpec
	Pass  PassRule
	// Events are applied before the first job, to set up accounts for example.
	Events []*pb.Event
	// Describe, if set, may change a job's request before it is admitted. Its user is named by UserName.
	Describe func(*swf.Record, *pb.Request)
	// Progress, if set, is told now and then how many jobs have ended. An error from it stops the replay.
	Progress func(done, total int) error
}

// UserName is the name in the simulated cluster of a user in a log.
func UserName(number int64) string { return "user" + strconv.FormatInt(number, 10) }

// replay feeds a log's jobs to an engine.
type replay struct {
	*Engine
	Config
	result *Result
	// records are those of result.Jobs, and a job's id is its place there, from 1.
	records []*swf.Record
	arrived int
	done    int
	start   state.Time
	specs   map[specKey]*pb.JobSpec
	users   map[int64]string

	meter         *fairshare.Meter
	nextStandings state.Time
	submitted     pb.Event_JobSubmitted
	forgotten     pb.Event_JobForgotten
}

type specKey struct{ procs, wall, memoryKB, user int64 }

// Replay runs a log, which it only reads.
func Replay(log *swf.Log, config Config) (*Result, error) {
	r := &replay{
		Config: config, result: &Result{Dropped: map[string]int{}}, specs: map[specKey]*pb.JobSpec{}, users: map[int64]string{},
		start:     state.Time(state.Seconds(cmp.Or(min(log.Number("UnixStartTime"), maxSeconds), undatedStart))),
		submitted: pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{}}, forgotten: pb.Event_JobForgotten{JobForgotten: &pb.JobForgotten{}},
	}
	s, err := r.setUp(log)
	if err != nil {
		return nil, err
	}
	if r.Engine, err = NewEngine(s); err != nil {
		return nil, err
	}
	if s.Policy.Scheduler.Order == policy.ByPriority {
		r.meter = fairshare.NewMeter(s)
	}
	r.RunTime = func(step *state.Step) state.Duration { return state.Seconds(r.jobOf(step).Run) }
	r.OnStart, r.OnEnd = r.noteStart, r.noteEnd
	r.choose(log)
	if err := r.run(); err != nil {
		return nil, err
	}
	r.result.Jobs = slices.DeleteFunc(r.result.Jobs, func(job Job) bool { return job.Wait < 0 })
	if stuck := s.LiveSteps; stuck > 0 {
		r.result.Dropped["the policy never lets it start"] = stuck
	}
	r.result.summarize()
	return r.result, nil
}

func (r *replay) setUp(log *swf.Log) (*state.State, error) {
	nodes := r.Nodes
	if nodes == nil {
		procs := cmp.Or(log.Number("MaxProcs"), log.Number("MaxNodes"))
		if procs == 0 || procs >= math.MaxInt32 {
			return nil, errors.New("the log's header does not give the machine's size: add a line such as \"; MaxProcs: 128\", or give the nodes")
		}
		nodes = []*pb.NodeSpec{{Name: "pool", Cpus: uint32(procs)}}
	}
	events := []*pb.Event{{Fact: &pb.Event_PolicyApplied{PolicyApplied: &pb.PolicyApplied{Toml: r.Policy}}}}
	for i, node := range nodes {
		events = append(events, &pb.Event{Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{Node: node, Registration: uint64(i + 1)}}})
		r.result.CPUs += int64(node.GetCpus())
	}
	s := state.New(state.Options{})
	for _, event := range append(events, r.Events...) {
		if err := s.Apply(&pb.Event{TimeMs: int64(r.start), By: event.GetBy(), Fact: event.GetFact()}); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// choose lists the jobs that can be replayed, in the order of their arrival.
func (r *replay) choose(log *swf.Log) {
	r.records = make([]*swf.Record, 0, len(log.Records))
	for i := range log.Records {
		switch record := &log.Records[i]; {
		case record.Run <= 0:
			r.result.Dropped["it has no run time"]++
		case procsOf(record) <= 0:
			r.result.Dropped["it has no size"]++
		case procsOf(record) > r.result.CPUs:
			r.result.Dropped["it is larger than the machine"]++
		case record.Submit < 0 || record.Submit > maxSeconds:
			r.result.Dropped["it has no submit time"]++
		default:
			r.records = append(r.records, record)
		}
	}
	if byArrival := func(a, b *swf.Record) int { return cmp.Compare(a.Submit, b.Submit) }; !slices.IsSortedFunc(r.records, byArrival) {
		slices.SortStableFunc(r.records, byArrival)
	}
	r.result.Jobs = make([]Job, len(r.records))
	for i, record := range r.records {
		r.result.Jobs[i] = Job{
			Number: record.Number, User: record.User, CPUs: procsOf(record),
			Submit: record.Submit, Wait: -1, Run: min(record.Run, limitOf(record)),
		}
	}
}

func procsOf(record *swf.Record) int64 {
	if record.RequestedProcs > 0 {
		return record.RequestedProcs
	}
	return record.Procs
}

func limitOf(record *swf.Record) int64 {
	if record.RequestedTime > 0 {
		return min(record.RequestedTime, maxSeconds)
	}
	return min(record.Run, maxSeconds)
}

func (r *replay) jobOf(step *state.Step) *Job { return &r.result.Jobs[step.Job.ID-1] }

func (r *replay) nextArrival() state.Time {
	if r.arrived == len(r.records) {
		return Never
	}
	return r.start.Add(state.Seconds(r.records[r.arrived].Submit))
}

func (r *replay) run() error {
	for reported := 0; ; {
		next := min(r.Next(), r.nextArrival())
		finished := next == Never || r.arrived == len(r.records) && len(r.endings) == 0 && (r.State.LiveSteps == 0 || next.Sub(r.State.Now) > giveUpAfter)
		if r.Progress != nil && (finished || r.done >= reported+progressEvery) {
			if err := r.Progress(r.done, len(r.records)); err != nil {
				return err
			}
			reported = r.done
		}
		if finished {
			return nil
		}
		if r.meter != nil && next >= r.nextStandings && r.State.LiveSteps > len(r.endings) {
			r.SetStandings(r.meter.Standings(next))
			r.nextStandings = next.Add(standingsEvery)
		}
		if r.Pass == EachEvent {
			r.passAfterEach(next)
			continue
		}
		for r.Advance(next); r.nextArrival() == next; {
			r.arrive()
		}
		r.Settle()
	}
}

func (r *replay) passAfterEach(now state.Time) {
	due := r.takeDue(now)
	for _, ending := range due {
		if ending.step.Phase == state.Running && ending.step.Deadline() == now {
			r.end(ending)
		}
	}
	if len(due) == 0 && r.nextArrival() != now {
		r.Settle()
	}
	for r.nextArrival() == now {
		r.arrive()
		r.Settle()
	}
	for _, ending := range due {
		r.end(ending)
		r.reconsider()
		r.Settle()
	}
}

func (r *replay) arrive() {
	record := r.records[r.arrived]
	r.arrived++
	user := r.users[record.User]
	if user == "" {
		user = UserName(record.User)
		r.users[record.User] = user
	}
	spec, err := r.specOf(record, user)
	if err != nil {
		r.result.refuse(err)
		r.done++
		return
	}
	r.submitted.JobSubmitted.Job = &pb.JobRecord{Id: uint64(r.arrived), User: user, Spec: spec}
	r.event.Fact = &r.submitted
	r.must(&r.event)
}

// specOf admits a job. Jobs that ask alike share a spec.
func (r *replay) specOf(record *swf.Record, user string) (*pb.JobSpec, error) {
	key := specKey{procs: procsOf(record), wall: limitOf(record)}
	if r.Nodes != nil {
		key.memoryKB = max(record.RequestedMemoryKB, 0)
	}
	if len(r.State.Policy.Classes) > 0 {
		key.user = record.User
	}
	if spec := r.specs[key]; spec != nil {
		return spec, nil
	}
	request := &pb.Request{TotalTasks: uint32(key.procs), CpusPerTask: 1, WallLimitS: key.wall, MemoryPerTaskMb: uint64(key.memoryKB+1023) / 1024}
	spec := &pb.JobSpec{Steps: []*pb.StepSpec{{Request: request}}}
	if r.Describe != nil {
		r.Describe(record, request)
	}
	if _, err := matcher.Admit(r.State, user, request); err != nil {
		return nil, fmt.Errorf("job %d: %w", record.Number, err)
	}
	if r.Describe == nil {
		r.specs[key] = spec
	}
	return spec, nil
}

func (r *replay) noteStart(step *state.Step) {
	job := r.jobOf(step)
	job.Wait = int64(r.now.Sub(step.Job.Submitted) / state.Second)
}

func (r *replay) noteEnd(step *state.Step) {
	if job := r.jobOf(step); step.Run.SuspendedFor > 0 || step.Run.Stop != nil {
		job.Wait += int64(step.Run.SuspendedFor / state.Second)
		job.Run = int64((step.Ended.Sub(step.Run.Started) - step.Run.SuspendedFor) / state.Second)
	}
	r.done++
	r.forgotten.JobForgotten.Job, r.event.Fact = uint64(step.Job.ID), &r.forgotten
	r.must(&r.event)
}
