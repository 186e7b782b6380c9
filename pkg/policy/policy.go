// Package policy reads and checks a site's policy file: see docs/policy.md.
package policy

import (
	"slices"
	"time"
)

// Policy is a site's rules. It is not changed once parsed.
type Policy struct {
	// Admins may act on any job and on the cluster, as root may.
	Admins []string `toml:"admins"`
	// AdminHosts are the joined hosts whose word is taken for root and the admins.
	AdminHosts []string `toml:"admin_hosts"`
	// AllowRoot lets root submit jobs.
	AllowRoot bool `toml:"allow_root"`
	// MaxRequeues bounds how often a step runs again after node failures.
	MaxRequeues uint32 `toml:"max_requeues"`
	// TimeZone is the site's, as in "Europe/Berlin".
	TimeZone string `toml:"time_zone"`
	// DefaultClass takes the steps that name no class.
	DefaultClass string `toml:"default_class"`
	// Licences are the cluster-wide counters, with their totals.
	Licences map[string]uint64 `toml:"licences"`

	Scheduler  Scheduler  `toml:"scheduler"`
	Preemption Preemption `toml:"preemption"`
	// Classes is empty at a site that accepts any class name.
	Classes      map[string]*Class       `toml:"classes"`
	Nodes        []*NodeRule             `toml:"nodes"`
	Reservations map[string]*Reservation `toml:"reservations"`
	Maintenance  []*Maintenance          `toml:"maintenance"`
	Fairness

	// Text is the file this was read from; empty for the default policy.
	Text string `toml:"-"`

	location *time.Location
}

// Default is the policy of a cluster with no policy file.
func Default() *Policy {
	return &Policy{AllowRoot: true, MaxRequeues: 5, Scheduler: defaultScheduler(), Fairness: defaultFairness()}
}

// IsAdmin says whether a user may act on any job and on the cluster.
func (p *Policy) IsAdmin(user string) bool {
	return user == "root" || slices.Contains(p.Admins, user)
}

// Location is the site's time zone; UTC unless the policy names one.
func (p *Policy) Location() *time.Location {
	if p.location == nil {
		return time.UTC
	}
	return p.location
}

func (p *Policy) check(c *checker) {
	if p.TimeZone != "" {
		var err error
		if p.location, err = time.LoadLocation(p.TimeZone); err != nil || p.TimeZone == "Local" {
			c.fail("time_zone", "%q is not a known time zone: write a name such as \"Europe/Berlin\" or \"UTC\"", p.TimeZone)
		}
	}
	p.Scheduler.check(c)
	p.checkClasses(c)
	p.checkNodes(c)
	p.checkCalendar(c)
	p.checkPreemption(c)
	p.checkFairness(c)
}
