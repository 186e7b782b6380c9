package scheduler

import (
	"context"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// bookings hands the reservations over, so that forecasts made elsewhere start from the same ones.
func (s *shard) bookings(ctx context.Context, request *pb.BookingsRequest) (*pb.Bookings, error) {
	if err := s.replica.Reach(ctx, joblog.Position(request.GetPosition())); err != nil {
		return nil, err
	}
	response := &pb.Bookings{}
	return response, s.ask(ctx, func(m *matcher.Matcher, _ *state.State) { response.Bookings = m.Bookings() })
}
