package submit

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// relayTimeout is as long as a gateway waits.
const relayTimeout = 25 * time.Second

// relayVouched passes on the calls that hosts and portals make for users, until ctx ends.
func (s *service) relayVouched(ctx context.Context) error {
	for _, voucher := range []bus.Voucher{bus.ComputeNode, bus.Login, bus.Portal} {
		err := s.conn.Receive(ctx, voucher.Vouched(bus.Any, bus.Any, ">"), "vouch", func(call *nats.Msg) {
			go func() {
				if answer := s.relay(ctx, voucher, call); bus.IsInbox(call.Reply) {
					_ = call.RespondMsg(answer) // a caller that hears nothing asks again
				}
			}()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *service) relay(ctx context.Context, voucher bus.Voucher, call *nats.Msg) *nats.Msg {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	from := bus.Subject(call.Subject)
	user := from.Call().Owner()
	err := s.checkVoucher(ctx, voucher, from.Owner(), user)
	if voucher != bus.Login && strings.HasSuffix(call.Subject, "."+api.CreateCredential.Name) {
		err = pb.Denied.Errorf("credentials are made only on a login host")
	}
	if err == nil {
		var answer *nats.Msg
		if answer, err = s.conn.Exchange(ctx, &nats.Msg{Subject: string(from.Call()), Header: call.Header, Data: call.Data}); err == nil {
			return &nats.Msg{Header: answer.Header, Data: answer.Data}
		}
	}
	refusal := pb.AsError(err)
	data, _ := api.Marshal(call.Header.Get(bus.ContentType), refusal) // at worst, the code goes alone
	return &nats.Msg{Header: nats.Header{bus.ErrorHeader: {refusal.GetCode().String()}}, Data: data}
}

// checkVoucher says whether the word of a host, or of an account's portal, is taken for a user.
func (s *service) checkVoucher(ctx context.Context, voucher bus.Voucher, name, user string) (err error) {
	check := func(cluster *state.State) { err = vouches(cluster, voucher, name, user) }
	if s.replica.View(check); err == nil {
		return nil
	}
	// The job, the membership or the policy may be newer than the replica.
	if _, err := s.replica.CatchUp(ctx); err != nil {
		return err
	}
	s.replica.View(check)
	return err
}

func vouches(cluster *state.State, voucher bus.Voucher, name, user string) error {
	switch {
	case voucher == bus.Portal && cluster.IsAdmin(user):
		return pb.Denied.Errorf("%s is an admin, and a portal never acts as one", user)
	case voucher == bus.Portal:
		if account := cluster.Accounts.Account(name); account == nil || account.Members[user] == nil {
			return pb.Denied.Errorf("this portal acts only for the members of account %s, and %s is not one", name, user)
		}
	case slices.Contains(cluster.Policy.AdminHosts, name):
	case cluster.IsAdmin(user) && hasJoined(cluster, name):
		return pb.Denied.Errorf("%s is an admin, and the word of host %s is not taken for one: use a host in the policy's admin_hosts, or add this one", user, name)
	case voucher == bus.ComputeNode && !hasJobOn(cluster.Node(name), user):
		return pb.Denied.Errorf("%s is a compute node, and speaks only for users who have a job on it, which %s has not: use a login host", name, user)
	}
	return nil
}

func hasJobOn(node *state.Node, user string) bool {
	return node != nil && slices.ContainsFunc(node.Parts, func(part *state.Part) bool {
		return !part.Ended && part.Step.Job.Record.GetUser() == user
	})
}

// hasJoined is false for a host that uses the services' credentials, and so could speak for anyone without asking.
func hasJoined(cluster *state.State, host string) bool {
	for _, credential := range cluster.Credentials {
		if credential.OfHost() && credential.GetName() == host {
			return true
		}
	}
	return false
}
