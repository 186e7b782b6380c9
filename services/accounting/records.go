package accounting

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

// sharesPerRecord bounds a row of history. An array costs a row for each few hundred tasks, not for each one.
const sharesPerRecord = 512

// recordsOf packs ended steps into rows of history.
func recordsOf(ended []*state.Step) (records []store.Record) {
	slices.SortFunc(ended, func(a, b *state.Step) int { return a.ID().Compare(b.ID()) })
	for len(ended) > 0 {
		count, shares := 0, 0
		for ; count < len(ended) && ended[count].Job == ended[0].Job && shares < sharesPerRecord; count++ {
			if shares++; ended[count].Run != nil {
				shares += len(ended[count].Run.Start.GetShares()) - 1
			}
		}
		records, ended = append(records, recordOf(ended[:count])), ended[count:]
	}
	return records
}

func recordOf(steps []*state.Step) store.Record {
	job := steps[0].Job
	spec := withFirstStepOnly(job.Spec())
	packed := &pb.EndedSteps{Record: &pb.JobRecord{User: job.User.Name, Spec: spec}, Steps: make([]*pb.EndedStep, len(steps))}
	record := store.Record{
		Job: uint64(job.ID), FirstStep: steps[0].Index, LastStep: steps[len(steps)-1].Index, User: job.User.Name, SubmittedMs: int64(job.Submitted),
	}
	for i, step := range steps {
		row := &pb.EndedStep{Index: step.Index, Attempt: step.Attempt, UserPriority: step.Controls.GetUserPriority(), EndedMs: int64(step.Ended), Result: step.Result}
		if step.Spec != spec.GetSteps()[0] {
			if len(packed.Specs) == 0 || packed.Specs[len(packed.Specs)-1] != step.Spec {
				packed.Specs = append(packed.Specs, step.Spec)
			}
			row.Spec = uint32(len(packed.Specs))
		}
		if run := step.Run; run != nil {
			row.StartedMs, row.SuspendedForMs, row.Shares = int64(run.Started), int64(run.SuspendedFor), run.Start.GetShares()
		}
		packed.Steps[i], record.EndedMs = row, max(record.EndedMs, row.GetEndedMs())
	}
	record.Steps = encode(packed)
	return record
}

// withFirstStepOnly keeps the step that the job's name may refer to.
func withFirstStepOnly(spec *pb.JobSpec) *pb.JobSpec {
	if len(spec.GetSteps()) == 1 {
		return spec
	}
	short := &pb.JobSpec{}
	spec.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		short.ProtoReflect().Set(field, value)
		return true
	})
	short.Steps = spec.GetSteps()[:1]
	return short
}

// stepsOf unpacks a row of history. The steps' job lists only its first step, for its name.
func stepsOf(record *store.Record) ([]state.Step, error) {
	packed := &pb.EndedSteps{}
	err := proto.Unmarshal(record.Steps, packed)
	specs := append(packed.GetRecord().GetSpec().GetSteps(), packed.GetSpecs()...)
	lacksSpec := func(row *pb.EndedStep) bool { return int(row.GetSpec()) >= len(specs) }
	if err != nil || len(packed.GetSteps()) == 0 || slices.ContainsFunc(packed.GetSteps(), lacksSpec) {
		return nil, &pb.Error{Message: fmt.Sprintf("the history of job %d is damaged: ask an admin to restore the accounting database", record.Job)}
	}
	job := &state.Job{
		ID: state.JobID(record.Job), User: &state.User{Name: packed.GetRecord().GetUser()}, Record: packed.GetRecord(), Submitted: state.Time(record.SubmittedMs),
	}
	shapes := make([]state.Shape, len(specs))
	for i, spec := range specs {
		shapes[i].Request = spec.GetRequest()
	}
	steps := make([]state.Step, len(packed.GetSteps()))
	var controls *pb.Controls
	for i, row := range packed.GetSteps() {
		if controls == nil || controls.GetUserPriority() != row.GetUserPriority() {
			controls = &pb.Controls{UserPriority: row.GetUserPriority()}
		}
		steps[i] = state.Step{
			Job: job, Spec: specs[row.GetSpec()], Shape: &shapes[row.GetSpec()], Controls: controls, Result: row.GetResult(),
			Ended: state.Time(row.GetEndedMs()), Index: row.GetIndex(), Attempt: row.GetAttempt(), Phase: state.Ended,
		}
		if len(row.GetShares()) > 0 {
			steps[i].Run = &state.Run{
				Start: &pb.StepStarted{Shares: row.GetShares()}, Started: state.Time(row.GetStartedMs()), SuspendedFor: state.Duration(row.GetSuspendedForMs()),
			}
		}
	}
	if job.Steps = steps[:1]; steps[0].Index > 0 {
		job.Steps = []state.Step{{Job: job, Spec: specs[0]}}
	}
	return steps, nil
}
