package llimport

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/policy"
)

const defaultLabel = "default"

func (im *importer) admin(file jobfile.File) {
	im.file = file
	stanzas, err := loadleveler.ParseAdmin(file)
	if err != nil {
		im.err = err
		return
	}
	for _, stanza := range stanzas {
		if stanza.Label == defaultLabel && stanza.Parent == nil {
			im.defaults[stanza.Type] = overlay(im.defaults[stanza.Type], stanza.Pairs)
		}
	}
	for _, stanza := range stanzas {
		im.stanza(stanza)
	}
	if name, ok := im.policy["default_class"].(string); ok {
		im.needClass(name)
	}
	if _, some := im.policy["classes"]; !some && len(im.defaults["class"]) > 0 {
		im.needClass(loadleveler.DefaultClass)
	}
}

// overlay returns the pairs in force: the last for each keyword, unless it is empty.
func overlay(inherited, own []loadleveler.Pair) (pairs []loadleveler.Pair) {
	seen := map[string]bool{}
	for _, pair := range slices.Backward(slices.Concat(inherited, own)) {
		if !seen[pair.Keyword] && pair.Value != "" {
			pairs = append(pairs, pair)
		}
		seen[pair.Keyword] = true
	}
	slices.Reverse(pairs)
	return pairs
}

func (im *importer) stanza(s *loadleveler.Stanza) {
	isDefault, own := s.Label == defaultLabel, overlay(nil, s.Pairs)
	whole := loadleveler.Pair{Keyword: "type = " + s.Type, Line: s.Line}
	switch {
	case s.Parent != nil && s.Parent.Type == "class" && s.Parent.Label != defaultLabel && s.Type == "user" && isDefault:
		im.limits(own, "each_user", "class", s.Parent.Label)
	case s.Parent != nil:
		im.omit(whole, "of the stanzas within another, only a class's default user is carried over")
	case s.Type == "user" && isDefault:
		im.limits(im.siteDefaults(own), "each_user")
	case s.Type == "user": // the site's limits apply where a user has none
		im.limits(own, "each_user", "user", s.Label)
	case s.Type == "group" && isDefault:
		im.limits(own, "total", "group", "*")
	case s.Type == "group":
		im.limits(overlay(im.defaults["group"], s.Pairs), "total", "group", s.Label)
	case s.Type == "class" && !isDefault:
		im.class(s.Label, overlay(im.defaults["class"], s.Pairs))
	case s.Type == "machine":
		im.machineStanza(s)
	case s.Type != "class":
		im.omit(whole, "Ballast has no stanza of this kind")
	}
}

// siteDefaults takes from the default user's pairs those that are not limits, and returns the rest.
func (im *importer) siteDefaults(pairs []loadleveler.Pair) []loadleveler.Pair {
	return slices.DeleteFunc(pairs, func(pair loadleveler.Pair) bool {
		classes := list(pair.Value)
		if pair.Keyword != "default_class" || len(classes) == 0 {
			return pair.Keyword == "default_group" && pair.Value == loadleveler.DefaultGroup
		}
		if im.policy["default_class"] = classes[0]; len(classes) > 1 {
			im.omit(pair, "a site has one default class, so only the first is carried over")
		}
		return true
	})
}

// limits writes those of a user or a group. Counts of steps go in the scope given.
func (im *importer) limits(pairs []loadleveler.Pair, scope string, level ...string) {
	set := func(scope, name string, pair loadleveler.Pair) {
		value := im.count(pair)
		if value == policy.Unlimited && !slices.Contains(level, "user") && !slices.Contains(level, "group") {
			return // there is nothing to lift
		}
		caps := im.policy.at("limits").at(level...).at(scope)
		if earlier, ok := caps[name].(int64); !ok || uint64(value) < uint64(earlier) {
			caps[name] = value
		}
		if value != policy.Unlimited && (name == "queued_jobs" || name == "waiting_jobs") {
			im.policy.at("limits")["over_queue_limit"] = "park"
		}
	}
	for _, pair := range pairs {
		switch pair.Keyword {
		case "maxjobs":
			set(scope, "running_jobs", pair)
		case "maxqueued":
			set(scope, "queued_jobs", pair)
		case "maxidle":
			set(scope, "waiting_jobs", pair)
		case "max_node":
			set("job", "nodes", pair)
		case "max_processors":
			set("job", "cpus", pair)
		case "total_tasks":
			set("job", "cpus", pair)
			im.omitTasks(pair)
		case "max_total_tasks":
			set(scope, "cpus", pair)
			im.omitTasks(pair)
		default:
			im.omitOfPeople(pair)
		}
	}
}

