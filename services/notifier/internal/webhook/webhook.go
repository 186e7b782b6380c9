// Package webhook posts events, signed as Standard Webhooks, to the addresses that the admin lists.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/version"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
	"github.com/ballast-sched/ballast/services/notifier/internal/outbox"
)

const (
	callTimeout = 20 * time.Second
	// answerBytes of an answer are read, so that its connection can be used again.
	answerBytes = 64 << 10
)

// Hook is one address.
type Hook struct {
	name   string
	url    *url.URL
	signer *standardwebhooks.Webhook
	filter feed.Filter
}

// Name is the admin's for it.
func (h *Hook) Name() string { return h.name }

// Address leaves out the path and the query, which are often a secret.
func (h *Hook) Address() string { return h.url.Scheme + "://" + h.url.Host }

// Prepare returns a call for an event that the hook has asked for.
func (h *Hook) Prepare(event feed.Event, _ *pb.OutboxCursor, _ time.Time) ([]*pb.Delivery, error) {
	if !h.filter.Picks(event) {
		return nil, nil
	}
	body, err := event.AppendJSON(nil)
	return []*pb.Delivery{{Summary: event.GetType() + " " + event.Subject(), Body: body}}, err
}

// Due is never anything.
func (*Hook) Due(*pb.OutboxCursor, time.Time) []*pb.Delivery { return nil }

// Deliver makes one call. It follows no redirect: events go only where the admin has said.
func (h *Hook) Deliver(ctx context.Context, delivery *pb.Delivery) error {
	now := time.Now()
	signature, err := h.signer.Sign(delivery.GetId(), now, delivery.GetBody())
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url.String(), bytes.NewReader(delivery.GetBody()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/cloudevents+json")
	request.Header.Set("User-Agent", "ballast/"+version.Version)
	request.Header.Set(standardwebhooks.HeaderWebhookID, delivery.GetId())
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	client := http.Client{Timeout: callTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	answer, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, answerBytes) // only the status counts
	return classify(answer.StatusCode)
}

func classify(status int) error {
	if status/100 == 2 {
		return nil
	}
	err := fmt.Errorf("the address answered %d %s", status, http.StatusText(status))
	switch {
	case status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status > http.StatusNotImplemented:
		return err
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("%w: %w", outbox.ErrDeferred, err)
	}
	return fmt.Errorf("%w: %w", outbox.ErrRefused, err)
}
