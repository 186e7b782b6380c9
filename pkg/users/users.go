// Package users looks accounts up through getent and id. Without cgo, os/user reads only
// /etc/passwd, and real sites keep their users in LDAP.
package users

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	// freshFor is how long a change to an account can go unnoticed.
	freshFor = time.Minute
	// lookupTimeout bounds the wait for a directory server.
	lookupTimeout = 20 * time.Second
)

// ErrUnknown is returned for an account that does not exist.
var ErrUnknown = errors.New("no such user")

// User is an account on this machine.
type User struct {
	Name, Home, Shell string
	UID, GID          uint32
	// Groups includes GID.
	Groups []uint32
	// GroupNames looks the names of Groups up, the first time it is called.
	GroupNames func() []string
}

// Directory caches lookups. The zero value is ready, and safe for concurrent use.
type Directory struct {
	cache   sync.Map // by name or number
	lookups singleflight.Group
}

type entry struct {
	user    *User
	expires time.Time
}

// ByName finds a user by login name.
func (d *Directory) ByName(name string) (*User, error) {
	user, err := d.find(name)
	// getent reads a name of digits as a number, and LDAP ignores case: neither may lead to another's account.
	if err == nil && user.Name != name {
		return nil, fmt.Errorf("%w: %s", ErrUnknown, name)
	}
	return user, err
}

// ByID finds a user by number.
func (d *Directory) ByID(uid uint32) (*User, error) {
	return d.find(strconv.FormatUint(uint64(uid), 10))
}

func (d *Directory) find(key string) (*User, error) {
	cached, _ := d.cache.Load(key)
	if known, ok := cached.(entry); ok && time.Now().Before(known.expires) {
		return known.user, nil
	}
	found, err, _ := d.lookups.Do(key, func() (any, error) {
		user, err := lookUp(key)
		if err == nil {
			d.cache.Store(key, entry{user, time.Now().Add(freshFor)})
		}
		return user, err
	})
	user, _ := found.(*User)
	return user, err
}

func lookUp(key string) (*User, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	line, err := exec.CommandContext(ctx, "getent", "--", "passwd", key).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 2 {
		return nil, fmt.Errorf("%w: %s", ErrUnknown, key)
	}
	if err != nil {
		return nil, fmt.Errorf("getent passwd %s: %w", key, err)
	}
	fields := strings.Split(strings.TrimSuffix(string(line), "\n"), ":")
	if len(fields) != 7 {
		return nil, fmt.Errorf("getent passwd %s: %d fields in place of 7", key, len(fields))
	}
	groups, err := exec.CommandContext(ctx, "id", "-G", "--", fields[0]).Output()
	if err != nil {
		return nil, fmt.Errorf("id -G %s: %w", fields[0], err)
	}
	var ids []uint32
	for _, number := range append(fields[2:4:4], strings.Fields(string(groups))...) {
		id, err := strconv.ParseUint(number, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("account %s: %w", key, err)
		}
		ids = append(ids, uint32(id))
	}
	return &User{
		Name: fields[0], Home: fields[5], Shell: fields[6], UID: ids[0], GID: ids[1], Groups: ids[2:],
		GroupNames: sync.OnceValue(func() []string { return groupNames(fields[0]) }),
	}, nil
}

func groupNames(user string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	// id fails if one group has no name, and still prints the rest. Names may hold blanks.
	names, _ := exec.CommandContext(ctx, "id", "-Gnz", "--", user).Output()
	return strings.FieldsFunc(string(names), func(r rune) bool { return r == 0 })
}
