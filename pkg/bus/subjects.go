package bus

import (
	"fmt"
	"net/url"
	"strings"
)

// Subject is a NATS subject, or a pattern of them.
type Subject string

// Subjects with no variable part.
const (
	// Log is where the dispatcher appends.
	Log Subject = "ballast.log"
	// Commands takes a pb.Command and answers with a pb.CommandResult.
	Commands Subject = "ballast.dispatcher.command"
	// ManyCommands takes a pb.ManyCommands and answers with a pb.ManyResults.
	ManyCommands Subject = "ballast.dispatcher.commands"
	// Proposals takes pb.Proposals and answers with a pb.ProposalsResult.
	Proposals Subject = "ballast.dispatcher.proposals"
	// Position takes a pb.PositionRequest and answers with a pb.PositionResponse.
	Position Subject = "ballast.dispatcher.position"
	// DispatcherStarted carries a pb.DispatcherStarted, on which every agent registers again.
	DispatcherStarted Subject = "ballast.dispatcher.started"
)

// Token is one part of a subject.
type Token string

// Any matches every name.
const Any Token = "*"

// Name escapes a user's, node's or domain's name, so that it cannot add a part or a wildcard.
func Name(name string) Token {
	var token strings.Builder
	for _, b := range []byte(name) {
		if b <= ' ' || b >= 0x7f || strings.IndexByte(".*>%", b) >= 0 {
			fmt.Fprintf(&token, "%%%02X", b)
		} else {
			token.WriteByte(b)
		}
	}
	return Token(token.String())
}

// Owner is the user, node or domain that a subject made here belongs to.
func (s Subject) Owner() string {
	parts := strings.SplitN(string(s), ".", 4)
	if len(parts) < 4 {
		return ""
	}
	name, _ := url.PathUnescape(parts[2]) // a malformed name is nobody's
	return name
}

// API is where a user calls a method. The subject, not the payload, says who is calling.
func API(user Token, method string) Subject { return owned("api", user, method) }

// Node is a subject of one node's agent.
func Node(node Token, topic string) Subject { return owned("node", node, topic) }

// Scheduler is a subject of one domain's scheduler.
func Scheduler(domain Token, topic string) Subject { return owned("scheduler", domain, topic) }

// The topics between a node and the dispatcher; schemas/ballast/v1/node.proto has their messages.
const (
	Register  = "register"
	Report    = "report"
	Heartbeat = "heartbeat"
	Orders    = "orders"
)

// Reasons is the topic on which a scheduler answers a pb.ReasonsRequest.
const Reasons = "reasons"

func owned(kind string, owner Token, topic string) Subject {
	return Subject("ballast." + kind + "." + string(owner) + "." + topic)
}
