// Package unixsock opens Unix sockets at paths of any length, and tells who is at the other end.
package unixsock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// within calls use with a short name for a path. The kernel takes socket addresses of 107 bytes at most.
func within[T any](path string, use func(address string) (T, error)) (result T, err error) {
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		result, err = use(fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path)))
		err = errors.Join(err, unix.Close(dir))
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = &fs.PathError{Op: "socket", Path: path, Err: errno}
	}
	return result, err
}

// Dial connects to the socket at a path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return within(path, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}

// Listen puts a socket at a path in one step, in place of any there. The file outlives the
// listener, which tells a client that a server is expected back.
func Listen(path string, mode fs.FileMode) (*net.UnixListener, error) {
	fresh := path + ".new"
	if err := os.Remove(fresh); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := within(fresh, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err = os.Chmod(fresh, mode); err == nil {
		err = os.Rename(fresh, path)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Peer returns the credentials that the other end had when it connected.
func Peer(conn *net.UnixConn) (*unix.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) { peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(err, peerErr)
}
