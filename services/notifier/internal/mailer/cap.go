package mailer

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
)

const (
	capWindow = time.Hour
	// userCapFactor times a recipient's cap is what one user's jobs may send to all recipients together.
	userCapFactor  = 10
	listedFailures = 10
	digestsAtOnce  = 100
)

// Prepare words an event for each of its recipients who is under the cap. A project's standing is never capped.
func (m *Mailer) Prepare(event feed.Event, cursor *pb.OutboxCursor, now time.Time) ([]*pb.Delivery, error) {
	var deliveries []*pb.Delivery
	for _, to := range event.GetNotice().GetTo() {
		to = m.complete(to)
		footer := ""
		if event.Kind() != api.AccountStanding {
			recipient := m.admit(event, to, cursor, now)
			if recipient == nil {
				continue
			}
			if recipient.GetSent() == m.perHour {
				footer = fmt.Sprintf("\nThis address has now had %d mails about jobs within an hour, which is the most.\nAny more until %s will be summed up in one.\n",
					m.perHour, moment(event, recipient.GetUntilMs()))
			}
		}
		deliveries = append(deliveries, &pb.Delivery{Recipient: to, Summary: subject(event), Body: []byte(body(event) + footer)})
	}
	return deliveries, nil
}

// admit counts a mail, and returns its recipient's allowance; nil if the mail is withheld.
func (m *Mailer) admit(event feed.Event, to string, cursor *pb.OutboxCursor, now time.Time) *pb.Allowance {
	user := allowance(&cursor.Users, event.GetData().GetUser(), now)
	overUsers := uint64(user.GetSent()) >= userCapFactor*uint64(m.perHour)
	if overUsers {
		to = m.complete(event.GetNotice().GetOwner()) // or a summary for each recipient would get round the cap
	}
	recipient := allowance(&cursor.Recipients, strings.ToLower(to), now)
	if !overUsers && recipient.GetSent() < m.perHour {
		user.Sent++
		recipient.Sent++
		return recipient
	}
	recipient.Withheld++
	if result := event.GetData().GetResult(); result != nil && result.GetOutcome() != pb.Outcome_OUTCOME_COMPLETED {
		if recipient.WithheldFailures++; recipient.WithheldFailures <= listedFailures {
			recipient.FirstFailures = append(recipient.FirstFailures, subject(event))
		}
	}
	return nil
}

func allowance(all *map[string]*pb.Allowance, name string, now time.Time) *pb.Allowance {
	if *all == nil {
		*all = map[string]*pb.Allowance{}
	}
	if (*all)[name] == nil {
		(*all)[name] = &pb.Allowance{UntilMs: now.Add(capWindow).UnixMilli()}
	}
	return (*all)[name]
}

// Due ends the hours that are over, and sums up what was withheld in them.
func (m *Mailer) Due(cursor *pb.OutboxCursor, now time.Time) (digests []*pb.Delivery) {
	maps.DeleteFunc(cursor.GetUsers(), func(_ string, user *pb.Allowance) bool { return user.GetUntilMs() <= now.UnixMilli() })
	for to, recipient := range cursor.GetRecipients() {
		if recipient.GetUntilMs() > now.UnixMilli() || len(digests) == digestsAtOnce {
			continue
		}
		if delete(cursor.Recipients, to); recipient.GetWithheld() > 0 {
			digests = append(digests, &pb.Delivery{
				Id: rand.Text(), TimeMs: now.UnixMilli(), Recipient: to, Body: []byte(m.digest(recipient)),
				Summary: fmt.Sprintf("Job notices not mailed: %d, of which failures: %d", recipient.GetWithheld(), recipient.GetWithheldFailures()),
			})
		}
	}
	return digests
}

func (m *Mailer) digest(of *pb.Allowance) string {
	text := fmt.Sprintf("An address gets at most %d mails about jobs in an hour, and one user's jobs send at most %d.\n"+
		"Notices over that in the last hour: %d. `ballast watch --since 2h --no-follow` lists your jobs' events.\n",
		m.perHour, userCapFactor*uint64(m.perHour), of.GetWithheld())
	if len(of.GetFirstFailures()) > 0 {
		text += "\nThe first failures among them:\n  " + strings.Join(of.GetFirstFailures(), "\n  ") + "\n"
	}
	return text
}
