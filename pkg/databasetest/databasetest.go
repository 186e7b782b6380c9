// Package databasetest gives a test a real PostgreSQL server of its own.
package databasetest

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ballast-sched/ballast/pkg/users"
)

// Server is a database server on which a test can make databases.
type Server struct {
	t   testing.TB
	url *url.URL
	// These are set for a server that the test runs itself.
	bin, dir string
	owner    *syscall.Credential
	process  *exec.Cmd
}

// Open returns the server that BALLAST_TEST_DATABASE_URL names, which may be CockroachDB, or else starts one.
func Open(t testing.TB) *Server {
	t.Helper()
	given := os.Getenv("BALLAST_TEST_DATABASE_URL")
	if given == "" {
		return Start(t)
	}
	address, err := url.Parse(given)
	must(t, err)
	return &Server{t: t, url: address}
}

// Programs returns the directory of PostgreSQL's server programs.
func Programs() (string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		return "", errors.New("PostgreSQL is not installed")
	}
	return filepath.Dir(found[len(found)-1]), nil
}

// Start runs PostgreSQL, on a Unix socket alone, until the test ends. It skips the test if PostgreSQL is not installed.
func Start(t testing.TB) *Server {
	t.Helper()
	bin, err := Programs()
	if err != nil {
		t.Skip(err)
	}
	dir, err := os.MkdirTemp("", "ballast-pg-") // t.TempDir is closed to other users, and too long for a socket
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	s := &Server{t: t, bin: bin, dir: dir}
	s.url = &url.URL{Scheme: "postgres", User: url.User("ballast"), Path: "/postgres", RawQuery: url.Values{"host": {dir}}.Encode()}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		user, err := new(users.Directory).ByName("postgres")
		must(t, err)
		must(t, os.Chown(dir, int(user.UID), int(user.GID)))
		s.owner = &syscall.Credential{Uid: user.UID, Gid: user.GID}
	}
	if output, err := s.command("initdb", "--no-sync", "--auth=trust", "--username=ballast", "--encoding=UTF8", "--locale=C").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	s.Resume()
	t.Cleanup(s.Crash)
	return s
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(s.bin, name), append([]string{"-D", filepath.Join(s.dir, "data")}, args...)...)
	command.Dir, command.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return command
}

// Crash stops a server from Start at once, with no chance to finish anything.
func (s *Server) Crash() {
	if s.process != nil {
		must(s.t, s.process.Process.Signal(syscall.SIGQUIT))
		_ = s.process.Wait() // its status says only that it was stopped
		s.process = nil
	}
}

// Resume starts the server again, and waits until it answers.
func (s *Server) Resume() {
	s.t.Helper()
	s.process = s.command("postgres", "-k", s.dir, "-c", "listen_addresses=", "-c", "recovery_init_sync_method=syncfs")
	must(s.t, s.process.Start())
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		err := s.exec("SELECT 1")
		if err == nil {
			return
		}
		if time.Since(began) > 90*time.Second {
			s.t.Fatalf("PostgreSQL did not start: %v", err)
		}
	}
}

func (s *Server) exec(statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.url.String())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// NewDatabase makes an empty database for a test, and returns its URL.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := "ballast_test_" + strings.ToLower(rand.Text())
	must(t, s.exec("CREATE DATABASE "+name))
	if s.dir == "" {
		t.Cleanup(func() { must(t, s.exec("DROP DATABASE "+name)) })
	}
	address := *s.url
	address.Path = "/" + name
	return address.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
