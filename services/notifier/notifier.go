// Package notifier turns the job log into the public event feed, and the feed into mail and webhook calls.
package notifier

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
	"github.com/ballast-sched/ballast/services/notifier/internal/mailer"
	"github.com/ballast-sched/ballast/services/notifier/internal/outbox"
	"github.com/ballast-sched/ballast/services/notifier/internal/webhook"
)

// Config is the notifier's settings. Every notifier of a cluster is to have the same.
type Config struct {
	Mail mailer.Config
	// Webhooks is the path of the file that lists them.
	Webhooks string `envconfig:"BALLAST_WEBHOOKS"`
	// GiveUpAfter is how long a delivery is tried before it is set aside.
	GiveUpAfter time.Duration `envconfig:"BALLAST_DELIVER_FOR" default:"48h"`
	FeedBytes   int64         `envconfig:"BALLAST_FEED_BYTES" default:"268435456"`
}

const (
	// leading is where the active notifier answers the others.
	leading bus.Subject = "ballast.notifier.leading"
	// standbyPause is the time between a standby's checks on the active notifier.
	standbyPause = time.Second
	// leastFeedBytes holds a few of the largest batches.
	leastFeedBytes = 1 << 20
)

type service struct {
	conn         *bus.Conn
	config       Config
	log          *joblog.Log
	feed         *feed.Feed
	destinations []outbox.Destination
	mails        bool
}

// Run serves the feed until ctx ends, and writes and delivers whenever no other notifier does.
// The check on the other only decides who tries: the feed and the outbox refuse a writer that is behind.
func Run(ctx context.Context, conn *bus.Conn, config Config, ready func()) error {
	s := &service{conn: conn, config: config}
	if err := errors.Join(s.open(ctx), conn.Attend(ctx, "notifier", "", bus.Standby)); err != nil {
		return err
	}
	ready = sync.OnceFunc(ready)
	for ctx.Err() == nil {
		if !s.anotherLeads(ctx) {
			err := s.lead(ctx, ready)
			if _, damaged := errors.AsType[joblog.DataError](err); damaged || errors.Is(err, feed.ErrUnreadable) {
				return err
			}
			if ctx.Err() == nil {
				slog.Warn("the notifier has stopped leading, and will try again", "cause", err)
			}
		}
		ready()
		select {
		case <-ctx.Done():
		case <-time.After(standbyPause):
		}
	}
	return nil
}

func (s *service) open(ctx context.Context) (err error) {
	if s.config.FeedBytes < leastFeedBytes {
		return fmt.Errorf("BALLAST_FEED_BYTES is %d: give %d or more", s.config.FeedBytes, leastFeedBytes)
	}
	if err := s.findDestinations(); err != nil {
		return err
	}
	if s.log, err = joblog.Open(ctx, s.conn); err != nil {
		return err
	}
	if s.feed, err = feed.Open(ctx, s.conn, s.config.FeedBytes); err != nil {
		return err
	}
	return bus.Serve(ctx, s.conn, api.Events, s.events)
}

func (s *service) findDestinations() error {
	mail, err := mailer.New(s.config.Mail)
	if s.mails = mail != nil; s.mails {
		s.destinations = append(s.destinations, mail)
	}
	if err != nil || s.config.Webhooks == "" {
		return err
	}
	hooks, err := webhook.Load(s.config.Webhooks)
	for _, hook := range hooks {
		s.destinations = append(s.destinations, hook)
	}
	return err
}

func (s *service) anotherLeads(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*standbyPause)
	defer cancel()
	_, err := bus.Call[*emptypb.Empty](ctx, s.conn, leading, &emptypb.Empty{})
	return err == nil
}

func (s *service) lead(ctx context.Context, ready func()) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := s.conn.Attend(ctx, "notifier", "", bus.Leader); err != nil {
		return err
	}
	if err := bus.Listen(ctx, s.conn, leading, "", func(caller bus.Caller, empty *emptypb.Empty) { caller.Answer(empty, nil) }); err != nil {
		return err
	}
	box, err := outbox.Open(ctx, s.conn, s.feed, s.destinations, s.config.GiveUpAfter)
	if err != nil {
		return err
	}
	if err := errors.Join(bus.Serve(ctx, s.conn, api.Outbox, forAdmins(s, box.List)), bus.Serve(ctx, s.conn, api.Resend, forAdmins(s, box.Resend))); err != nil {
		return err
	}
	ready()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return s.feed.Write(ctx, s.log, s.mails) })
	tasks.Go(func() error { return box.Run(ctx) })
	return tasks.Wait()
}

func (s *service) events(ctx context.Context, user string, request *pb.EventsRequest) (*pb.EventsResponse, error) {
	others := request.GetAllUsers()
	for _, named := range request.GetUsers() {
		others = others || named != user
	}
	if !others {
		request.Users = []string{user}
	} else if err := s.requireAdmin(ctx, user, "read other users' events"); err != nil {
		return nil, err
	}
	return s.feed.Query(ctx, request)
}

func (s *service) requireAdmin(ctx context.Context, user, to string) error {
	cluster, err := bus.CallAs(ctx, s.conn, user, api.Cluster, &pb.ClusterRequest{})
	if err == nil && !cluster.GetCallerIsAdmin() {
		return pb.Denied.Errorf("only an admin may %s", to)
	}
	return err
}

func forAdmins[Request, Response any](s *service, handle func(context.Context, Request) (Response, error)) func(context.Context, string, Request) (Response, error) {
	return func(ctx context.Context, user string, request Request) (response Response, err error) {
		if err := s.requireAdmin(ctx, user, "see or resend mail and webhook calls"); err != nil {
			return response, err
		}
		return handle(ctx, request)
	}
}
