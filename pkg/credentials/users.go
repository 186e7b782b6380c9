package credentials

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// NewID returns an id for a credential.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// NewToken returns a secret that begins with a credential's id.
func NewToken(id string) string { return id + "." + rand.Text() }

// TokenProof returns the id in a token, and what that credential's proof must be.
func TokenProof(token string) (id, proof string) {
	id, _, _ = strings.Cut(token, ".")
	hash := sha256.Sum256([]byte(token))
	return id, hex.EncodeToString(hash[:])
}

// Services returns a credentials file that may do anything in the services' account.
func (a *Authority) Services() ([]byte, error) {
	return newUser(a.services, func(claims *jwt.UserClaims) { claims.Name = "services" })
}

// BusServer returns a credentials file that may only say how much room a disk has left.
func (a *Authority) BusServer() ([]byte, error) {
	return newUser(a.services, func(claims *jwt.UserClaims) {
		claims.Name, claims.Pub.Allow, claims.Sub.Deny = "bus", jwt.StringList{string(bus.Space)}, jwt.StringList{">"}
	})
}

func newUser(account key, describe func(*jwt.UserClaims)) ([]byte, error) {
	user := keyOf(nkeys.CreateUser())
	claims := jwt.NewUserClaims(user.public)
	describe(claims)
	signed, err := claims.Encode(account)
	if err != nil {
		return nil, err
	}
	return File(signed, user)
}

// File joins a user's JWT and key in the form that every NATS client reads.
func File(signed string, user nkeys.KeyPair) ([]byte, error) {
	seed, err := user.Seed()
	if err != nil {
		return nil, err
	}
	return jwt.FormatUserConfig(signed, seed)
}

// Issue returns the credentials file of a user, a portal or an invitation. Its account confines it
// already; the permissions repeat that, so that a client is told when it strays.
func (a *Authority) Issue(credential *pb.Credential) ([]byte, error) {
	return newUser(a.accountKey(credential), func(claims *jwt.UserClaims) {
		claims.Name, claims.Expires = credential.GetName(), credential.GetExpiresMs()/1000
		claims.Sub.Allow.Add(bus.InboxPrefix + ">")
		claims.Pub.Deny.Add(string(bus.API(bus.Any, api.CreateCredential.Name)))
		for _, imported := range importsOf(credential) {
			switch {
			case imported.IsStream():
				claims.Sub.Allow.Add(string(imported.Subject))
			case imported.LocalSubject != "":
				claims.Pub.Allow.Add(string(imported.LocalSubject))
			default:
				claims.Pub.Allow.Add(string(imported.Subject))
			}
		}
	})
}

// Admit returns the JWT for the key that a joining host has made.
func (a *Authority) Admit(host *pb.Credential) (string, error) {
	name, role := bus.Name(host.GetName()), bus.Login
	claims := jwt.NewUserClaims(host.GetProof())
	allow := func(to *jwt.Permission, subjects ...bus.Subject) {
		for _, subject := range subjects {
			to.Allow.Add(string(subject))
		}
	}
	if host.GetKind() == pb.NodeCredential {
		role = bus.ComputeNode
		allow(&claims.Pub, bus.Node(name, bus.Register), bus.Node(name, bus.Report), bus.Node(name, bus.Heartbeat))
		allow(&claims.Pub, bus.NodeAnswerPrefix+"*", bus.ImportedInboxPrefix+">")
		allow(&claims.Sub, bus.Node(name, bus.Orders), bus.API(bus.Any, bus.TasksMethod(host.GetName())))
	} else {
		allow(&claims.Pub, bus.Tokens)
	}
	identity := bus.Host{Role: role, Name: host.GetName()}
	allow(&claims.Pub, role.Vouched(name, bus.Any, ">"))
	allow(&claims.Sub, bus.Subject(identity.Inbox()+".>"), bus.DispatcherStarted, bus.Turnover)
	claims.Name, claims.Tags = identity.Name, jwt.TagList{string(role)}
	return claims.Encode(a.services)
}
