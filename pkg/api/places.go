package api

import (
	"os"
	"path/filepath"
)

// SocketName is the gateway's socket in a cluster's directory.
const SocketName = "ballast.sock"

// SystemDir is the directory of the cluster that root starts without naming one.
const SystemDir = "/var/lib/ballast"

// DefaultDir is the directory of the cluster that this user starts without naming one.
func DefaultDir() string {
	if os.Geteuid() == 0 {
		return SystemDir
	}
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "ballast")
	}
	return filepath.Join(os.Getenv("HOME"), ".local", "state", "ballast")
}
