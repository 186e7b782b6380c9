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
	return response, s.ask(ctx, func(m *matcher.Matcher, _ *state.State) {
		if response.Bookings = m.Bookings(); request.GetGaps() {
			for _, gap := range m.Gaps(&pb.Request{}) {
				if gap.MemoryMB > 0 || gap.Node.Spec.GetMemoryMb() == 0 {
					response.Gaps = append(response.Gaps, &pb.NodeGap{Node: gap.Node.Name, Cpus: gap.CPUs, UntilMs: int64(gap.Until)})
				}
			}
		}
	})
}
