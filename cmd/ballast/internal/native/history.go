package native

import (
	"context"
	"iter"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func everyStep(ctx context.Context, c *client.Client, request *pb.JobsRequest) iter.Seq2[client.Step, error] {
	request.IncludeEnded = true
	return c.Steps(ctx, request)
}
