package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// NoClass is the class of a step that names none, at a site that defines no classes.
const NoClass = "No_Class"

// Class is a named set of nodes, with rules for the steps that run in it. Zero means no limit.
type Class struct {
	Name    string `toml:"-"`
	Comment string `toml:"comment"`
	// Priority feeds the class term of [priority]. Larger is sooner.
	Priority int64 `toml:"priority"`
	// A node belongs if it matches Nodes and has all the Features. With neither, every node does.
	Nodes    NodeNames `toml:"nodes"`
	Features []string  `toml:"features"`

	DefaultWallLimit Duration `toml:"default_wall_limit"`
	MaxWallLimit     Duration `toml:"max_wall_limit"`
	// DefaultMemoryPerTask is for steps that ask for no amount of memory.
	DefaultMemoryPerTask Memory `toml:"default_memory_per_task"`
	MaxNodes             uint32 `toml:"max_nodes"`
	MaxTasks             uint32 `toml:"max_tasks"`
	MaxCPUs              uint32 `toml:"max_cpus"`
	// Sharing is the least that a step gets: it may ask for more.
	Sharing Sharing `toml:"sharing"`

	Access
	// Admins may act on any job in the class.
	Admins []string `toml:"admins"`
	// Wrapper is a command that the nodes run the class's steps through.
	Wrapper []string `toml:"wrapper"`
}

// Has says whether a node belongs to the class. Every node belongs to a nil one.
func (c *Class) Has(node *pb.NodeSpec) bool {
	if c == nil {
		return true
	}
	for _, feature := range c.Features {
		if !slices.Contains(node.GetFeatures(), feature) {
			return false
		}
	}
	return c.Nodes.Match(node.GetName())
}

// Access says who may use something. With no users, groups or accounts, anyone not excluded may.
type Access struct {
	Users         []string `toml:"users"`
	Groups        []string `toml:"groups"`
	Accounts      []string `toml:"accounts"`
	ExcludeUsers  []string `toml:"exclude_users"`
	ExcludeGroups []string `toml:"exclude_groups"`
}

// Restricted says whether only those listed may.
func (a *Access) Restricted() bool { return len(a.Users)+len(a.Groups)+len(a.Accounts) > 0 }

// Admits says whether a user who belongs to these groups may, charging to an account.
func (a *Access) Admits(user, account string, groups ...string) bool {
	inAny := func(listed []string) bool {
		return slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(listed, group) })
	}
	if slices.Contains(a.ExcludeUsers, user) || inAny(a.ExcludeGroups) {
		return false
	}
	return !a.Restricted() || slices.Contains(a.Users, user) || slices.Contains(a.Accounts, account) || inAny(a.Groups)
}

// ExcludesGroups says whether any class or reservation shuts a group out.
func (p *Policy) ExcludesGroups() bool {
	for _, reservation := range p.Reservations {
		if len(reservation.ExcludeGroups) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(p.ClassList(), func(class *Class) bool { return len(class.ExcludeGroups) > 0 })
}

// Sharing is a pb.Sharing, written "shared", "single_user" or "exclusive".
type Sharing uint8

// UnmarshalText reads the name.
func (s *Sharing) UnmarshalText(text []byte) error {
	return choose(s, text, "shared", "single_user", "exclusive")
}

// ClassList returns the classes by name. A site that defines none has the default one alone.
func (p *Policy) ClassList() []*Class {
	if len(p.Classes) == 0 {
		return []*Class{{Name: p.DefaultClassName()}}
	}
	return slices.SortedFunc(maps.Values(p.Classes), func(a, b *Class) int { return cmp.Compare(a.Name, b.Name) })
}

// DefaultClassName is the class of a step that names none; empty if it must name one.
func (p *Policy) DefaultClassName() string {
	if len(p.Classes) == 0 {
		return cmp.Or(p.DefaultClass, NoClass)
	}
	return p.DefaultClass
}

// ClassNames lists the defined classes, for messages.
func (p *Policy) ClassNames() string {
	return strings.Join(slices.Sorted(maps.Keys(p.Classes)), ", ")
}

// IsClassAdmin says whether a user may act on any job in a class.
func (p *Policy) IsClassAdmin(user, class string) bool {
	return p.IsAdmin(user) || p.Classes[class] != nil && slices.Contains(p.Classes[class].Admins, user)
}

func (p *Policy) checkClasses(c *checker) {
	for _, name := range slices.Sorted(maps.Keys(p.Classes)) {
		if p.Classes[name] == nil {
			p.Classes[name] = &Class{}
		}
		class, key := p.Classes[name], "classes."+name
		class.Name = name
		if name == "" || strings.ContainsAny(name, " \t\r\n,") {
			c.fail(key, "a class's name must be one word")
		}
		if class.MaxWallLimit > 0 && class.DefaultWallLimit > class.MaxWallLimit {
			c.fail(key+".default_wall_limit", "%v is over max_wall_limit, %v: lower one or raise the other", class.DefaultWallLimit.Std(), class.MaxWallLimit.Std())
		}
		if p.DefaultClass == "" && (len(p.Classes) == 1 || name == NoClass) {
			p.DefaultClass = name
		}
	}
	if p.DefaultClass != "" {
		p.checkClassName(c, "default_class", p.DefaultClass)
	}
}

func (p *Policy) checkClassName(c *checker, key, name string) {
	if _, defined := p.Classes[name]; !defined && len(p.Classes) > 0 {
		c.fail(key, "there is no class %q: add [classes.%s], or choose from %s", name, name, p.ClassNames())
	}
}
