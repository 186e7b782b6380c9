package rules

import (
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// maxOwnCredentials bounds those that the cluster keeps of one who is no admin, revoked ones included.
const maxOwnCredentials = 1000

func (r *Rules) createCredential(credential *pb.Credential) (*pb.CommandResult, error) {
	admin := r.state.IsAdmin(r.by)
	if !admin && (!credential.OfUser(r.by) || credential.GetAllEvents()) {
		return nil, pb.Denied.Errorf("only an admin may do that: %s can make credentials for %[1]s alone", r.by)
	}
	if credential.GetKind() == pb.PortalCredential && r.state.Accounts.Account(credential.GetName()) == nil {
		return nil, pb.NotFound.Errorf("there is no account %q: create it first", credential.GetName())
	}
	own := 0
	for _, other := range r.state.Credentials {
		if other.OfUser(r.by) {
			own++
		}
		if credential.OfHost() && other.OfHost() && other.GetRevokedMs() == 0 && other.GetName() == credential.GetName() {
			if other.GetProof() == credential.GetProof() {
				return &pb.CommandResult{Credentials: []*pb.Credential{other}}, nil // a retry
			}
			return nil, pb.Denied.Errorf("a host named %s has joined already: if this one replaces it, run `ballast credentials revoke %[1]s` first", other.GetName())
		}
	}
	if !admin && own >= maxOwnCredentials {
		return nil, pb.OverLimit.Errorf("%s has %d credentials, live or revoked in the last 90 days, which is the most: use one of them", r.by, own)
	}
	credential.CreatedBy, credential.CreatedMs = r.by, int64(r.now)
	r.record(&pb.Event{Fact: &pb.Event_CredentialChanged{CredentialChanged: credential}})
	return &pb.CommandResult{Credentials: []*pb.Credential{credential}}, nil
}

func (r *Rules) revokeCredentials(idOrName string) (*pb.CommandResult, error) {
	result := &pb.CommandResult{}
	for _, credential := range r.state.AllCredentials() {
		if credential.GetId() != idOrName && credential.GetName() != idOrName || !credential.OfUser(r.by) && !r.state.IsAdmin(r.by) {
			continue
		}
		if credential.GetRevokedMs() == 0 {
			credential = proto.CloneOf(credential)
			credential.RevokedMs = int64(r.now)
			r.record(&pb.Event{Fact: &pb.Event_CredentialChanged{CredentialChanged: credential}})
		}
		result.Credentials = append(result.Credentials, credential)
	}
	if len(result.GetCredentials()) == 0 {
		return nil, pb.NotFound.Errorf("%s has no credential with the id or name %q: see `ballast credentials list`", r.by, idOrName)
	}
	return result, nil
}
