package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// NodeRule describes some nodes. Where several rules match a node, features add up and otherwise the later one wins.
type NodeRule struct {
	// Names defaults to every node.
	Names NodeNames `toml:"names"`
	// ReserveMemory is kept for the operating system.
	ReserveMemory *Memory           `toml:"reserve_memory"`
	Features      []string          `toml:"features"`
	Resources     map[string]uint64 `toml:"resources"`
	// GPUs replaces the count that the agent gave.
	GPUs *uint32 `toml:"gpus"`
	// Pool is the number that a requirement on Pool tests.
	Pool *int64 `toml:"pool"`
	// Open are the only hours in which steps may run.
	Open []Hours `toml:"open"`
	// KeyboardIdle is how long nobody must have typed before a step starts.
	KeyboardIdle *Duration `toml:"keyboard_idle"`
}

// Offer is what a node offers jobs under this policy, given what its agent registered.
func (p *Policy) Offer(registered *pb.NodeSpec) *pb.NodeSpec {
	offer := registered
	for _, rule := range p.Nodes {
		if !rule.Names.Match(registered.GetName()) {
			continue
		}
		if offer == registered {
			offer = proto.CloneOf(registered)
		}
		if rule.ReserveMemory != nil {
			offer.MemoryMb = registered.GetMemoryMb() - min(uint64(*rule.ReserveMemory), registered.GetMemoryMb())
		}
		if rule.GPUs != nil {
			offer.Gpus = *rule.GPUs
		}
		for _, feature := range rule.Features {
			if !slices.Contains(offer.Features, feature) {
				offer.Features = append(offer.Features, feature)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(rule.Resources)) {
			offer.Resources = slices.DeleteFunc(offer.Resources, func(a *pb.Amount) bool { return a.GetName() == name })
			offer.Resources = append(offer.Resources, &pb.Amount{Name: name, Count: rule.Resources[name]})
		}
	}
	return offer
}

// NodeTraits are the settings of a node that are not part of its offer.
type NodeTraits struct {
	Pool         int64
	Open         []Hours
	KeyboardIdle Duration
}

// Traits returns the settings of a node.
func (p *Policy) Traits(node string) (traits NodeTraits) {
	for _, rule := range p.Nodes {
		if rule.Pool == nil && rule.Open == nil && rule.KeyboardIdle == nil || !rule.Names.Match(node) {
			continue
		}
		if rule.Pool != nil {
			traits.Pool = *rule.Pool
		}
		if rule.Open != nil {
			traits.Open = rule.Open
		}
		if rule.KeyboardIdle != nil {
			traits.KeyboardIdle = *rule.KeyboardIdle
		}
	}
	return traits
}

func (p *Policy) checkNodes(c *checker) {
	for i, rule := range p.Nodes {
		for _, name := range slices.Sorted(maps.Keys(rule.Resources)) {
			if _, both := p.Licences[name]; both {
				c.fail(fmt.Sprintf("nodes.%d.resources", i), "%q is also under [licences]: a counter is a node's or the cluster's, so rename one", name)
			}
		}
		if len(rule.Open) > 0 {
			p.needZone(c, fmt.Sprintf("nodes.%d.open", i))
		}
	}
}

// NodeNames is a set of nodes, written as names and patterns with commas or blanks between:
// "login1, node[000-159,200], gpu*". The zero value is every node.
type NodeNames struct {
	text     string
	plain    map[string]bool
	patterns [][]namePart
}

// namePart is a piece of a pattern: literal text, a number in some ranges, or with neither, a star.
type namePart struct {
	literal string
	ranges  [][2]string
}

// String is the set as it was written.
func (n NodeNames) String() string { return n.text }

// UnmarshalText reads a set.
func (n *NodeNames) UnmarshalText(text []byte) error {
	*n = NodeNames{text: string(text), plain: map[string]bool{}}
	inside := false
	words := strings.FieldsFunc(n.text, func(r rune) bool {
		inside = r == '[' || inside && r != ']'
		return !inside && strings.ContainsRune(", \t\r\n", r)
	})
	for _, word := range words {
		if !strings.ContainsAny(word, "[]*") {
			n.plain[word] = true
		} else if pattern, ok := parseNamePattern(word); ok {
			n.patterns = append(n.patterns, pattern)
		} else {
			return fmt.Errorf("%q is not a set of nodes: write it like \"node[00-15,20]\" or \"gpu*\", with at most four ranges and stars", word)
		}
	}
	if len(words) == 0 {
		return fmt.Errorf("%q names no node: write \"*\" for all of them", text)
	}
	return nil
}

func parseNamePattern(word string) (parts []namePart, ok bool) {
	if strings.Count(word, "*")+strings.Count(word, "[") > 4 {
		return nil, false
	}
	for word != "" {
		switch special := strings.IndexAny(word+"*", "[]*"); {
		case special > 0:
			parts, word = append(parts, namePart{literal: word[:special]}), word[special:]
		case word[0] == '*':
			parts, word = append(parts, namePart{}), word[1:]
		default:
			list, rest, closed := strings.Cut(word[1:], "]")
			ranges, valid := parseRanges(list)
			if word[0] != '[' || !closed || !valid {
				return nil, false
			}
			parts, word = append(parts, namePart{ranges: ranges}), rest
		}
	}
	return parts, true
}

const digits = "0123456789"

func parseRanges(list string) (ranges [][2]string, ok bool) {
	for item := range strings.SplitSeq(strings.ReplaceAll(list, " ", ""), ",") {
		low, high, found := strings.Cut(item, "-")
		if !found {
			high = low
		}
		if low == "" || strings.Trim(low+high, digits) != "" || !numeralsInOrder(low, high) {
			return nil, false
		}
		ranges = append(ranges, [2]string{low, high})
	}
	return ranges, true
}

func numeralsInOrder(a, b string) bool { return len(a) < len(b) || len(a) == len(b) && a <= b }

// Match says whether a node is in the set.
func (n NodeNames) Match(name string) bool {
	return n.text == "" || n.plain[name] || slices.ContainsFunc(n.patterns, func(parts []namePart) bool { return matchParts(parts, name) })
}

func matchParts(parts []namePart, name string) bool {
	if len(parts) == 0 {
		return name == ""
	}
	part := parts[0]
	if part.literal != "" {
		rest, found := strings.CutPrefix(name, part.literal)
		return found && matchParts(parts[1:], rest)
	}
	for length := len(name); length >= 0; length-- {
		if (part.ranges == nil || part.holds(name[:length])) && matchParts(parts[1:], name[length:]) {
			return true
		}
	}
	return false
}

// holds says whether a numeral is in the ranges, padded with zeros as the range's first is.
func (p namePart) holds(numeral string) bool {
	return slices.ContainsFunc(p.ranges, func(r [2]string) bool {
		return numeralsInOrder(r[0], numeral) && numeralsInOrder(numeral, r[1]) &&
			(len(numeral) == len(r[0]) || numeral[0] != '0') && strings.Trim(numeral, digits) == ""
	})
}
