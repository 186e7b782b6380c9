package rules

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	maxUserPriority = 100
	maxSignal       = 64
)

func (r *Rules) control(request *pb.ControlRequest) (*pb.CommandResult, error) {
	key := controlKey{r.by, request.GetIdempotencyKey()}
	count, done := r.recent.lookUp(key)
	if !done {
		steps, err := r.stepsToControl(request.GetSelection())
		if err == nil {
			count, err = r.act(request, steps)
		}
		if err != nil {
			return nil, err
		}
		r.recent.add(key, count)
	}
	return &pb.CommandResult{Steps: uint32(count)}, nil
}

// stepsToControl returns the live steps selected. A user's filter picks among their own jobs only.
func (r *Rules) stepsToControl(selection *pb.Selection) ([]*state.Step, error) {
	if proto.Size(selection) == 0 {
		return nil, pb.Invalid.Errorf("no job is named: give job ids, or a user")
	}
	admin := r.state.IsAdmin(r.by)
	for _, ref := range selection.GetJobs() {
		steps := r.state.Resolve(ref)
		if steps == nil {
			return nil, pb.NotFound.Errorf("job %s is not in the queue", state.RefText(ref))
		}
		if owner := steps[0].Job.User.Name; owner != r.by && !admin && !r.managesClassOf(steps) {
			return nil, pb.Denied.Errorf("job %s belongs to %s: only its owner or an admin may change it", state.RefText(ref), owner)
		}
	}
	if !admin {
		if slices.ContainsFunc(selection.GetUsers(), func(user string) bool { return user != r.by }) {
			return nil, pb.Denied.Errorf("only an admin may change other users' jobs")
		}
		selection.Mine = selection.GetMine() || len(selection.GetJobs()) == 0
	}
	return slices.Collect(r.state.Select(state.Query{Selection: selection, Caller: r.by})), nil
}

func (r *Rules) managesClassOf(steps []state.Step) bool {
	for i := range steps {
		if !r.state.Policy.IsClassAdmin(r.by, steps[i].Shape.Request.GetClass()) {
			return false
		}
	}
	return true
}

func (r *Rules) act(request *pb.ControlRequest, steps []*state.Step) (count int, err error) {
	if (request.GetHold().GetSystem() || request.GetFavor() != nil || request.GetExempt() != nil) && !r.state.IsAdmin(r.by) {
		return 0, pb.Denied.Errorf("only an admin may set or release a system hold, favour a job or exempt it from a limit")
	}
	switch action := request.GetAction().(type) {
	case *pb.ControlRequest_Cancel:
		r.cancel(steps)
		return len(steps), nil
	case *pb.ControlRequest_Hold:
		return r.adjust(steps, func(controls *pb.Controls) {
			if action.Hold.GetSystem() {
				controls.SystemHold = !action.Hold.GetRelease()
			} else {
				controls.UserHold = !action.Hold.GetRelease()
			}
		}), nil
	case *pb.ControlRequest_Prioritize:
		return r.prioritize(steps, action.Prioritize)
	case *pb.ControlRequest_Favor:
		return r.adjust(steps, func(controls *pb.Controls) { controls.Favored = action.Favor.GetFavored() }), nil
	case *pb.ControlRequest_Exempt:
		if err := limits.CheckName(action.Exempt.GetLimit()); err != nil {
			return 0, err
		}
		return r.adjust(steps, func(controls *pb.Controls) {
			controls.ExemptFrom = slices.Compact(slices.Sorted(slices.Values(append(controls.ExemptFrom, action.Exempt.GetLimit()))))
		}), nil
	case *pb.ControlRequest_Signal:
		return r.signal(steps, action.Signal)
	case *pb.ControlRequest_Requeue:
		return r.requeue(steps)
	case *pb.ControlRequest_Edit:
		return len(steps), r.edit(steps, action.Edit.GetSpec())
	}
	return 0, pb.Invalid.Errorf("the request names no action")
}

// cancel ends the waiting steps first and wakes watchers last, so that no step that is itself
// being cancelled is released, or marked as not run, on the way.
func (r *Rules) cancel(steps []*state.Step) {
	result := &pb.Result{Outcome: pb.Outcome_OUTCOME_CANCELLED, Message: "cancelled by " + r.by}
	var ended []*state.Step
	for _, step := range steps {
		if step.Phase == state.Waiting {
			r.recordEnd(step, result)
			ended = append(ended, step)
		}
	}
	for _, step := range steps {
		if step.Phase.Active() && (step.Run.Stop == nil || step.Run.Stop.GetRequeue()) {
			r.stop(step, &pb.Stop{Outcome: result.GetOutcome(), Message: result.GetMessage()})
		}
	}
	for _, step := range ended {
		r.wakeWatchers(step)
	}
}

func (r *Rules) adjust(steps []*state.Step, change func(*pb.Controls)) (count int) {
	var before, after *pb.Controls // an array's tasks share theirs
	for _, step := range steps {
		if step.Controls != before {
			before, after = step.Controls, proto.CloneOf(step.Controls)
			if change(after); proto.Equal(before, after) {
				after = nil
			}
		}
		if after != nil {
			r.record(&pb.Event{Fact: &pb.Event_StepAdjusted{StepAdjusted: &pb.StepAdjusted{Job: uint64(step.Job.ID), Step: step.Index, Controls: after}}})
		}
	}
	return len(steps)
}

func (r *Rules) prioritize(steps []*state.Step, request *pb.Prioritize) (count int, err error) {
	if value := request.GetValue(); !request.GetRelative() && (value < 0 || value > maxUserPriority) {
		return 0, pb.Invalid.Errorf("a priority runs from 0 to %d, not %d", maxUserPriority, value)
	}
	waiting := slices.DeleteFunc(steps, func(step *state.Step) bool { return step.Phase != state.Waiting })
	return r.adjust(waiting, func(controls *pb.Controls) {
		value := int64(request.GetValue())
		if request.GetRelative() {
			value += int64(controls.GetUserPriority())
		}
		controls.UserPriority = uint32(min(max(value, 0), maxUserPriority))
	}), nil
}

func (r *Rules) signal(steps []*state.Step, request *pb.Signal) (count int, err error) {
	if request.GetNumber() == 0 || request.GetNumber() > maxSignal {
		return 0, pb.Invalid.Errorf("there is no signal %d", request.GetNumber())
	}
	signal := &pb.Order_Signal{Signal: &pb.SendSignal{Number: request.GetNumber(), ScriptOnly: request.GetScriptOnly()}}
	for _, step := range steps {
		if step.Phase.Active() {
			r.orderAll(step, func(step *state.Step) pendingOrder {
				return pendingOrder{order: &pb.Order{Attempt: attemptOf(step), Action: signal}}
			})
			count++
		}
	}
	return count, nil
}

func (r *Rules) requeue(steps []*state.Step) (count int, err error) {
	steps = slices.DeleteFunc(steps, func(step *state.Step) bool { return step.Phase != state.Running && step.Phase != state.Suspended })
	for _, step := range steps {
		if !mayRunAgain(step) {
			return 0, pb.Invalid.Errorf("step %v asked never to be run again: cancel it and submit it anew", step.ID())
		}
	}
	for _, step := range steps {
		r.stop(step, &pb.Stop{Outcome: pb.Outcome_OUTCOME_CANCELLED, Message: "requeued by " + r.by, Requeue: true})
	}
	return len(steps), nil
}
