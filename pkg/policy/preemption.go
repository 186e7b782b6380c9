package policy

import (
	"fmt"
	"slices"
)

const maxPreemptRules = 200

// Preemption lets some steps take the place of running ones. With no rules, none may.
type Preemption struct {
	Rules []*PreemptRule `toml:"rules"`
}

// PreemptRule lets the steps of a class or QOS preempt those of others.
type PreemptRule struct {
	Class         string      `toml:"class"`
	QOS           string      `toml:"qos"`
	VictimClasses []string    `toml:"victim_classes"`
	VictimQOS     []string    `toml:"victim_qos"`
	Mode          PreemptMode `toml:"mode"`
	// Grace is the time between TERM and KILL. Defaults to 30 seconds.
	Grace Duration `toml:"grace"`
	// ExemptFor is how long a step runs before it can be chosen.
	ExemptFor Duration `toml:"exempt_for"`
}

// Empowers says whether the rule lets a step of this class and QOS preempt.
func (r *PreemptRule) Empowers(class, qos string) bool {
	return (r.Class == "" || r.Class == class) && (r.QOS == "" || r.QOS == qos)
}

// Exposes says whether the rule lets a step of this class and QOS be preempted.
func (r *PreemptRule) Exposes(class, qos string) bool {
	return !r.Empowers(class, qos) && (slices.Contains(r.VictimClasses, class) || slices.Contains(r.VictimQOS, qos))
}

// PreemptMode is what happens to a victim.
type PreemptMode uint8

// The modes.
const (
	// Requeue cancels a step that may not be requeued.
	Requeue PreemptMode = iota
	Cancel
	Suspend
)

// UnmarshalText reads the mode's name.
func (m *PreemptMode) UnmarshalText(text []byte) error {
	return choose(m, text, "requeue", "cancel", "suspend")
}

func (p *Policy) checkPreemption(c *checker) {
	if count := len(p.Preemption.Rules); count > maxPreemptRules {
		c.fail("preemption.rules", "there are %d, and at most %d are allowed: list several victims in one", count, maxPreemptRules)
		return
	}
	for i, rule := range p.Preemption.Rules {
		key := fmt.Sprintf("preemption.rules.%d", i)
		if rule.Class == "" && rule.QOS == "" {
			c.fail(key, "name the class or the qos that may preempt")
		}
		if len(rule.VictimClasses)+len(rule.VictimQOS) == 0 {
			c.fail(key, "name the victim_classes or the victim_qos")
		}
		if p.Preemption.reaches(rule, rule, map[*PreemptRule]bool{}) {
			c.fail(key, "its victims may in turn preempt it, so they would take turns for ever: remove one of the rules")
		}
		if rule.Class != "" {
			p.checkClassName(c, key+".class", rule.Class)
		}
		for _, name := range rule.VictimClasses {
			p.checkClassName(c, key+".victim_classes", name)
		}
	}
}

// reaches says whether one rule's victims, or theirs in turn, include the preemptors of another.
func (p *Preemption) reaches(from, to *PreemptRule, seen map[*PreemptRule]bool) bool {
	seen[from] = true
	return slices.ContainsFunc(p.Rules, func(next *PreemptRule) bool {
		return from.Exposes(next.Class, next.QOS) && (next == to || !seen[next] && p.reaches(next, to, seen))
	})
}
