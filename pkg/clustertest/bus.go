package clustertest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ballast-sched/ballast/pkg/bus"
)

// BusURL is the address in the cluster's directory.
func (c *Cluster) BusURL() string {
	c.t.Helper()
	address, err := os.ReadFile(filepath.Join(c.Dir, bus.URLFile))
	must(c.t, err)
	return strings.TrimSpace(string(address))
}

// Credentials runs `ballast credentials create ARGS`, and returns the file that it wrote.
func (c *Cluster) Credentials(args ...string) string {
	c.t.Helper()
	dir, err := os.MkdirTemp(c.Work, "credentials")
	must(c.t, err)
	must(c.t, os.Chmod(dir, 0o777))
	path := filepath.Join(dir, "user.creds")
	c.Run("ballast", append([]string{"credentials", "create", "-o", path}, args...)...)
	return path
}

// NATS runs the stock `nats` tool with a credentials file. It skips the test if the tool is not installed.
func (c *Cluster) NATS(credentials string, args ...string) Result {
	c.t.Helper()
	if _, err := exec.LookPath("nats"); err != nil {
		c.t.Skip("the nats tool is not installed: go install github.com/nats-io/natscli/nats@v0.5.0")
	}
	options := []string{"--no-context", "--server", c.BusURL(), "--creds", credentials, "--timeout", "30s"}
	if strings.HasPrefix(c.BusURL(), "tls:") {
		options = append(options, "--tlsca", credentials)
	}
	return c.Try("nats", append(options, args...)...)
}
