package bus

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/pkg/api"
)

// TasksMethod stands for a node's api.Tasks in a subject.
func TasksMethod(node string) string { return api.TasksName + "." + string(Name(node)) }

func (s Subject) answeredByNode() bool {
	rest, ofAPI := strings.CutPrefix(string(s), "ballast.api.")
	_, method, _ := strings.Cut(rest, ".")
	return ofAPI && strings.HasPrefix(method, api.TasksName+".")
}

// askNode uses an inbox of its own. The client's usual ones can be foretold from a few, and a node
// that could publish to them could answer for the dispatcher.
func (c *Conn) askNode(ctx context.Context, request *nats.Msg) (*nats.Msg, error) {
	request.Reply = NodeAnswerPrefix + rand.Text()
	answers := make(chan *nats.Msg, 1)
	inbox, err := c.ChanSubscribe(request.Reply, answers)
	if err != nil {
		return nil, err
	}
	defer inbox.Unsubscribe() //nolint:errcheck // fails only once the connection is closed
	if err := c.PublishMsg(request); err != nil {
		return nil, err
	}
	select {
	case answer := <-answers:
		if answer.Header.Get("Status") != "" {
			return nil, nats.ErrNoResponders
		}
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Voucher is a kind of client that speaks for some users. The submit service checks which, and
// passes their calls on, so that it needs no right to publish under API.
type Voucher string

// The vouchers.
const (
	// ComputeNode speaks for the users who have a job on it.
	ComputeNode Voucher = "node"
	// Login speaks for any user.
	Login Voucher = "login"
	// Portal speaks for the members of an account.
	Portal Voucher = "portal"
)

// Vouched is where a host, or an account's portal, calls a method for a user.
func (v Voucher) Vouched(name, user Token, method string) Subject {
	return owned(string(v), name, "api."+string(user)+"."+method)
}

// Call is the subject under API that a Vouched subject stands for.
func (s Subject) Call() Subject {
	parts := strings.SplitN(string(s), ".", 4)
	return Subject(parts[0] + "." + parts[len(parts)-1])
}

// API is where this connection calls a method for a user.
func (c *Conn) API(user, method string) Subject {
	if c.Host.Name != "" {
		return c.Host.Role.Vouched(Name(c.Host.Name), Name(user), method)
	}
	return API(Name(user), method)
}

// Subjects that outsiders reach.
const (
	// Tokens takes a pb.TokenRequest and answers with a pb.TokenResponse.
	Tokens Subject = "ballast.tokens"
	// Settings is answered by each NATS server with those of its JetStream.
	Settings Subject = "ballast.bus.settings"
)

// Join takes a pb.JoinRequest from the holder of an invitation, and answers with a pb.JoinResponse.
func Join(invitation Token) Subject { return owned("invitation", invitation, "join") }

// Intake is where a user leaves a pb.SubmitRequest without waiting for an answer.
func Intake(user Token) Subject { return Subject("ballast.intake." + user) }

// PortalIntake is Intake for a job that an account's portal has left.
func PortalIntake(account, user Token) Subject {
	return owned(string(Portal), account, "intake."+string(user))
}

// Answers go only to subjects that begin with one of these.
const (
	InboxPrefix = "_INBOX."
	// NodeAnswerPrefix begins the inboxes to which a node may publish.
	NodeAnswerPrefix = InboxPrefix + "tasks."
	// ImportedInboxPrefix is what the server puts in place of an inbox in another account.
	ImportedInboxPrefix = "_R_."
)

// IsInbox says whether it is safe to answer to a subject. A host shares the services' account,
// and could otherwise have an answer sent to the job log, or to another node as an order.
func IsInbox(subject string) bool {
	return strings.HasPrefix(subject, InboxPrefix) || strings.HasPrefix(subject, ImportedInboxPrefix)
}
