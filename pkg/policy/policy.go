// Package policy reads and checks a site's policy file. It does no I/O.
package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// Policy is a site's rules. It is not changed once parsed.
type Policy struct {
	// Admins may act on any job and on the cluster, as root may.
	Admins []string `toml:"admins"`
	// Licences are the cluster-wide counters, with their totals.
	Licences map[string]uint64 `toml:"licences"`
	Fairness

	// Text is the file this was read from; empty for the default policy.
	Text string `toml:"-"`
}

// Default is the policy of a cluster with no policy file.
func Default() *Policy { return &Policy{} }

// Parse reads a policy file. An empty one gives the default policy.
func Parse(text string) (*Policy, error) {
	p := Default()
	p.Text = text
	if err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(p); err != nil {
		return nil, fmt.Errorf("policy: %w", err)
	}
	return p, nil
}

// IsAdmin says whether a user may act on any job and on the cluster.
func (p *Policy) IsAdmin(user string) bool {
	return user == "root" || slices.Contains(p.Admins, user)
}

// Offer is what a node offers jobs under this policy, given what its agent registered.
func (p *Policy) Offer(registered *pb.NodeSpec) *pb.NodeSpec { return registered }
