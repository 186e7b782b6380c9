// Package llimport turns a site's LoadL_admin and LoadL_config into a policy file. It does no I/O.
package llimport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// Files are a site's. Either of the first two may be the zero value.
type Files struct {
	Admin, Config jobfile.File
	// Local has the machines' own configuration files, by host.
	Local map[string]jobfile.File
}

// Omission is a keyword that was not carried over, or not exactly, with the first place it stands.
type Omission struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Keyword string `json:"keyword"`
	// Why says what Ballast does in its place.
	Why string `json:"why"`
	// Count is how many lines this is true of.
	Count int `json:"count"`
}

func (o *Omission) String() string {
	text := fmt.Sprintf("%s:%d: %s: %s", o.File, o.Line, o.Keyword, o.Why)
	if o.Count > 1 {
		text += fmt.Sprintf(" (%d lines)", o.Count)
	}
	return text
}

// Result is a policy that policy.Parse accepts, and what it leaves out.
type Result struct {
	Policy    string      `json:"policy"`
	Omissions []*Omission `json:"omissions"`
}

// table is a part of the policy being written.
type table map[string]any

// at returns the table at a path, and makes it if need be.
func (t table) at(path ...string) table {
	for _, key := range path {
		inner, ok := t[key].(table)
		if !ok {
			inner = table{}
			t[key] = inner
		}
		t = inner
	}
	return t
}

type importer struct {
	policy table
	// file is the one being read, and err the first fault found in any.
	file      jobfile.File
	err       error
	omissions map[omissionKey]*Omission
	omitted   map[place]bool

	// defaults has the pairs of the stanzas labelled default, by type.
	defaults map[string][]loadleveler.Pair
	// machines are by host. The empty name is every machine.
	machines map[string]*machine
	// preemption has the PREEMPT_CLASS pairs, and preemptMethod the way they act unless they name one.
	preemption    []loadleveler.Pair
	preemptMethod string
}

type omissionKey struct{ keyword, why string }

type place struct {
	file string
	line int
	omissionKey
}

// Import translates the files.
func Import(files Files) (*Result, error) {
	im := &importer{
		policy: table{}, omissions: map[omissionKey]*Omission{}, omitted: map[place]bool{},
		defaults: map[string][]loadleveler.Pair{}, machines: map[string]*machine{},
	}
	im.admin(files.Admin)
	im.config(files.Config, "")
	for _, host := range slices.Sorted(maps.Keys(files.Local)) {
		im.config(files.Local[host], host)
	}
	im.file = files.Admin // for the default class stanza
	im.writeMachines()
	im.file = files.Config
	im.writePreemption()
	if im.err != nil {
		return nil, im.err
	}
	encoded, err := toml.Marshal(im.policy)
	if err != nil {
		return nil, err
	}
	if _, err := policy.Parse(string(encoded)); err != nil {
		return nil, fmt.Errorf("the files give a policy that is not valid:\n%w", err)
	}
	omissions := slices.SortedFunc(maps.Values(im.omissions), func(a, b *Omission) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Keyword, b.Keyword), cmp.Compare(a.Why, b.Why))
	})
	return &Result{Policy: string(encoded), Omissions: append([]*Omission{}, omissions...)}, nil
}

const noCounterpart = "Ballast has no such setting"

// omit reports a pair once, however many stanzas inherit it.
func (im *importer) omit(pair loadleveler.Pair, why string) {
	key := omissionKey{pair.Keyword, why}
	where := place{im.file.Name, pair.Line, key}
	if im.omitted[where] {
		return
	}
	im.omitted[where] = true
	if im.omissions[key] == nil {
		im.omissions[key] = &Omission{File: im.file.Name, Line: pair.Line, Keyword: pair.Keyword, Why: why}
	}
	im.omissions[key].Count++
}

func (im *importer) check(pair loadleveler.Pair, err error) {
	if err != nil && im.err == nil {
		im.err = im.file.Errorf(pair.Line, "%s: %v", pair.Keyword, err)
	}
}

// count reads a limit, which is -1 for none.
func (im *importer) count(pair loadleveler.Pair) int64 {
	if isUnlimited(pair.Value) {
		return policy.Unlimited
	}
	n, err := jobfile.Count(pair.Value, 0)
	im.check(pair, err)
	return int64(n)
}

// isUnlimited also holds for both sides of a hard and a soft limit.
func isUnlimited(value string) bool {
	return !slices.ContainsFunc(list(strings.ToLower(value)), func(word string) bool {
		return word != "-1" && word != "unlimited" && word != "rlim_infinity"
	})
}

// list splits a value into words, leaving out the braces and quotes that older files put around them.
func list(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t,{}\"", r) })
}
