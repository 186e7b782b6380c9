// Package e2e uses Ballast as people do: real commands against real servers.
package e2e

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }
