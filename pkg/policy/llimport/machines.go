package llimport

import (
	"maps"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
)

type machine struct {
	// rule is its entry in [[nodes]].
	rule table
	// classes is nil unless the machine lists its own.
	classes []string
}

func (im *importer) machine(host string) *machine {
	name, _, _ := strings.Cut(host, ".")
	if im.machines[name] == nil {
		im.machines[name] = &machine{rule: table{}}
	}
	return im.machines[name]
}

func (im *importer) machineStanza(stanza *loadleveler.Stanza) {
	host := stanza.Label
	if host == defaultLabel {
		host = ""
	}
	m := im.machine(host)
	for _, pair := range overlay(nil, stanza.Pairs) {
		switch pair.Keyword {
		case "resources":
			im.counters(pair, func() table { return m.rule.at("resources") })
		case "pool_list":
			pools := list(pair.Value)
			if len(pools) > 1 {
				im.omit(pair, "a node is in one pool, so only the first is carried over")
				pair.Value = pools[0]
			}
			m.rule["pool"] = im.count(pair)
		case "central_manager", "schedd_host", "submit_only", "alias", "name_server":
			im.omit(pair, "a machine's part is the ballastd services that run on it")
		default:
			if !im.machineSetting(m, pair) {
				im.omit(pair, noCounterpart)
			}
		}
	}
}

// machineSetting reads a keyword that may stand in either file, and says whether it was one.
func (im *importer) machineSetting(m *machine, pair loadleveler.Pair) bool {
	switch pair.Keyword {
	case "feature":
		m.rule["features"] = list(pair.Value)
	case "class":
		m.classes = []string{}
		for _, word := range list(strings.ReplaceAll(pair.Value, "(", " (")) {
			if !strings.ContainsAny(word, "()") {
				m.classes = append(m.classes, word)
			}
		}
		im.omit(pair, "which nodes a class has is carried over, but not the slots: it may use all of their CPUs")
	default:
		return false
	}
	return true
}

// counters writes a list of resources to the table that `into` makes.
func (im *importer) counters(pair loadleveler.Pair, into func() table) {
	resources, err := loadleveler.ParseResources(pair.Value)
	im.check(pair, err)
	for _, resource := range resources {
		if !strings.HasPrefix(strings.ToLower(resource.Name), "consumable") {
			count, err := resource.Number(0)
			im.check(pair, err)
			into()[resource.Name] = count
		} else if !strings.EqualFold(resource.Count, "all") {
			im.omit(pair, "a node's agent finds its CPUs and memory, or is told them with --cpus and --memory")
		}
	}
}

func (im *importer) writeMachines() {
	var rules []table
	hostsOf, differ := map[string][]string{}, false
	every := im.machine("")
	for _, name := range slices.Sorted(maps.Keys(im.machines)) {
		m := im.machines[name]
		if len(m.rule) > 0 {
			if rules = append(rules, m.rule); name != "" {
				m.rule["names"] = name
			}
		}
		if name == "" {
			continue
		}
		classes := every.classes
		if m.classes != nil {
			classes, differ = m.classes, true
		}
		for _, class := range slices.Compact(slices.Sorted(slices.Values(classes))) {
			hostsOf[class] = append(hostsOf[class], name)
		}
	}
	if len(rules) > 0 {
		im.policy["nodes"] = rules
	}
	for _, class := range slices.Concat(every.classes, slices.Sorted(maps.Keys(hostsOf))) {
		if im.needClass(class); differ && hostsOf[class] != nil {
			im.policy.at("classes", class)["nodes"] = strings.Join(hostsOf[class], ", ")
		}
	}
}
