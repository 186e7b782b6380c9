package rules

import (
	"crypto/sha256"
	"strings"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// submit takes a job that has passed admission, and owns its spec from here on.
func (r *Rules) submit(request *pb.SubmitRequest) (*pb.CommandResult, error) {
	if job := r.state.JobByKey(r.by, request.GetIdempotencyKey()); job != nil {
		return receipt(job), nil
	}
	spec := request.GetJob()
	if count := spec.StepCount(); count == 0 {
		return nil, pb.Invalid.Errorf("the job has no steps")
	} else if uint64(r.state.LiveSteps)+count > uint64(r.settings.MaxLiveSteps) {
		return nil, pb.OverLimit.Errorf("the queue holds %d steps and takes %d at most, so %d more do not fit: submit when some have ended",
			r.state.LiveSteps, r.settings.MaxLiveSteps, count)
	}
	for _, step := range spec.GetSteps() {
		if err := r.checkParents(step.GetDependency()); err != nil {
			return nil, err
		}
	}
	if err := r.ledger.Admit(r.by, spec); err != nil {
		return nil, err
	}
	id := r.state.LastJob + 1
	fact := &pb.JobSubmitted{Job: &pb.JobRecord{Id: uint64(id), User: r.by, IdempotencyKey: request.GetIdempotencyKey(), Spec: spec}}
	r.moveSecretsToBlobs(fact)
	state.Compact(fact.GetJob())
	r.record(&pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: fact}})
	job := r.state.Job(id)
	for i := range job.Steps {
		if job.Steps[i].AwaitsDependency {
			r.checkDependency(&job.Steps[i])
		}
	}
	return receipt(job), nil
}

func receipt(job *state.Job) *pb.CommandResult {
	return &pb.CommandResult{Job: uint64(job.ID), Steps: uint32(len(job.Steps))}
}

// moveSecretsToBlobs leaves only hashes in the record, which every replica keeps.
func (r *Rules) moveSecretsToBlobs(fact *pb.JobSubmitted) {
	brought := map[[sha256.Size]byte]bool{}
	store := func(text string) []byte {
		if text == "" {
			return nil
		}
		content := []byte(text)
		hash := sha256.Sum256(content)
		if !brought[hash] && r.state.Blob(hash[:]) == nil {
			brought[hash] = true
			fact.Blobs = append(fact.Blobs, &pb.Blob{Hash: hash[:], Content: content})
		}
		return hash[:]
	}
	record, spec := fact.GetJob(), fact.GetJob().GetSpec()
	record.ScriptHash, spec.Script = store(spec.GetScript()), ""
	record.EnvironmentHash, spec.Environment = store(terminated(spec.GetEnvironment())), nil
	for _, step := range spec.GetSteps() {
		if launch := step.GetLaunch(); launch != nil {
			launch.EnvironmentHash, launch.Environment = store(terminated(launch.GetEnvironment())), nil
		}
		step.PackLaunch()
	}
}

func terminated(entries []string) string {
	if len(entries) == 0 {
		return ""
	}
	return strings.Join(entries, "\x00") + "\x00"
}
