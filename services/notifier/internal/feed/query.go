package feed

import (
	"cmp"
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	// longPoll is how long a call is held, waiting or searching, before its client has to ask again.
	longPoll = 8 * time.Second
	// searchAtMost is how long events that were found are kept from their reader, to look for more.
	searchAtMost  = 200 * time.Millisecond
	eventsPerPage = 1000
)

// Query answers a request for the events of some users; of all, if it names none. The caller has checked the right to them.
func (f *Feed) Query(ctx context.Context, request *pb.EventsRequest) (*pb.EventsResponse, error) {
	types, err := TypesNamed(request.GetTypes())
	if err != nil {
		return nil, err
	}
	after, err := f.start(ctx, request)
	if err != nil {
		return nil, unavailable(err)
	}
	answer := &answer{
		EventsResponse: &pb.EventsResponse{Next: &after}, limit: int(min(cmp.Or(request.GetLimit(), eventsPerPage), eventsPerPage)),
		filter: Filter{Types: types, Users: SetOf(request.GetUsers()), Jobs: SetOf(request.GetJobs()), SinceMs: request.GetSinceMs()},
	}
	for began := time.Now(); ; {
		grown := f.Grown()
		page, err := f.Read(ctx, answer.GetNext())
		if err != nil {
			return nil, unavailable(err)
		}
		full, spent := answer.add(page), time.Since(began)
		found := len(answer.GetEvents()) > 0 || answer.GetMissed()
		if full || spent >= longPoll || found && spent >= searchAtMost || page.AtEnd && (found || request.GetNoWait()) {
			return answer.EventsResponse, nil
		}
		if page.AtEnd {
			select {
			case <-grown:
			case <-time.After(longPoll - spent):
			case <-ctx.Done():
				return nil, unavailable(ctx.Err())
			}
		}
	}
}

func unavailable(err error) error {
	if wire := pb.AsError(err); wire.GetCode() != pb.ErrorCode_ERROR_CODE_UNSPECIFIED {
		return wire
	}
	return pb.Unavailable.Errorf("the event feed cannot be read (%v): try again", err)
}

func (f *Feed) start(ctx context.Context, request *pb.EventsRequest) (after uint64, err error) {
	if request.After == nil && request.GetSinceMs() != 0 {
		return f.before(ctx, time.UnixMilli(min(request.GetSinceMs(), math.MaxInt64/int64(time.Millisecond))))
	}
	end, err := f.End(ctx)
	if err != nil || request.After == nil {
		return end, err
	}
	if request.GetAfter() > end {
		return 0, pb.Invalid.Errorf("the feed ends before event %d, so that id is not from this cluster: ask from a time, or from 0", request.GetAfter())
	}
	return request.GetAfter(), nil
}

type answer struct {
	*pb.EventsResponse
	filter      Filter
	limit, size int
}

func (a *answer) add(page Page) (full bool) {
	a.AtEnd, a.Missed = page.AtEnd, a.GetMissed() || page.Missed
	for _, event := range page.Events {
		if !a.filter.Picks(event) {
			continue
		}
		a.Events = append(a.Events, event.Public())
		if a.size += proto.Size(event.FeedEntry); len(a.Events) == a.limit || a.size > api.PageBytes/2 {
			a.Next = &event.ID
			return true
		}
	}
	a.Next = &page.Next
	return false
}
