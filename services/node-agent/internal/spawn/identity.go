package spawn

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/users"
)

// self is the identity that the process started with.
var self = sync.OnceValue(func() *users.User {
	own := &users.User{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
	groups, _ := os.Getgroups() // cannot fail with a buffer of the size it asks for
	for _, group := range groups {
		own.Groups = append(own.Groups, uint32(group))
	}
	return own
})

func switchesTo(user *users.User) bool { return user != nil && self().UID == 0 }

// asUser calls f with the thread's effective identity set to a user's, which also sheds root's
// capabilities. The real one stays, so that the user cannot signal the thread.
func asUser(user *users.User, f func() error) error {
	if !switchesTo(user) {
		return f()
	}
	defer func() {
		if err := errors.Join(setEffective(unix.SYS_SETRESUID, 0), setGroups(self())); err != nil {
			panic(fmt.Sprintf("a thread cannot take back its identity: %v", err))
		}
	}()
	if err := errors.Join(setGroups(user), setEffective(unix.SYS_SETRESUID, user.UID)); err != nil {
		return fmt.Errorf("%w as %s: %w", ErrNode, user.Name, err)
	}
	return f()
}

// These are raw calls because the standard library's change every thread.

func setGroups(user *users.User) error {
	_, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(user.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(user.Groups))), 0)
	if errno != 0 {
		return errno
	}
	return setEffective(unix.SYS_SETRESGID, user.GID)
}

func setEffective(call uintptr, id uint32) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
