package submit

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nats-io/nkeys"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/credentials"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	maxHolderBytes = 255
	maxValidS      = 100 * 365 * 24 * 3600
	// republishEvery is how soon the bus hears of a change that another submit recorded and died before passing on.
	republishEvery = 10 * time.Second
)

// issuer makes and revokes credentials. The job log has the record of them, and the bus is told from that.
type issuer struct {
	*service
	// publisher is nil without the cluster's key.
	publisher *credentials.Publisher
}

var errNoKey = pb.Invalid.Errorf("the submit service has no %s, so it cannot sign for the bus: on a site's own NATS, its admins issue credentials", credentials.KeyFile)

func (s *service) serveCredentials(ctx context.Context, keyFile string) error {
	i := &issuer{service: s}
	if authority, err := credentials.Load(keyFile); err == nil {
		i.publisher = &credentials.Publisher{Authority: authority, Access: s.conn.Access}
		go i.keepPublished(ctx)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(
		bus.Serve(ctx, s.conn, api.CreateCredential, i.create),
		bus.Serve(ctx, s.conn, api.RevokeCredential, i.revoke),
		bus.Serve(ctx, s.conn, api.Credentials, i.list),
		bus.Listen(ctx, s.conn, bus.Join(bus.Any), "join", func(caller bus.Caller, request *pb.JoinRequest) {
			go func() { caller.Answer(i.join(ctx, caller.Subject.Owner(), request)) }()
		}),
		bus.Listen(ctx, s.conn, bus.Tokens, "tokens", func(caller bus.Caller, request *pb.TokenRequest) {
			go func() { caller.Answer(i.tokenHolder(ctx, request.GetToken())) }()
		}),
	)
}

func (i *issuer) keepPublished(ctx context.Context) {
	for ctx.Err() == nil {
		if err := i.publish(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("the bus has not been told of a change to credentials; trying again", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(republishEvery):
		}
	}
}

func (i *issuer) publish(ctx context.Context) error {
	return i.publisher.Publish(ctx, func() (all []*pb.Credential) {
		i.replica.View(func(cluster *state.State) { all = cluster.AllCredentials() })
		return all
	})
}

// change returns once the job log and the bus both have it.
func (i *issuer) change(ctx context.Context, command *pb.Command) ([]*pb.Credential, error) {
	result, err := bus.Call[*pb.CommandResult](ctx, i.conn, bus.Commands, command)
	if err == nil {
		err = i.replica.Reach(ctx, joblog.Position(result.GetPosition()))
	}
	if err != nil || i.publisher == nil || command.GetCreateCredential().OfHost() {
		return result.GetCredentials(), err
	}
	if err := i.publish(ctx); err != nil {
		return nil, pb.Unavailable.Errorf("the change is recorded, but the bus has not taken it yet (%v): try again", err)
	}
	return result.GetCredentials(), nil
}

func checkHolder(name string) error {
	if name == "" || len(name) > maxHolderBytes || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
		return pb.Invalid.Errorf("%.80q cannot name a user, account or host: give 1 to %d bytes of printable text", name, maxHolderBytes)
	}
	return nil
}

func describe(user string, request *pb.CreateCredentialRequest) (*pb.Credential, error) {
	credential := &pb.Credential{
		Id: credentials.NewID(), Kind: cmp.Or(request.GetKind(), pb.UserCredential), Name: cmp.Or(request.GetName(), user), AllEvents: request.GetAllEvents(),
	}
	switch credential.GetKind() {
	case pb.UserCredential, pb.TokenCredential, pb.PortalCredential:
	case pb.NodeInvitation, pb.LoginInvitation:
		if _, err := path.Match(credential.GetName(), ""); err != nil {
			return nil, pb.Invalid.Errorf("%.80q is not a pattern of host names: write one such as node*", credential.GetName())
		}
	default:
		return nil, pb.Invalid.Errorf("credentials of kind %s are not made on request: a host gets its own with an invitation", credential.GetKind())
	}
	if request.GetAllEvents() && credential.GetKind() != pb.UserCredential {
		return nil, pb.Invalid.Errorf("only a user's bus credentials can follow everyone's events")
	}
	if valid := request.GetValidS(); valid < 0 || valid > maxValidS {
		return nil, pb.Invalid.Errorf("credentials cannot be valid for %d seconds: give a time up to 100 years, or none", valid)
	} else if valid > 0 {
		credential.ExpiresMs = (time.Now().Unix() + valid) * 1000
	}
	return credential, checkHolder(credential.GetName())
}

func (i *issuer) create(ctx context.Context, user string, request *pb.CreateCredentialRequest) (*pb.CreateCredentialResponse, error) {
	credential, err := describe(user, request)
	if err != nil {
		return nil, err
	}
	response, err := i.secretOf(credential)
	if err != nil {
		return nil, err
	}
	created, err := i.change(ctx, &pb.Command{User: user, Request: &pb.Command_CreateCredential{CreateCredential: credential}})
	if err != nil {
		return nil, err
	}
	response.Credential = created[0]
	return response, nil
}

func (i *issuer) secretOf(credential *pb.Credential) (*pb.CreateCredentialResponse, error) {
	if credential.GetKind() == pb.TokenCredential {
		token := credentials.NewToken(credential.GetId())
		_, credential.Proof = credentials.TokenProof(token)
		return &pb.CreateCredentialResponse{Secret: token}, nil
	}
	if i.publisher == nil {
		return nil, errNoKey
	}
	file, err := i.publisher.Authority.Issue(credential)
	access := i.conn.Access.With(file)
	response := &pb.CreateCredentialResponse{Secret: string(access.Credentials), BusUrl: access.URL, Tls: access.Certificates() != nil}
	if err == nil && (credential.GetKind() == pb.NodeInvitation || credential.GetKind() == pb.LoginInvitation) {
		response.Secret, err = credentials.Invitation(access)
	}
	return response, err
}

func (i *issuer) revoke(ctx context.Context, user string, request *pb.RevokeCredentialRequest) (*pb.CredentialsResponse, error) {
	revoked, err := i.change(ctx, &pb.Command{User: user, Request: &pb.Command_RevokeCredential{RevokeCredential: request}})
	return &pb.CredentialsResponse{Credentials: revoked}, err
}

func (i *issuer) list(ctx context.Context, user string, _ *pb.CredentialsRequest) (*pb.CredentialsResponse, error) {
	response := &pb.CredentialsResponse{}
	_, err := i.replica.CatchUp(ctx)
	i.replica.View(func(cluster *state.State) {
		response.Credentials = slices.DeleteFunc(cluster.AllCredentials(), func(credential *pb.Credential) bool {
			return !cluster.IsAdmin(user) && !credential.OfUser(user)
		})
	})
	return response, err
}

// valid returns the credential with an id, unless there is none or it has been revoked or has expired.
func (i *issuer) valid(ctx context.Context, id string) (found *pb.Credential, err error) {
	if _, err := i.replica.CatchUp(ctx); err != nil {
		return nil, err
	}
	if i.replica.View(func(cluster *state.State) { found = cluster.Credentials[id] }); !found.Valid(time.Now().UnixMilli()) {
		return nil, errBadToken
	}
	return found, nil
}

var errBadToken = pb.Denied.Errorf("the token is unknown, revoked or expired: get a new one from `ballast credentials`")

func (i *issuer) tokenHolder(ctx context.Context, token string) (*pb.TokenResponse, error) {
	id, proof := credentials.TokenProof(token)
	credential, err := i.valid(ctx, id)
	if err == nil && (credential.GetKind() != pb.TokenCredential || credential.GetProof() != proof) {
		return nil, errBadToken
	}
	return &pb.TokenResponse{User: credential.GetName()}, err
}

// join admits a host in the name of the admin who invited it.
func (i *issuer) join(ctx context.Context, invitationID string, request *pb.JoinRequest) (*pb.JoinResponse, error) {
	invitation, err := i.valid(ctx, invitationID)
	if err == nil {
		err = i.checkJoin(invitation, request)
	}
	if err != nil {
		return nil, err
	}
	host := &pb.Credential{Id: credentials.NewID(), Kind: pb.NodeCredential, Name: request.GetHost(), Proof: request.GetPublicKey()}
	if invitation.GetKind() == pb.LoginInvitation {
		host.Kind = pb.LoginCredential
	}
	admitted, err := i.change(ctx, &pb.Command{User: invitation.GetCreatedBy(), Request: &pb.Command_CreateCredential{CreateCredential: host}})
	if err != nil {
		return nil, err
	}
	signed, err := i.publisher.Authority.Admit(admitted[0])
	return &pb.JoinResponse{Jwt: signed}, err
}

func (i *issuer) checkJoin(invitation *pb.Credential, request *pb.JoinRequest) error {
	host, invited := request.GetHost(), invitation.GetName()
	var forAdmins bool
	i.replica.View(func(cluster *state.State) { forAdmins = slices.Contains(cluster.Policy.AdminHosts, host) })
	switch matches, _ := path.Match(invited, host); { // the pattern was checked when it was given
	case i.publisher == nil:
		return errNoKey
	case !nkeys.IsValidPublicUserKey(request.GetPublicKey()):
		return pb.Invalid.Errorf("the host's key is not a NATS user key")
	case !matches:
		return pb.Denied.Errorf("the invitation is for hosts named %s, and this one is %.80q: give --name, or ask for another", invited, host)
	case forAdmins && host != invited:
		return pb.Denied.Errorf("%s is one of the policy's admin_hosts, so it needs an invitation with its very name", host)
	}
	return checkHolder(host)
}
