package pb

// State is the word for what a node is doing.
func (node *NodeInfo) State() string {
	switch drained := node.GetMode() == NodeMode_NODE_MODE_DRAINED; {
	case node.GetMode() == NodeMode_NODE_MODE_DOWN:
		return "down"
	case !node.GetConnected():
		return "lost"
	case drained && node.GetSteps() > 0:
		return "draining"
	case drained:
		return "drained"
	case node.GetSteps() == 0:
		return "idle"
	case node.GetUsedCpus() >= node.GetSpec().GetCpus():
		return "full"
	}
	return "mixed"
}
