package bus

import (
	"bytes"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/nats-io/jwt/v2"
)

// The files of a directory's Access.
const (
	URLFile         = "bus.url"
	CredentialsFile = "bus.creds"
)

// Access is how to find, trust and join a bus.
type Access struct {
	// URL lists servers, with commas between. On a site's own bus it may hold a password.
	URL string
	// Credentials is a NATS credentials file, PEM certificates to trust, or the one and then the other.
	Credentials []byte
	// Replicas is the number of copies of a new stream. Zero is three on a NATS cluster, and else one.
	Replicas int
	// UserRate is the requests a second that a service takes from one user. Zero is DefaultUserRate.
	UserRate int
}

// ReadAccess returns what Write saved in a directory.
func ReadAccess(dir string) (Access, error) {
	address, err := os.ReadFile(filepath.Join(dir, URLFile))
	if err != nil {
		return Access{}, err
	}
	credentials, err := os.ReadFile(filepath.Join(dir, CredentialsFile))
	return Access{URL: strings.TrimSpace(string(address)), Credentials: credentials}, err
}

// Write saves the address and the credentials in a directory, for their owner alone.
func (a Access) Write(dir string) error {
	return errors.Join(
		renameio.WriteFile(filepath.Join(dir, URLFile), []byte(a.URL+"\n"), 0o600),
		renameio.WriteFile(filepath.Join(dir, CredentialsFile), a.Credentials, 0o600),
	)
}

// Certificates returns the authorities to trust, in PEM; nil for the system's.
func (a Access) Certificates() []byte {
	if at := bytes.Index(a.Credentials, []byte("-----BEGIN CERTIFICATE-----")); at >= 0 {
		return a.Credentials[at:]
	}
	return nil
}

// With returns the way to the same bus for the holder of another credentials file.
func (a Access) With(file []byte) Access {
	servers := strings.Split(a.URL, ",")
	for i, server := range servers {
		if address, err := url.Parse(strings.TrimSpace(server)); err == nil && address.User != nil {
			address.User = nil
			servers[i] = address.String()
		}
	}
	return Access{URL: strings.Join(servers, ","), Credentials: slices.Concat(file, a.Certificates())}
}

func (a Access) user() *jwt.UserClaims {
	signed, _ := jwt.ParseDecoratedJWT(a.Credentials) // with no JWT, there is no user
	claims, _ := jwt.DecodeUserClaims(signed)
	return claims
}

// Host returns the host that joined to get these credentials. It is zero for any others.
func (a Access) Host() Host {
	for _, role := range []Voucher{ComputeNode, Login} {
		if user := a.user(); user != nil && user.Tags.Contains(string(role)) {
			return Host{role, user.Name}
		}
	}
	return Host{}
}

// Host is a machine with credentials of its own.
type Host struct {
	Role Voucher
	Name string
}

// Inbox begins the subjects on which the host is answered. No other host may subscribe to them.
func (h Host) Inbox() string { return InboxPrefix + string(h.Role) + "." + string(Name(h.Name)) }
