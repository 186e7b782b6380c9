package credentials

import (
	"cmp"
	"strconv"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// What one credential may hold open on each of the bus's servers.
const (
	maxConnections   = 1000
	maxSubscriptions = 1000
)

const jetStreamSettings = "$SYS.REQ.SERVER.PING.JSZ"

// Trust is what a NATS server has to be given.
type Trust struct {
	// Operator is a JWT.
	Operator      string
	SystemAccount string
	// Accounts holds the JWTs of a new cluster's accounts, by public key.
	Accounts map[string]string
}

// Trust describes a cluster that has revoked nothing yet.
func (a *Authority) Trust() (Trust, error) {
	operator := jwt.NewOperatorClaims(a.operator.public)
	operator.Name, operator.SystemAccount = "ballast", a.system.public
	system := jwt.NewAccountClaims(a.system.public)
	system.Name = "system"
	system.Exports.Add(&jwt.Export{Subject: jetStreamSettings, Type: jwt.Service, ResponseType: jwt.ResponseTypeStream})

	operatorJWT, operatorErr := operator.Encode(a.operator)
	systemJWT, systemErr := system.Encode(a.operator)
	servicesJWT, servicesErr := a.servicesAccount(nil).Encode(a.operator)
	return Trust{
		Operator: operatorJWT, SystemAccount: a.system.public,
		Accounts: map[string]string{a.system.public: systemJWT, a.services.public: servicesJWT},
	}, cmp.Or(operatorErr, systemErr, servicesErr)
}

// servicesAccount holds the streams, the services and the hosts. An account's description is its
// revision: the number of revocations in it.
func (a *Authority) servicesAccount(revokedHosts []*pb.Credential) *jwt.AccountClaims {
	account := jwt.NewAccountClaims(a.services.public)
	account.Name, account.Description = "services", strconv.Itoa(len(revokedHosts))
	account.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: jwt.NoLimit, MemoryStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit}
	for _, subject := range []bus.Subject{
		bus.API(bus.Any, ">"), bus.Portal.Vouched(bus.Any, bus.Any, ">"), bus.Intake(bus.Any), bus.PortalIntake(bus.Any, bus.Any), bus.Join(bus.Any),
	} {
		account.Exports.Add(&jwt.Export{Subject: jwt.Subject(subject), Type: jwt.Service})
	}
	account.Exports.Add(&jwt.Export{Subject: eventsOf(bus.Any), Type: jwt.Stream})
	account.Imports.Add(&jwt.Import{Account: a.system.public, Subject: jetStreamSettings, LocalSubject: jwt.RenamingSubject(bus.Settings), Type: jwt.Service})
	account.Revocations = jwt.RevocationList{}
	for _, host := range revokedHosts {
		account.Revocations[host.GetProof()] = forEver
	}
	return account
}

// forEver revokes a key whenever its JWT was issued, whatever the clocks say.
const forEver = 1 << 40

func eventsOf(user bus.Token) jwt.Subject { return jwt.Subject("ballast.events." + user + ".>") }

func (a *Authority) accountKey(credential *pb.Credential) key {
	return a.derive(nkeys.PrefixByteAccount, "credential "+credential.GetId())
}

// ownAccount is the account of one credential. Nothing else lives there, and it has no JetStream, so
// there are no replies to overhear and nothing to aim one at: all that it reaches is what it imports.
func (a *Authority) ownAccount(credential *pb.Credential) *jwt.AccountClaims {
	account := jwt.NewAccountClaims(a.accountKey(credential).public)
	account.Name, account.Description = credential.GetId(), "0"
	account.Limits.Conn, account.Limits.Subs, account.Limits.LeafNodeConn = maxConnections, maxSubscriptions, 0
	if credential.GetRevokedMs() != 0 {
		account.Description, account.Revocations = "1", jwt.RevocationList{jwt.All: forEver}
		return account
	}
	account.Imports = importsOf(credential)
	for _, imported := range account.Imports {
		imported.Account = a.services.public
	}
	return account
}

func importsOf(credential *pb.Credential) jwt.Imports {
	service := func(subject, as bus.Subject) *jwt.Import {
		return &jwt.Import{Type: jwt.Service, Subject: jwt.Subject(subject), LocalSubject: jwt.RenamingSubject(as)}
	}
	switch name := bus.Name(credential.GetName()); credential.GetKind() {
	case pb.UserCredential:
		events := &jwt.Import{Type: jwt.Stream, Subject: eventsOf(name)}
		if credential.GetAllEvents() {
			events.Subject = eventsOf(bus.Any)
		}
		return jwt.Imports{service(bus.API(name, ">"), ""), service(bus.Intake(name), ""), events}
	case pb.PortalCredential:
		// The portal uses the users' subjects. They arrive under its account's name, and submit checks who is a member.
		return jwt.Imports{
			service(bus.Portal.Vouched(name, bus.Any, ">"), bus.API(bus.Any, ">")),
			service(bus.PortalIntake(name, bus.Any), bus.Intake(bus.Any)),
		}
	default:
		return jwt.Imports{service(bus.Join(bus.Name(credential.GetId())), bus.Join(Invited))}
	}
}

// Invited stands for an invitation's id in the subject that its holder uses.
const Invited bus.Token = "invited"
