package api

import "github.com/ballast-sched/ballast/pkg/pb"

// The calls about credentials, which the submit service answers.
var (
	// CreateCredential is taken only from a gateway's socket, so that no credential can outlive itself by making another.
	CreateCredential = Method[*pb.CreateCredentialRequest, *pb.CreateCredentialResponse]{"create-credential"}
	RevokeCredential = Method[*pb.RevokeCredentialRequest, *pb.CredentialsResponse]{"revoke-credential"}
	Credentials      = Method[*pb.CredentialsRequest, *pb.CredentialsResponse]{"credentials"}
)
