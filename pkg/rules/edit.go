package rules

import (
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/admission"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// edit changes every step or, if one could not be submitted as changed, none.
func (r *Rules) edit(steps []*state.Step, change *pb.StepSpec) error {
	editable := &pb.StepSpec{
		Request: change.GetRequest(), StartAfterMs: change.GetStartAfterMs(), NoRequeue: change.GetNoRequeue(),
		Mail: change.GetMail(), Comment: change.GetComment(),
	}
	if !proto.Equal(change, editable) {
		return pb.Invalid.Errorf("only a step's request, start date, mail and comment can be edited: cancel it and submit it anew")
	}
	limit := change.GetRequest().GetWallLimitS()
	extension := limit > 0 && r.state.IsAdmin(r.by) && proto.Equal(change, &pb.StepSpec{Request: &pb.Request{WallLimitS: limit}})
	edited := map[*pb.StepSpec]*pb.StepSpec{} // an array's tasks share theirs
	for _, step := range steps {
		if step.Phase == state.Stopping || step.Phase != state.Waiting && !extension {
			return pb.Denied.Errorf("step %v has started: only an admin may change it, and only its wall limit", step.ID())
		}
		if edited[step.Spec] != nil {
			continue
		}
		spec := withChange(step.Spec, change)
		edited[step.Spec] = spec
		// An admin may extend a step beyond what its class allows.
		if err := admission.Edited(r.state, r.ownerOf(step), spec, extension); err != nil {
			return pb.AsError(err).GetCode().Errorf("step %v: %v", step.ID(), err)
		}
	}
	for _, step := range steps {
		r.record(&pb.Event{Fact: &pb.Event_StepEdited{StepEdited: &pb.StepEdited{Job: uint64(step.Job.ID), Step: step.Index, Spec: edited[step.Spec]}}})
		if step.Phase.Active() {
			r.orderAll(step, steerOrder)
		}
	}
	return nil
}

// ownerOf knows the owner's groups only if the owner is asking; otherwise the one that the step was admitted with.
func (r *Rules) ownerOf(step *state.Step) admission.Owner {
	if step.Job.User.Name == r.by {
		return admission.Owner{Name: r.by, Groups: r.groups}
	}
	return admission.Owner{Name: step.Job.User.Name, Groups: []string{step.Shape.Request.GetGroup()}}
}

// withChange merges a change into a copy of a spec. Fields that mean something only together are replaced together.
func withChange(spec, change *pb.StepSpec) *pb.StepSpec {
	spec = proto.CloneOf(spec)
	request, wanted := spec.GetRequest(), change.GetRequest()
	newNodes, newTotal := wanted.GetMinNodes()+wanted.GetMaxNodes() > 0, wanted.GetTotalTasks() > 0
	if newNodes || newTotal || len(wanted.GetNodeTasks()) > 0 {
		request.MinNodes, request.MaxNodes, request.TotalTasks, request.Blocking, request.NodeTasks = 0, 0, 0, 0, nil
		if !newNodes || newTotal {
			request.TasksPerNode = 0
		}
	} else if wanted.GetTasksPerNode() > 0 && request.GetMinNodes() > 0 {
		request.TotalTasks = 0
	}
	if wanted.GetMemoryPerTaskMb()+wanted.GetMemoryPerNodeMb() > 0 {
		request.MemoryPerTaskMb, request.MemoryPerNodeMb = 0, 0
	}
	if wanted.GetGpusPerTask()+wanted.GetGpusPerNode() > 0 {
		request.GpusPerTask, request.GpusPerNode = 0, 0
	}
	if len(wanted.GetResources()) > 0 {
		request.Resources = nil
	}
	if change.GetMail() != nil {
		spec.Mail = nil
	}
	proto.Merge(spec, change)
	return spec
}
