package client

import (
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Events yields pages of the event feed, in order and with none left out across a restart of the cluster.
// It goes on until ctx ends or, with NoWait, until the feed's present end. An error is the last thing it yields.
func (c *Client) Events(ctx context.Context, request *pb.EventsRequest) iter.Seq2[*pb.EventsResponse, error] {
	return func(yield func(*pb.EventsResponse, error) bool) {
		next := proto.CloneOf(request)
		next.NoWait = true // a first call that waited, and had to be repeated, would take a later "now"
		for {
			page, err := Call(ctx, c, api.Events, next)
			if !yield(page, err) || err != nil || request.GetNoWait() && page.GetAtEnd() {
				return
			}
			next.After, next.NoWait = page.Next, request.GetNoWait()
		}
	}
}
