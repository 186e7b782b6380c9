package client

import (
	"context"
	"crypto/rand"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Submit queues a job exactly once, however often the call has to be repeated.
func (c *Client) Submit(ctx context.Context, job *pb.JobSpec) (*pb.SubmitResponse, error) {
	return Call(ctx, c, api.Submit, &pb.SubmitRequest{Job: job, IdempotencyKey: rand.Text()})
}

// Control changes steps, and returns how many. It gives the request an idempotency key.
func (c *Client) Control(ctx context.Context, request *pb.ControlRequest) (int, error) {
	request.IdempotencyKey = rand.Text()
	response, err := Call(ctx, c, api.Control, request)
	return int(response.GetSteps()), err
}

// Step is one row of a listing.
type Step struct {
	*pb.StepInfo
	Cluster string
	Job     *pb.JobInfo
	Request *pb.Request
	// Reason is nil unless the step waits and reasons were asked for.
	Reason *pb.Reason
}

// Steps yields a listing in order, page after page. An error is the last thing it yields.
func (c *Client) Steps(ctx context.Context, request *pb.JobsRequest) iter.Seq2[Step, error] {
	request = proto.CloneOf(request)
	return pagedSteps(request.GetFrom(), func(from *pb.StepRef) (*pb.JobsResponse, error) {
		request.From = from
		return Call(ctx, c, api.Jobs, request)
	})
}

// Wait blocks until the jobs have ended or, if the request says so, started.
// With no jobs it waits for all of the caller's.
func (c *Client) Wait(ctx context.Context, request *pb.WaitRequest) (*pb.WaitResponse, error) {
	request = proto.CloneOf(request)
	worst := &pb.WaitResponse{}
	for {
		response, err := Call(ctx, c, api.Wait, request)
		if err != nil {
			return nil, err
		}
		// A later answer may not count a failure: jobs that ended are left out of the next request, or forgotten.
		if response.GetUnsuccessful() >= worst.GetUnsuccessful() {
			worst = response
		}
		if response.GetDone() {
			worst.Done, worst.Pending = true, nil
			return worst, nil
		}
		request.Jobs = response.GetPending()
	}
}

// Nodes returns the nodes named, or all of them, in order of name.
func (c *Client) Nodes(ctx context.Context, names ...string) (*pb.NodesResponse, error) {
	all := &pb.NodesResponse{}
	for {
		page, err := Call(ctx, c, api.Nodes, &pb.NodesRequest{Names: names, From: all.GetNext()})
		if err != nil {
			return nil, err
		}
		all.Cluster, all.Next, all.Nodes = page.GetCluster(), page.GetNext(), append(all.Nodes, page.GetNodes()...)
		if all.Next == "" {
			return all, nil
		}
	}
}
