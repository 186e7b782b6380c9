package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/unixsock"
	"github.com/ballast-sched/ballast/pkg/users"
)

type peerKey struct{}

// withPeer notes the user id that the kernel gives for the other end.
func withPeer(ctx context.Context, conn net.Conn) context.Context {
	if unix, ok := conn.(*net.UnixConn); ok {
		if peer, err := unixsock.Peer(unix); err == nil {
			return context.WithValue(ctx, peerKey{}, peer.Uid)
		}
	}
	return ctx
}

// authenticated serves a request for the user who made it.
func (g *gateway) authenticated(handle func(http.ResponseWriter, *http.Request, *users.User)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if user, err := g.caller(r.Context()); err != nil {
			refuse(w, r, err)
		} else {
			handle(w, r, user)
		}
	}
}

func (g *gateway) caller(ctx context.Context) (*users.User, error) {
	uid, known := ctx.Value(peerKey{}).(uint32)
	if !known {
		return nil, pb.Denied.Errorf("the kernel did not say who is calling")
	}
	if own := uint32(os.Geteuid()); own != 0 && uid != own {
		return nil, pb.Denied.Errorf("this cluster was started without root, so it serves only the user who started it (uid %d)", own)
	}
	user, err := g.users.ByID(uid)
	if errors.Is(err, users.ErrUnknown) {
		return nil, pb.Denied.Errorf("uid %d has no account on this host, so a job could not run as it", uid)
	}
	if err != nil {
		return nil, pb.Unavailable.Errorf("uid %d cannot be looked up (%v): try again", uid, err)
	}
	return user, nil
}
