package client

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Estimates are in order of job and step.
type Estimates []*pb.Estimate

// Of returns the estimate for a row of a listing, or nil if the step was not waiting.
func (e Estimates) Of(step Step) *pb.Estimate {
	i, found := slices.BinarySearchFunc(e, step, func(estimate *pb.Estimate, step Step) int {
		return cmp.Or(cmp.Compare(estimate.GetJob(), step.Job.GetId()), cmp.Compare(estimate.GetStep(), step.GetStep()))
	})
	if !found {
		return nil
	}
	return e[i]
}

// Estimates says when the waiting steps of a selection, or those of a trial job, are expected to start.
func (c *Client) Estimates(ctx context.Context, request *pb.EstimatesRequest) (Estimates, error) {
	request = proto.CloneOf(request)
	var all Estimates
	for {
		page, err := Call(ctx, c, api.Estimates, request)
		if err != nil {
			return nil, err
		}
		all = append(all, page.GetEstimates()...)
		if request.From, request.Advice = page.GetNext(), false; request.From == nil {
			return all, nil
		}
	}
}
