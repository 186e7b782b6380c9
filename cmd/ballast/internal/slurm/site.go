package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// site is the cluster and its policy.
type site struct {
	*pb.ClusterResponse
	policy *policy.Policy
}

func loadSite(ctx context.Context, c *client.Client) (site, error) {
	cluster, err := client.Call(ctx, c, api.Cluster, &pb.ClusterRequest{})
	if err != nil {
		return site{}, err
	}
	rules, err := policy.Parse(cluster.GetPolicy())
	return site{cluster, rules}, err
}

func (s site) paused(class string) bool {
	return slices.Contains(s.GetPausedClasses(), "") || slices.Contains(s.GetPausedClasses(), class)
}

// checkClusters refuses a --clusters that leaves this one out.
func checkClusters(ctx context.Context, c *client.Client, names []string) error {
	if len(names) == 0 || slices.Contains(names, "all") {
		return nil
	}
	cluster, err := client.Call(ctx, c, api.Cluster, &pb.ClusterRequest{})
	if err == nil && !slices.Contains(names, cluster.GetCluster()) {
		return fmt.Errorf("--clusters: this cluster is %s, not %s: set BALLAST_SOCKET to reach another", cluster.GetCluster(), strings.Join(names, ","))
	}
	return err
}

// priorities are those of waiting steps, by their ids as users write them.
type priorities map[string]float64

func loadPriorities(ctx context.Context, c *client.Client, selection *pb.Selection) (priorities, error) {
	all := priorities{}
	for request := (&pb.PrioritiesRequest{Selection: selection}); ; {
		page, err := client.Call(ctx, c, api.Priorities, request)
		for _, step := range page.GetSteps() {
			all[step.GetId()] = step.GetPriority()
		}
		if request.From = page.GetNext(); err != nil || request.From == nil {
			return all, err
		}
	}
}

// of is zero for a held step, as in Slurm, and for one that has started.
func (p priorities) of(r row) int64 {
	if r.GetState() != pb.StepState_STEP_STATE_QUEUED {
		return 0
	}
	r.folded = nil
	return max(int64(p[r.id()]), 1)
}
