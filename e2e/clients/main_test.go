//go:build clients

// Package clients has unmodified workflow tools drive a real cluster: `make test-clients`.
package clients

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }
