// Package bustest gives a test a real bus of its own.
package bustest

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/embedded"
)

// Start runs a bus until the test ends, and returns a way to join it.
func Start(t testing.TB) (connect func() *bus.Conn) {
	t.Helper()
	server, err := embedded.Start(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return func() *bus.Conn {
		t.Helper()
		conn, err := server.Connect("test")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(conn.Close)
		return conn
	}
}
