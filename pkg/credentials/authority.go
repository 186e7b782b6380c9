// Package credentials decides who may do what on the bus, and signs the NATS accounts and users
// that say so. docs/security.md describes the scheme.
package credentials

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nkeys"
)

// KeyFile holds a cluster's one secret, in its directory.
const KeyFile = "cluster.key"

const (
	keyPrefix = "ballast-cluster-key-1:"
	// secretLength is that of two rand.Text.
	secretLength = 52
)

// Authority signs for a cluster. Every signing key is derived from its secret, so there is one thing to keep safe.
type Authority struct {
	secret                     string
	operator, system, services key
}

type key struct {
	nkeys.KeyPair
	public string
}

// Create makes a new cluster's authority, and saves it in a file.
func Create(path string) (*Authority, error) {
	secret := rand.Text() + rand.Text()
	return fromSecret(secret), renameio.WriteFile(path, []byte(keyPrefix+secret+"\n"), 0o600)
}

// Load reads the file that Create wrote.
func Load(path string) (*Authority, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	secret, known := strings.CutPrefix(strings.TrimSpace(string(text)), keyPrefix)
	if !known || len(secret) != secretLength {
		return nil, fmt.Errorf("%s is damaged, or was written by a later version of Ballast: restore it from a backup", path)
	}
	return fromSecret(secret), nil
}

func fromSecret(secret string) *Authority {
	a := &Authority{secret: secret}
	a.operator = a.derive(nkeys.PrefixByteOperator, "operator")
	a.system = a.derive(nkeys.PrefixByteAccount, "system")
	a.services = a.derive(nkeys.PrefixByteAccount, "services")
	return a
}

func (a *Authority) derive(role nkeys.PrefixByte, purpose string) key {
	mac := hmac.New(sha256.New, []byte(a.secret))
	mac.Write([]byte(purpose))
	return keyOf(nkeys.FromRawSeed(role, mac.Sum(nil)))
}

// keyOf takes the result of a constructor that fails only for a wrong role or seed length.
func keyOf(pair nkeys.KeyPair, err error) key {
	var public string
	if err == nil {
		public, err = pair.PublicKey()
	}
	if err != nil {
		panic(err)
	}
	return key{pair, public}
}
