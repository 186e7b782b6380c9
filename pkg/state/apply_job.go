package state

import (
	"fmt"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// DefaultUserPriority is a step's user priority unless its owner sets one.
const DefaultUserPriority = 50

// forgottenJob keeps a forgotten job's place in order, so that the job itself can be freed.
var forgottenJob = &Job{forgotten: true}

var plainControls = &pb.Controls{UserPriority: DefaultUserPriority}

func (s *State) submit(fact *pb.JobSubmitted) error {
	if id := JobID(fact.GetJob().GetId()); id <= s.LastJob || len(fact.GetJob().GetSpec().GetSteps()) == 0 {
		return fmt.Errorf("job %d has no steps or is out of order after job %d", id, s.LastJob)
	}
	job := s.addJob(fact.GetJob(), s.Now)
	s.keepBlobs(job.Record, fact.GetBlobs())
	s.LastJob = job.ID
	s.was = Step{}
	for i := range job.Steps {
		s.stepChanged(&job.Steps[i])
	}
	return nil
}

func (s *State) addJob(record *pb.JobRecord, submitted Time) *Job {
	job := &Job{ID: JobID(record.GetId()), User: s.addUser(record.GetUser()), Record: record, Submitted: submitted}
	job.Steps = make([]Step, 0, job.Spec().StepCount())
	for _, spec := range job.Spec().GetSteps() {
		count := int(job.Spec().StepsOf(spec))
		step := Step{
			Job: job, Spec: spec, Shape: s.shapeOf(spec.GetRequest(), count), Controls: controlsOf(spec),
			Phase: Waiting, AwaitsDependency: spec.GetDependency() != nil,
			Eligible: max(submitted, Time(spec.GetStartAfterMs())),
		}
		for range count {
			step.Index = uint32(len(job.Steps))
			job.Steps = append(job.Steps, step)
		}
	}
	job.Live = int32(len(job.Steps))
	job.User.LiveSteps += len(job.Steps)
	s.LiveSteps += len(job.Steps)
	s.jobCount++
	s.inOrder, s.ids = append(s.inOrder, job), append(s.ids, job.ID)
	if key := record.GetIdempotencyKey(); key != "" {
		job.User.byKey[key] = job
	}
	return job
}

func controlsOf(spec *pb.StepSpec) *pb.Controls {
	if !spec.GetUserHold() && !spec.GetSystemHold() && spec.UserPriority == nil {
		return plainControls
	}
	controls := &pb.Controls{UserHold: spec.GetUserHold(), SystemHold: spec.GetSystemHold(), UserPriority: DefaultUserPriority}
	if spec.UserPriority != nil {
		controls.UserPriority = spec.GetUserPriority()
	}
	return controls
}

// countEnded moves an ended step from the live counts to the ended ones.
func (s *State) countEnded(step *Step) {
	job := step.Job
	job.Live--
	if !step.Succeeded() {
		job.Unsuccessful++
	}
	job.User.LiveSteps--
	s.LiveSteps--
	s.EndedSteps++
	if job.Live == 0 {
		job.Ended = s.Now
		s.ended = append(s.ended, job)
		s.countBlobs(job.Record, -1)
	}
}

func (s *State) forget(id JobID) error {
	job := s.Job(id)
	if job == nil || job.Live > 0 {
		return fmt.Errorf("job %d is forgotten, but is not an ended job", id)
	}
	for i := range job.Steps {
		s.dropShape(job.Steps[i].Shape)
	}
	s.EndedSteps -= len(job.Steps)
	s.jobCount--
	delete(job.User.byKey, job.Record.GetIdempotencyKey())
	job.forgotten = true
	s.inOrder[s.placeOf(id)] = forgottenJob
	for len(s.ended) > 0 && s.ended[0].forgotten {
		s.ended[0], s.ended = nil, s.ended[1:]
	}
	if len(s.inOrder) > 2*s.jobCount {
		s.inOrder = slices.DeleteFunc(s.inOrder, func(job *Job) bool { return job.forgotten })
		s.ids = s.ids[:0]
		for _, kept := range s.inOrder {
			s.ids = append(s.ids, kept.ID)
		}
	}
	return nil
}
