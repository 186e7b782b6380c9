package submit

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	// tripsAtOnce is enough that a lone job never waits for another's commit.
	tripsAtOnce = 8
	// A trip takes no more jobs once it has this many, or this many bytes.
	tripJobs, tripBytes = 500, 1 << 20
	// maxCommandBytes is a request with what admission adds to it. With tripBytes, it fits in a message.
	maxCommandBytes = api.MaxRequestBytes + tripBytes
)

// courier takes jobs to the dispatcher. Like the group commit it has no timer: those that gather
// while every trip is under way go in one message, which costs a job a quarter less than its own.
type courier struct {
	conn    *bus.Conn
	parcels chan *parcel
}

type parcel struct {
	command *pb.Command
	size    int
	outcome chan *pb.CommandOutcome
}

func startCourier(ctx context.Context, conn *bus.Conn) *courier {
	c := &courier{conn: conn, parcels: make(chan *parcel)}
	for range tripsAtOnce {
		go func() {
			for {
				select {
				case first := <-c.parcels:
					c.travel(ctx, c.gather(first))
				case <-ctx.Done():
					return
				}
			}
		}()
	}
	return c
}

// deliver is bus.Call for a command whose log position is not needed.
func (c *courier) deliver(ctx context.Context, command *pb.Command) (*pb.CommandResult, error) {
	p := &parcel{command: command, size: proto.Size(command), outcome: make(chan *pb.CommandOutcome, 1)}
	if p.size > maxCommandBytes {
		return nil, api.TooLarge()
	}
	select {
	case c.parcels <- p:
	case <-ctx.Done():
		return nil, pb.Unavailable.Errorf("the service is stopping: try again")
	}
	outcome := <-p.outcome
	if outcome.GetError() != nil {
		return nil, outcome.GetError()
	}
	return outcome.GetResult(), nil
}

func (c *courier) gather(first *parcel) []*parcel {
	load := []*parcel{first}
	for size := first.size; size < tripBytes && len(load) < tripJobs; {
		select {
		case next := <-c.parcels:
			load, size = append(load, next), size+next.size
		default:
			return load
		}
	}
	return load
}

func (c *courier) travel(ctx context.Context, load []*parcel) {
	many := &pb.ManyCommands{Commands: make([]*pb.Command, len(load))}
	for i, p := range load {
		many.Commands[i] = p.command
	}
	results, err := bus.Call[*pb.ManyResults](ctx, c.conn, bus.ManyCommands, many)
	if err == nil && len(results.GetOutcomes()) != len(load) {
		err = pb.Unavailable.Errorf("the dispatcher answered for %d jobs of %d: try again", len(results.GetOutcomes()), len(load))
	}
	for i, p := range load {
		if err != nil {
			p.outcome <- &pb.CommandOutcome{Error: pb.AsError(err)}
		} else {
			p.outcome <- results.GetOutcomes()[i]
		}
	}
}
