package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/users"
)

const (
	// maxWillCalls is one for each node of the largest job.
	maxWillCalls = 1 << 16
	// willPatience covers a service that is restarting.
	willPatience = time.Minute
)

// holdWill waits for a client to go, however it does, and then makes the calls that it left.
func (g *gateway) holdWill(w http.ResponseWriter, r *http.Request, user *users.User) {
	will := &pb.Will{}
	body, err := readBody(w, r)
	if err == nil && (api.Unmarshal(contentType(r), body, will) != nil || len(will.GetCalls()) > maxWillCalls) {
		err = pb.Invalid.Errorf("the request is not a Will of at most %d calls", maxWillCalls)
	}
	if err != nil {
		refuse(w, r, err)
		return
	}
	w.WriteHeader(http.StatusOK)
	_ = http.NewResponseController(w).Flush() // fails only if the caller has gone
	<-r.Context().Done()
	// A gateway that stops cuts its clients off, but they live on and come to the next.
	ctx, cancel := context.WithTimeout(g.life, willPatience)
	defer cancel()
	g.execute(ctx, user, contentType(r), will.GetCalls())
}

func (g *gateway) execute(ctx context.Context, user *users.User, contentType string, calls []*pb.WillCall) {
	for len(calls) > 0 && ctx.Err() == nil {
		unanswered := make(chan *pb.WillCall)
		for _, call := range calls {
			go func() {
				_, code, err := g.exchange(ctx, user, call.GetMethod(), contentType, call.GetRequest())
				if code != pb.Unavailable && (err == nil || pb.AsError(err).GetCode() != pb.Unavailable) {
					call = nil
				}
				unanswered <- call
			}()
		}
		var again []*pb.WillCall
		for range calls {
			if call := <-unanswered; call != nil {
				again = append(again, call)
			}
		}
		if calls = again; len(calls) > 0 {
			slog.Debug("a will is not carried out yet", "user", user.Name, "method", calls[0].GetMethod())
			time.Sleep(time.Second)
		}
	}
}