func (im *importer) omitTasks(pair loadleveler.Pair) {
	if !isUnlimited(pair.Value) {
		im.omit(pair, "carried over as a limit on CPUs, which is tighter for tasks of several")
	}
}

func (im *importer) omitOfPeople(pair loadleveler.Pair) {
	switch pair.Keyword {
	case "priority", "fair_shares":
		if pair.Value != "0" {
			im.omit(pair, "users and groups are ranked by their shares: see `ballast account`")
		}
	case "account":
		im.omit(pair, "accounts and their members are kept by `ballast account`")
	case "default_class":
		im.omit(pair, "a site has one default class, the same for all users")
	case "include_users", "exclude_users", "default_group":
		im.omit(pair, "the policy does not say who belongs to a group: use Unix groups")
	case "admin":
		im.omit(pair, "a group has no admins: make them admins of a class, or of the site")
	default:
		im.omit(pair, noCounterpart)
	}
}

// needClass defines a class that is used without a stanza.
func (im *importer) needClass(name string) {
	if _, defined := im.policy.at("classes")[name]; !defined {
		im.class(name, im.defaults["class"])
	}
}

func (im *importer) class(name string, pairs []loadleveler.Pair) {
	class := im.policy.at("classes", name)
	lists := map[string]string{
		"admin": "admins", "include_users": "users", "exclude_users": "exclude_users", "include_groups": "groups", "exclude_groups": "exclude_groups",
	}
	maxima := map[string]string{"max_node": "max_nodes", "max_processors": "max_cpus", "total_tasks": "max_tasks"}
	for _, pair := range pairs {
		switch key := pair.Keyword; {
		case lists[key] != "":
			class[lists[key]] = list(pair.Value)
		case maxima[key] != "":
			if most := im.count(pair); most > 0 {
				class[maxima[key]] = most
			} else if most == 0 {
				im.omit(pair, "a class cannot be limited to zero; its steps may still run")
			}
		case key == "class_comment":
			class["comment"] = strings.ToValidUTF8(pair.Value, "?")
		case key == "priority":
			im.classPriority(class, pair)
		case key == "maxjobs" || key == "max_total_tasks":
			im.limits([]loadleveler.Pair{pair}, "total", "class", name)
		case key == "wall_clock_limit" || key == "default_wall_clock_limit":
			im.wallLimit(class, pair)
		case key == "default_resources":
			im.defaultResources(class, pair)
		case strings.HasSuffix(key, "_limit"):
			if !isUnlimited(pair.Value) {
				im.omit(pair, "a class limits only the wall time: set this in job files, or in the class's wrapper")
			}
		default:
			im.omit(pair, noCounterpart)
		}
	}
	if class["users"] != nil && class["groups"] != nil {
		i := slices.IndexFunc(pairs, func(pair loadleveler.Pair) bool { return pair.Keyword == "include_groups" })
		im.omit(pairs[i], "beside include_users, a user on either list is let in")
	}
}

func (im *importer) classPriority(class table, pair loadleveler.Pair) {
	digits, negative := strings.CutPrefix(pair.Value, "-")
	n, err := jobfile.Count(digits, 0)
	im.check(pair, err)
	if negative {
		class["priority"] = -int64(n)
	} else if n > 0 {
		class["priority"] = int64(n)
	}
}

func (im *importer) wallLimit(class table, pair loadleveler.Pair) {
	hard, soft, err := loadleveler.ParseLimit(pair.Value, loadleveler.Seconds, loadleveler.NoLimit)
	im.check(pair, err)
	if soft != nil && (hard == nil || *soft != *hard) {
		im.omit(pair, "the hard limit is carried over; a soft limit is set only by a job file")
	}
	if hard == nil || *hard <= 0 {
		return
	}
	text := fmt.Sprintf("%d:%02d:%02d", *hard/3600, *hard/60%60, *hard%60)
	if pair.Keyword == "default_wall_clock_limit" || class["default_wall_limit"] == nil {
		class["default_wall_limit"] = text // in LoadLeveler, a step that gives no limit gets its class's
	}
	if pair.Keyword == "wall_clock_limit" {
		class["max_wall_limit"] = text
	}
}

func (im *importer) defaultResources(class table, pair loadleveler.Pair) {
	resources, err := loadleveler.ParseResources(pair.Value)
	im.check(pair, err)
	for _, resource := range resources {
		switch {
		case strings.EqualFold(resource.Name, "ConsumableMemory"):
			mb, err := resource.Megabytes()
			im.check(pair, err)
			class["default_memory_per_task"] = fmt.Sprint(mb, "MB")
		case !strings.EqualFold(resource.Name, "ConsumableCpus") || resource.Count != "1":
			im.omit(pair, "only ConsumableMemory has a default for each class, and a task gets one CPU")
		}
	}
}
