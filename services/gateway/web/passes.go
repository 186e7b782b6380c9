package web

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	// LinkLife is how long a link can wait to be opened.
	LinkLife    = 10 * time.Minute
	sessionLife = 12 * time.Hour
	// passesPerUser bounds the links, and apart from them the sessions, that one user holds. The oldest gives way.
	passesPerUser = 16
	maxShellBytes = 512 << 10
	// commandsPerUser bounds the commands that run at once for one user's pages.
	commandsPerUser = 8
)

// pass is a link until it is opened, and then a session under another secret.
type pass struct {
	user    string
	shell   *pb.WebLinkRequest
	opened  bool
	expires time.Time
	// commands has a place for each that runs. A user's passes share it.
	commands chan struct{}
}

// passes are found by the hash of their secret, so that the time of a lookup tells nothing about one.
type passes struct {
	mutex  sync.Mutex
	byHash map[[sha256.Size]byte]*pass
}

func hash(secret string) [sha256.Size]byte { return sha256.Sum256([]byte(secret)) }

// Link returns what follows the page's address in a link that signs a user in, once.
// The secret is in the fragment, which a browser sends to no server or proxy.
func (s *Site) Link(user string, shell *pb.WebLinkRequest) (string, error) {
	if proto.Size(shell) > maxShellBytes {
		return "", pb.OverLimit.Errorf("your environment is larger than %d KiB: unset the largest variables", maxShellBytes>>10)
	}
	s.passes.mutex.Lock()
	defer s.passes.mutex.Unlock()
	return "/#sign-in=" + s.passes.add(&pass{user: user, shell: shell, expires: time.Now().Add(LinkLife)}), nil
}

func (p *passes) add(fresh *pass) (secret string) {
	if p.byHash == nil {
		p.byHash = map[[sha256.Size]byte]*pass{}
	}
	maps.DeleteFunc(p.byHash, func(_ [sha256.Size]byte, held *pass) bool { return time.Now().After(held.expires) })
	fresh.commands = make(chan struct{}, commandsPerUser)
	var oldest [sha256.Size]byte
	alike := 0
	for key, held := range p.byHash {
		if held.user != fresh.user {
			continue
		}
		if fresh.commands = held.commands; held.opened == fresh.opened {
			if alike++; alike == 1 || held.expires.Before(p.byHash[oldest].expires) {
				oldest = key
			}
		}
	}
	if alike >= passesPerUser {
		delete(p.byHash, oldest)
	}
	secret = rand.Text()
	p.byHash[hash(secret)] = fresh
	return secret
}

func (p *passes) find(secret string, opened bool) *pass {
	if held := p.byHash[hash(secret)]; held != nil && held.opened == opened && time.Now().Before(held.expires) {
		return held
	}
	return nil
}

// redeem trades a link's secret for a session's. It returns none for any other.
func (p *passes) redeem(secret string) string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	link := p.find(secret, false)
	if link == nil {
		return ""
	}
	delete(p.byHash, hash(secret))
	return p.add(&pass{user: link.user, shell: link.shell, opened: true, expires: time.Now().Add(sessionLife)})
}

func (p *passes) session(secret string) *pass {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.find(secret, true)
}

func (p *passes) drop(secret string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.byHash, hash(secret))
}
