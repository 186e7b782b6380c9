package accounting

import (
	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/state"
)

// capacity counts the cluster's CPUs, as they have been since a time.
type capacity struct {
	cpus
	since state.Time
	nodes []cpus // by the node's index
}

// cpus are down while their node takes no new steps, and no step holds them.
type cpus struct{ total, down int64 }

// NodeChanged counts the time up to now if the node's CPUs now count differently.
func (b *books) NodeChanged(node *state.Node) {
	var now cpus
	if !node.Removed {
		if now.total = int64(node.Spec.GetCpus()); !node.Open() {
			now.down = max(now.total-int64(node.Used.CPUs), 0)
		}
	}
	c := &b.capacity
	for len(c.nodes) <= node.Index {
		c.nodes = append(c.nodes, cpus{})
	}
	if was := c.nodes[node.Index]; was != now {
		b.addCapacity(b.pending, b.state.Now)
		c.total, c.down = c.total+now.total-was.total, c.down+now.down-was.down
		c.since, c.nodes[node.Index] = b.state.Now, now
	}
}

func (b *books) recountClosedNodes(run *state.Run) {
	for _, part := range run.Parts {
		if !part.Node.Open() {
			b.NodeChanged(part.Node)
		}
	}
}

func (b *books) addCapacity(rows *pending, to state.Time) {
	if b.capacity.total == 0 {
		return
	}
	b.forDays(b.capacity.since, to, func(day accounts.Day, ms int64) {
		row := entry(rows.capacity, day)
		row.Total, row.Down = row.Total+b.capacity.total*ms, row.Down+b.capacity.down*ms
	})
}
