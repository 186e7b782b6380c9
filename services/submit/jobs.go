package submit

import (
	"context"
	"iter"
	"time"

	"github.com/ballast-sched/ballast/pkg/listing"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func (s *service) jobs(ctx context.Context, user string, request *pb.JobsRequest) (*pb.JobsResponse, error) {
	query := state.Query{Selection: request.GetSelection(), Caller: user, IncludeEnded: request.GetIncludeEnded(), From: state.StepIDOf(request.GetFrom())}
	return s.list(ctx, request, func(cluster *state.State) iter.Seq[*state.Step] { return cluster.Select(query) })
}

// list makes a page of the steps that pick yields, with what the request asks to know of each.
func (s *service) list(ctx context.Context, request *pb.JobsRequest, pick func(*state.State) iter.Seq[*state.Step]) (*pb.JobsResponse, error) {
	position, err := s.replica.CatchUp(ctx)
	if err != nil {
		return nil, err
	}
	var reasons *pageReasons
	var page *listing.Page
	s.scan(len(request.GetSelection().GetJobs()) == 0, func(cluster *state.State) {
		page = listing.NewPage(cluster.Cluster, request.GetDetails())
		if request.GetReasons() {
			reasons = newPageReasons(cluster, page.Response, state.At(time.Now()))
		}
		for step := range pick(cluster) {
			if request.GetFold() && page.Fold(step) {
				continue
			}
			row := page.Add(step)
			if row == nil {
				break
			}
			if step.Phase == state.Waiting {
				parked := s.ledger.Parked(step)
				if row.Parked = parked != nil; reasons != nil {
					reasons.add(step, row, parked)
				}
			}
		}
	})
	if reasons != nil {
		reasons.askSchedulers(ctx, s.conn, position)
	}
	return page.Response, nil
}

// scan reads the replica, taking its turn if the read may cover the whole queue.
func (s *service) scan(wholeQueue bool, read func(*state.State)) {
	if wholeQueue {
		s.scans <- struct{}{}
		defer func() { <-s.scans }()
	}
	s.replica.View(read)
}
