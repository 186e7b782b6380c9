package state

import (
	"cmp"
	"fmt"

	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// JobID is a job's number, the same in every family of commands. Numbers are never reused.
type JobID uint64

// StepID names one step of a job.
type StepID struct {
	Job  JobID
	Step uint32
}

// StepIDOf converts from the wire form.
func StepIDOf(ref interface {
	GetJob() uint64
	GetStep() uint32
},
) StepID {
	return StepID{JobID(ref.GetJob()), ref.GetStep()}
}

func (id StepID) String() string { return fmt.Sprintf("%d.%d", id.Job, id.Step) }

// Ref converts to the wire form.
func (id StepID) Ref() *pb.StepRef { return &pb.StepRef{Job: uint64(id.Job), Step: id.Step} }

// Compare orders steps as they were submitted.
func (id StepID) Compare(other StepID) int {
	return cmp.Or(cmp.Compare(id.Job, other.Job), cmp.Compare(id.Step, other.Step))
}

// User is what the state knows of someone who has submitted a job.
type User struct {
	Name string
	// Index is dense and stable, for tables by user.
	Index   int
	Favored bool
	// LastRuns are the run times of the two steps that ended last, the latest first; zero until there is one.
	LastRuns [2]Duration
	// LiveSteps counts the steps that have not ended.
	LiveSteps int

	byKey map[string]*Job
}

// Job is an admitted job.
type Job struct {
	ID        JobID
	User      *User
	Record    *pb.JobRecord
	Submitted Time
	// Ended is when the end of its last step was recorded.
	Ended Time
	Steps []Step
	// Live counts the steps that have not ended, and Active those of them that hold resources.
	Live, Active int32
	// Unsuccessful counts the steps that have ended otherwise than completed.
	Unsuccessful int32

	forgotten bool
}

// Spec is what the job asked for, without its script and environments.
func (j *Job) Spec() *pb.JobSpec { return j.Record.GetSpec() }

// Name is the job's name, filled in.
func (j *Job) Name() string { return j.Steps[0].Values().Expand("%x") }

// Phase is where a step is in its life: see docs/lifecycle.md.
type Phase uint8

// The phases. Their numbers are stored in snapshots.
const (
	// Absent is the phase that a step just submitted comes from.
	Absent Phase = iota
	Waiting
	Running
	Suspended
	Stopping
	Ended
)

// Active says whether a step in this phase holds resources.
func (p Phase) Active() bool { return p == Running || p == Suspended || p == Stopping }

// Step is the unit that is scheduled.
type Step struct {
	Job   *Job
	Spec  *pb.StepSpec
	Shape *Shape
	// Controls may be shared between steps.
	Controls *pb.Controls
	// Run is the current attempt, or the last one of an ended step.
	Run *Run
	// Result is that of the last attempt, and the final one once Ended.
	Result *pb.Result
	// Eligible is when a waiting step last became free of holds and dependencies, or its start date if later.
	Eligible Time
	Ended    Time
	Index    uint32
	// Revision counts the events that have changed the step.
	Revision uint32
	// Attempt counts its starts.
	Attempt uint32
	// Slot is the matcher's, to find its own record of the step without a map.
	Slot             uint32
	Phase            Phase
	AwaitsDependency bool
}

// ID names the step.
func (s *Step) ID() StepID { return StepID{s.Job.ID, s.Index} }

// Held says whether a user or system hold is on the step.
func (s *Step) Held() bool { return s.Controls.GetUserHold() || s.Controls.GetSystemHold() }

// Succeeded says whether the step has ended with exit code 0.
func (s *Step) Succeeded() bool {
	return s.Phase == Ended && s.Result.GetOutcome() == pb.Outcome_OUTCOME_COMPLETED
}

// Ready says whether the step waits only for a scheduler, or for its start date.
func (s *Step) Ready() bool { return s.Phase == Waiting && !s.AwaitsDependency && !s.Held() }

// WallLimit is how long the step may run.
func (s *Step) WallLimit() Duration { return Seconds(s.Shape.Request.GetWallLimitS()) }

// Deadline is when an active step reaches its wall limit, if it is not suspended again.
func (s *Step) Deadline() Time { return s.Run.Started.Add(s.WallLimit() + s.Run.SuspendedFor) }

// ArrayIndex is the step's index in its job's array.
func (s *Step) ArrayIndex() uint32 { return s.Job.Spec().GetArray().Index(s.Index) }

// Values are what the step's patterns stand for.
func (s *Step) Values() pattern.Values {
	values := pattern.Values{
		Job: uint64(s.Job.ID), Step: s.Index, ArrayIndex: s.ArrayIndex(),
		User: s.Job.User.Name, JobName: s.Job.Spec().GetName(), StepName: s.Spec.GetName(),
	}
	if s.Run != nil {
		values.Node = s.Run.Start.GetShares()[0].GetNode()
	}
	return values
}

// Run is one attempt at a step.
type Run struct {
	Start   *pb.StepStarted
	Started Time
	// Parts are in the order of Start.Shares. Read them only while the step is active or just leaving.
	Parts []Part
	// Result is the script's, while other nodes are still being emptied.
	Result   *pb.Result
	Stop     *pb.Stop
	Stopping Time
	// Suspended is when the CPUs were given up; zero while they are held.
	Suspended Time
	// SuspendedFor is the length of the earlier suspensions.
	SuspendedFor Duration
	SuspendedBy  StepID
	// Concluded is when the step's end was recorded, which may be well after it ended.
	Concluded Time
}

// Part is a run's share of one node.
type Part struct {
	Step  *Step
	Node  *Node
	Share *pb.Share
	// Ended is set once the node has reported the part empty.
	Ended bool

	slot int32 // in Node.Parts
}

// Lost says whether the part may be running on a node that has gone silent.
func (p Part) Lost() bool { return !p.Ended && p.Node.Link == Lost }

// PartOn returns the run's part on a node, or nil.
func (r *Run) PartOn(node string) *Part {
	for i := range r.Parts {
		if r.Parts[i].Share.GetNode() == node {
			return &r.Parts[i]
		}
	}
	return nil
}
