package state

import "github.com/ballast-sched/ballast/pkg/pb"

// Link is how a node's agent stands with the active dispatcher.
type Link uint8

// The links. Their numbers are stored in snapshots.
const (
	// Connecting nodes have not registered with this dispatcher yet.
	Connecting Link = iota
	Connected
	// Lost nodes have gone silent, and may still be running their steps.
	Lost
)

// Node is a machine that has registered.
type Node struct {
	Name string
	// Index is the node's place in State.Nodes.
	Index int
	// Registered is what the agent said, and Spec what the node offers under the policy.
	Registered, Spec *pb.NodeSpec
	Registration     uint64
	Journal          string
	Link             Link
	// LastContact is set while the node is lost.
	LastContact Time
	Mode        pb.NodeMode
	Reason      string
	Removed     bool

	Used Usage
	// Parts are those of the active steps, in no order.
	Parts []*Part
}

// Usage is what the steps on a node hold.
type Usage struct {
	CPUs, GPUs uint32
	MemoryMB   uint64
	Resources  Counters
}

// Counters are amounts by name.
type Counters map[string]uint64

func (c *Counters) add(amounts []*pb.Amount) {
	for _, amount := range amounts {
		if *c == nil {
			*c = Counters{}
		}
		(*c)[amount.GetName()] += amount.GetCount()
	}
}

func (c *Counters) remove(amounts []*pb.Amount) {
	for _, amount := range amounts {
		if (*c)[amount.GetName()] -= amount.GetCount(); (*c)[amount.GetName()] == 0 {
			delete(*c, amount.GetName())
		}
	}
}

// Open says whether the node takes new steps.
func (n *Node) Open() bool {
	return n.Link == Connected && n.Mode == pb.NodeMode_NODE_MODE_UNSPECIFIED && !n.Removed
}

func (n *Node) hold(part *Part) {
	part.slot = int32(len(n.Parts))
	n.Parts = append(n.Parts, part)
	n.Used.CPUs += part.Share.GetCpus()
	n.Used.GPUs += part.Share.GetGpus()
	n.Used.MemoryMB += part.Share.GetMemoryMb()
	n.Used.Resources.add(part.Share.GetResources())
}

func (n *Node) release(part *Part) {
	last := len(n.Parts) - 1
	n.Parts[last].slot = part.slot
	n.Parts[part.slot], n.Parts[last] = n.Parts[last], nil
	n.Parts = n.Parts[:last]
	n.Used.CPUs -= part.Share.GetCpus()
	n.Used.GPUs -= part.Share.GetGpus()
	n.Used.MemoryMB -= part.Share.GetMemoryMb()
	n.Used.Resources.remove(part.Share.GetResources())
}
