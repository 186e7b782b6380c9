package rules

import (
	"fmt"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

func (r *Rules) admin(request *pb.AdminRequest) error {
	if !r.state.IsAdmin(r.by) {
		return pb.Denied.Errorf("only an admin may do that, and the policy does not list %s as one", r.by)
	}
	switch action := request.GetAction().(type) {
	case *pb.AdminRequest_ApplyPolicy:
		if _, err := policy.Parse(action.ApplyPolicy.GetToml()); err != nil {
			return pb.Invalid.Errorf("%v", err)
		}
		if action.ApplyPolicy.GetToml() != r.state.Policy.Text {
			r.record(&pb.Event{Fact: &pb.Event_PolicyApplied{PolicyApplied: action.ApplyPolicy}})
		}
	case *pb.AdminRequest_Pause:
		class, classes := action.Pause.GetClass(), r.state.Policy.Classes
		if action.Pause.GetPaused() && class != "" && len(classes) > 0 && classes[class] == nil {
			return pb.NotFound.Errorf("there is no class %q: name one of %s", class, r.state.Policy.ClassNames())
		}
		r.record(&pb.Event{Fact: &pb.Event_SchedulingPaused{SchedulingPaused: action.Pause}})
	case *pb.AdminRequest_FavorUser:
		r.record(&pb.Event{Fact: &pb.Event_UserFavored{UserFavored: action.FavorUser}})
	case *pb.AdminRequest_SetNodes:
		return r.setNodes(action.SetNodes)
	case *pb.AdminRequest_RemoveNodes:
		return r.removeNodes(action.RemoveNodes.GetNames())
	default:
		return pb.Invalid.Errorf("the request names no action")
	}
	return nil
}

func (r *Rules) setNodes(request *pb.SetNodes) error {
	nodes, err := r.state.NodesNamed(request.GetNames())
	for _, node := range nodes {
		r.setMode(node, request.GetMode(), request.GetReason())
		if request.GetMode() != pb.NodeMode_NODE_MODE_DOWN {
			continue
		}
		why := fmt.Sprintf("%s marked node %s down", r.by, node.Name)
		if node.Link == state.Lost {
			r.writeOff(node, why)
			continue
		}
		// A node that may still answer has to report its steps gone before they can run elsewhere.
		for _, part := range livePartsOn(node) {
			if part.Step.Phase != state.Stopping {
				r.stop(part.Step, &pb.Stop{Outcome: pb.Outcome_OUTCOME_NODE_FAILED, Message: why, Requeue: true})
			}
		}
	}
	return err
}

func (r *Rules) removeNodes(names []string) error {
	nodes, err := r.state.NodesNamed(names)
	for _, node := range nodes {
		if len(node.Parts) > 0 {
			return pb.Invalid.Errorf("node %s still holds %d steps: drain it, or mark it down, first", node.Name, len(node.Parts))
		}
	}
	for _, node := range nodes {
		r.remove(node)
	}
	return err
}
