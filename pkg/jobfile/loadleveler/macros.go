package loadleveler

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
)

// form is how a value carries the job's and the step's numbers.
type form int

const (
	// asPattern leaves both for the cluster to fill in, so that steps that differ only in number stay one spec.
	asPattern form = iota
	// asText has the step's number written out. The job's is not known yet.
	asText
)

// expansionCost is charged for each macro, so that macros which double into nothing still meet the limit.
const expansionCost = 32

// text returns a keyword's value, without enclosing quotes and with its macros filled in.
func (p *parser) text(keyword string) string { return unquote(p.value(keyword, asText)) }

// pattern is text for a field that is a pattern.
func (p *parser) pattern(keyword string) string { return unquote(p.value(keyword, asPattern)) }

func (p *parser) value(keyword string, form form) string {
	s := p.settings[keyword]
	if s == nil || s.value == "" {
		return ""
	}
	return trim(p.expand(s, form, 0))
}

func (p *parser) expand(s *setting, form form, depth int) string {
	if depth > MaxNesting {
		p.refusef(s.keyword, "its macros refer to themselves, or nest more than %d deep", MaxNesting)
	}
	if !p.spend(len(s.value)) {
		return ""
	}
	rest := s.value
	if !strings.Contains(rest, "$(") {
		return form.quote(rest)
	}
	var out strings.Builder
	for p.spend(expansionCost) {
		before, after, found := strings.Cut(rest, "$(")
		out.WriteString(form.quote(before))
		if !found {
			break
		}
		// What is not a name, such as the $(ls -t) of a shell command among the arguments, stays as it is.
		length := nameLength(after, ".-")
		if length == 0 || !strings.HasPrefix(after[length:], ")") {
			out.WriteString("$(")
			rest = after
			continue
		}
		value := p.macro(strings.ToLower(after[:length]), s, form, depth)
		p.spend(len(value))
		out.WriteString(value)
		rest = after[length+1:]
	}
	return out.String()
}

// spend counts towards MaxExpandedBytes, and says whether to go on.
func (p *parser) spend(bytes int) bool {
	if p.expanded += bytes; p.expanded > MaxExpandedBytes {
		p.failf(p.queueLine, "the steps up to here come to more than %d MiB with their macros filled in: submit them as several jobs", MaxExpandedBytes>>20)
	}
	return p.err == nil
}

func (f form) quote(text string) string {
	if f == asPattern {
		return pattern.Quote(text)
	}
	return text
}

// macro returns the value of $(name) in a setting.
func (p *parser) macro(name string, in *setting, form form, depth int) string {
	s := p.settings[name]
	if s != nil {
		s.used = true
	}
	switch {
	case name == "job_name" && form == asPattern && in.keyword != name:
		return cmp.Or(p.job.Spec.GetName(), "%x")
	case s != nil && s.value != "":
		return unquote(trim(p.expand(s, form, depth+1)))
	case name == "jobid" || name == "cluster" || name == "job_name":
		if form == asText {
			p.warnf(in.line, "$(%s) is filled in only in job_name, paths, arguments and environment, and stays as written here", name)
			return "$(" + name + ")"
		}
		return "%j"
	case name == "stepid" || name == "process" || name == "step_name":
		if form == asPattern {
			return "%s"
		}
		p.repeats = false
		return strconv.FormatUint(uint64(p.step), 10)
	case name == "executable":
		return form.quote(p.job.File.Name)
	case name == "base_executable":
		return path.Base(p.macro("executable", in, form, depth+1))
	case name == "class":
		return DefaultClass
	case slices.Contains(submitterMacros, name):
		return form.quote(p.submitterMacro(name, in.line))
	case !p.warned[warning{in.line, undefinedMacro}]:
		p.warnf(in.line, undefinedMacro, name, jobfile.DidYouMean(name, p.macroNames(name)))
	}
	return ""
}

const undefinedMacro = "$(%s) has no value in this step, and is left empty%s"

func (p *parser) macroNames(except string) []string {
	names := slices.Concat([]string{"jobid", "cluster", "stepid", "process", "job_name", "step_name", "base_executable"},
		submitterMacros, slices.Sorted(maps.Keys(p.settings)))
	p.spend(len(names) * expansionCost)
	return slices.DeleteFunc(names, func(name string) bool { return name == except })
}

func (p *parser) submitterMacro(name string, line int) string {
	value, known := p.macros[name]
	if !known {
		var err error
		if value, err = p.submitter.Macro(name); err != nil {
			p.failf(line, "$(%s): %v", name, err)
		}
		p.macros[name] = value
	}
	return value
}

// path is pattern for a file or a directory, where ~ stands for the home directory.
func (p *parser) path(keyword string) string {
	value := p.pattern(keyword)
	if value == "~" || strings.HasPrefix(value, "~/") {
		return pattern.Quote(p.submitterMacro("home", p.lineOf(keyword))) + value[1:]
	}
	return value
}

// word returns a keyword's value, which must be one of those given in lower case. The first is the default.
func (p *parser) word(keyword string, words ...string) string {
	value := p.text(keyword)
	word := cmp.Or(strings.ToLower(value), words[0])
	if !slices.Contains(words, word) {
		p.refusef(keyword, "%s is not one of %s%s", jobfile.Quote(value), strings.TrimPrefix(strings.Join(words, ", "), ", "), jobfile.DidYouMean(word, words))
	}
	return word
}

// count returns a keyword's value as a number above zero, or zero if it has none.
func (p *parser) count(keyword string) uint32 {
	value := p.text(keyword)
	if value == "" {
		return 0
	}
	n, err := jobfile.Count(value, 1)
	p.check(keyword, err)
	return n
}
