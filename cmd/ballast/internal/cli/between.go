package cli

import (
	"context"
	"time"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// HistoryBetween returns the request for the steps that were live on some of the site's days, and
// the site's time zone. A zero day leaves that end open.
func HistoryBetween(ctx context.Context, c *client.Client, first, last accounts.Day) (*pb.HistoryRequest, *time.Location, error) {
	cluster, err := client.Call(ctx, c, api.Cluster, &pb.ClusterRequest{})
	if err != nil {
		return nil, nil, err
	}
	site, err := policy.Parse(cluster.GetPolicy())
	if err != nil {
		return nil, nil, err
	}
	request := &pb.HistoryRequest{}
	if first != 0 {
		request.SinceMs = first.Start(site.Location()).UnixMilli()
	}
	if last != 0 {
		request.UntilMs = last.Add(1).Start(site.Location()).UnixMilli()
	}
	return request, site.Location(), nil
}
