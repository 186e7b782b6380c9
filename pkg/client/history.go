package client

import (
	"context"
	"crypto/rand"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// History yields steps, live and past, in order. An error is the last thing it yields.
func (c *Client) History(ctx context.Context, request *pb.HistoryRequest) iter.Seq2[Step, error] {
	request = proto.CloneOf(request)
	return pagedSteps(request.GetFrom(), func(from *pb.StepRef) (*pb.JobsResponse, error) {
		request.From = from
		return Call(ctx, c, api.History, request)
	})
}

func pagedSteps(first *pb.StepRef, fetch func(from *pb.StepRef) (*pb.JobsResponse, error)) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		for from := first; ; {
			page, err := fetch(from)
			if err != nil {
				yield(Step{}, err)
				return
			}
			for _, job := range page.GetJobs() {
				for _, info := range job.GetSteps() {
					step := Step{StepInfo: info, Cluster: page.GetCluster(), Job: job, Request: page.GetRequests()[info.GetRequest()]}
					if info.Reason != nil {
						step.Reason = page.GetReasons()[info.GetReason()]
					}
					if !yield(step, nil) {
						return
					}
				}
			}
			if from = page.GetNext(); from == nil {
				return
			}
		}
	}
}

// ChangeAccounts makes changes exactly once, all of them or none.
func (c *Client) ChangeAccounts(ctx context.Context, changes ...*pb.AccountChange) error {
	_, err := Call(ctx, c, api.ChangeAccounts, &pb.AccountChanged{Changes: changes, IdempotencyKey: rand.Text()})
	return err
}

// Accounts returns all the pages of a listing of accounts as one.
func (c *Client) Accounts(ctx context.Context, request *pb.AccountsRequest) (*pb.AccountsResponse, error) {
	request = proto.CloneOf(request)
	all := &pb.AccountsResponse{}
	for {
		page, err := Call(ctx, c, api.Accounts, request)
		if err != nil {
			return nil, err
		}
		all.Period, all.PeriodMonths, all.Accounts = page.GetPeriod(), page.GetPeriodMonths(), append(all.Accounts, page.GetAccounts()...)
		if request.From = page.GetNext(); request.From == "" {
			return all, nil
		}
	}
}

// Usage returns all the pages of a usage report as one.
func (c *Client) Usage(ctx context.Context, request *pb.UsageRequest) (*pb.UsageResponse, error) {
	request = proto.CloneOf(request)
	all := &pb.UsageResponse{}
	for {
		page, err := Call(ctx, c, api.Usage, request)
		if err != nil {
			return nil, err
		}
		all.Capacity, all.Rows = page.GetCapacity(), append(all.Rows, page.GetRows()...)
		if request.From = page.GetNext(); request.From == 0 {
			return all, nil
		}
	}
}
