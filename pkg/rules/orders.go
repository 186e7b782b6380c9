package rules

import (
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// ordersBytes is the size at which a node's orders are cut into another message.
const ordersBytes = 1 << 20

// NodeOrders is one message to one node.
type NodeOrders struct {
	Node   string
	Orders *pb.Orders
}

// session is what this dispatcher knows of an agent. None of it is a fact.
type session struct {
	node  *state.Node
	heard state.Time
	// returned is when the node came back from being lost, if it did.
	returned state.Time
	sequence uint64
	pending  []pendingOrder
}

// pendingOrder holds its blobs, which the state drops if the job ends before the order is taken.
type pendingOrder struct {
	order *pb.Order
	blobs [3]*pb.Blob
}

func (r *Rules) orderAll(step *state.Step, build func(*state.Step) pendingOrder) {
	order := build(step)
	for i := range step.Run.Parts {
		if part := &step.Run.Parts[i]; !part.Ended {
			r.order(part.Node, order)
		}
	}
}

// order drops an order to a node that is not connected: registering brings it up to date.
func (r *Rules) order(node *state.Node, order pendingOrder) {
	if node.Link != state.Connected || node.Removed {
		return
	}
	to := r.sessions[node]
	if len(to.pending) == 0 {
		r.ordered = append(r.ordered, to)
	}
	to.pending = append(to.pending, order)
}

func (to *session) takeOrders() (messages []NodeOrders) {
	var current *pb.Orders
	var included map[*pb.Blob]bool
	size := 0
	for _, next := range to.pending {
		if current == nil || size > ordersBytes {
			to.sequence++
			current, included, size = &pb.Orders{Registration: to.node.Registration, Sequence: to.sequence}, map[*pb.Blob]bool{}, 0
			messages = append(messages, NodeOrders{to.node.Name, current})
		}
		current.Orders = append(current.Orders, next.order)
		size += proto.Size(next.order)
		for _, blob := range next.blobs {
			if blob != nil && !included[blob] {
				included[blob] = true
				current.Blobs = append(current.Blobs, blob)
				size += len(blob.GetContent())
			}
		}
	}
	to.pending = nil
	return messages
}

func attemptOf(step *state.Step) *pb.Attempt {
	return &pb.Attempt{Job: uint64(step.Job.ID), Step: step.Index, Attempt: step.Attempt}
}

func (r *Rules) startOrder(step *state.Step) pendingOrder {
	record, job, launch := step.Job.Record, step.Job.Spec(), step.Spec.UnpackLaunch()
	spec := proto.CloneOf(step.Spec)
	spec.Launch, spec.PackedLaunch = launch, nil
	start := &pb.Start{
		User: record.GetUser(), Cluster: r.state.Cluster, Step: spec, ArrayIndex: step.ArrayIndex(), Shares: step.Run.Start.GetShares(),
		Job: &pb.JobSpec{
			Name: job.GetName(), Dialect: job.GetDialect(), SubmitDir: job.GetSubmitDir(), SubmitHost: job.GetSubmitHost(),
			ScriptPath: job.GetScriptPath(), Umask: job.Umask, Array: job.GetArray(), Traceparent: job.GetTraceparent(),
		},
	}
	if class := r.state.Policy.Classes[step.Shape.Request.GetClass()]; class != nil {
		start.Wrapper = class.Wrapper
	}
	if launch.GetExecutable() == "" {
		start.ScriptHash = record.GetScriptHash()
	}
	if launch.GetInheritEnvironment() {
		start.EnvironmentHash = record.GetEnvironmentHash()
	}
	return pendingOrder{
		order: &pb.Order{Attempt: attemptOf(step), Action: &pb.Order_Start{Start: start}},
		blobs: [...]*pb.Blob{r.state.Blob(start.GetScriptHash()), r.state.Blob(start.GetEnvironmentHash()), r.state.Blob(launch.GetEnvironmentHash())},
	}
}

func stopOrder(step *state.Step) pendingOrder {
	return pendingOrder{order: &pb.Order{Attempt: attemptOf(step), Action: &pb.Order_Stop{Stop: step.Run.Stop}}}
}

func steerOrder(step *state.Step) pendingOrder {
	steer := &pb.Steer{Suspended: step.Phase == state.Suspended, WallLimitS: step.Shape.Request.GetWallLimitS()}
	return pendingOrder{order: &pb.Order{Attempt: attemptOf(step), Action: &pb.Order_Steer{Steer: steer}}}
}
