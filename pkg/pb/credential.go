package pb

// Short names for the kinds of credential.
const (
	UserCredential   = CredentialKind_CREDENTIAL_KIND_USER
	TokenCredential  = CredentialKind_CREDENTIAL_KIND_TOKEN
	PortalCredential = CredentialKind_CREDENTIAL_KIND_PORTAL
	NodeCredential   = CredentialKind_CREDENTIAL_KIND_NODE
	LoginCredential  = CredentialKind_CREDENTIAL_KIND_LOGIN
	NodeInvitation   = CredentialKind_CREDENTIAL_KIND_NODE_INVITATION
	LoginInvitation  = CredentialKind_CREDENTIAL_KIND_LOGIN_INVITATION
)

// OfHost says whether the credential is one that a host got by joining.
func (c *Credential) OfHost() bool {
	return c.GetKind() == NodeCredential || c.GetKind() == LoginCredential
}

// OfUser says whether the credential acts as that user and as no other.
func (c *Credential) OfUser(user string) bool {
	return (c.GetKind() == UserCredential || c.GetKind() == TokenCredential) && c.GetName() == user
}

// Valid says whether the credential exists, and is neither revoked nor expired at a time.
func (c *Credential) Valid(nowMs int64) bool {
	return c != nil && c.GetRevokedMs() == 0 && (c.GetExpiresMs() == 0 || nowMs < c.GetExpiresMs())
}
