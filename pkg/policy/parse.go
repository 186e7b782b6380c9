package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// MaxSize bounds a policy file, which travels in one event.
const MaxSize = 512 << 10

// Problem is one fault in a policy file.
type Problem struct {
	// Line counts from 1; zero if the fault has no one place.
	Line int
	// Key is dotted, with the index of a repeated table: "nodes.0.names".
	Key     string
	Message string
}

func (p Problem) Error() string {
	text := p.Message
	if p.Key != "" {
		text = p.Key + ": " + text
	}
	if p.Line > 0 {
		text = fmt.Sprintf("line %d: %s", p.Line, text)
	}
	return text
}

// Problems are the faults of one file, in order. It is the only kind of error that Parse returns.
type Problems []Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.Error()
	}
	return strings.Join(lines, "\n")
}

// Parse reads a policy file. An empty one gives the default policy.
func Parse(text string) (*Policy, error) {
	if len(text) > MaxSize {
		return nil, Problems{{Message: fmt.Sprintf("the policy has %d bytes, and at most %d are allowed: name nodes by ranges, as in \"node[000-319]\"", len(text), MaxSize)}}
	}
	p := Default()
	p.Text, p.AllowRoot = text, text == ""
	c := &checker{text: strings.TrimPrefix(text, "\ufeff")}
	err := toml.NewDecoder(strings.NewReader(quoteValues(c.text))).DisallowUnknownFields().Decode(p)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		for _, cause := range unknown.Errors {
			line, _ := cause.Position()
			c.problems = append(c.problems, Problem{line, strings.Join(cause.Key(), "."), unknownKey(cause.Key())})
		}
	} else if err != nil {
		return nil, Problems{malformed(err)}
	}
	p.check(c)
	if len(c.problems) > 0 {
		slices.SortStableFunc(c.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
		return nil, c.problems
	}
	return p, nil
}

func malformed(err error) Problem {
	problem := Problem{Message: strings.TrimPrefix(err.Error(), "toml: ")}
	if cause, ok := errors.AsType[*toml.DecodeError](err); ok {
		problem.Line, _ = cause.Position()
		problem.Key = strings.Join(cause.Key(), ".")
		if wanted, rest := typeAt(cause.Key()); len(rest) == 0 && strings.HasPrefix(problem.Message, "cannot ") {
			problem.Message = "the value must be " + describe(wanted)
		}
	}
	return problem
}

func describe(t reflect.Type) string {
	switch kind := t.Kind(); {
	case readsText(t), kind == reflect.String:
		return "text in double quotes"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Pointer:
		return "a table that may be repeated, written with [[double brackets]]"
	case kind == reflect.Slice:
		return "a list in square brackets, as in [\"a\", \"b\"]"
	case kind == reflect.Map || kind == reflect.Struct:
		return "a table, written with [single brackets]"
	case kind == reflect.Float64:
		return "a number, without quotes"
	}
	return "a whole number, without quotes"
}

func unknownKey(key []string) string {
	table, _ := typeAt(key)
	return "no such setting; this table has " + strings.Join(slices.Sorted(maps.Keys(settingsOf(table))), ", ")
}

// checker gathers the faults of a file that was well formed.
type checker struct {
	text     string
	problems Problems
	lines    map[string]int
}

func (c *checker) fail(key, format string, args ...any) {
	c.problems = append(c.problems, Problem{c.lineOf(key), key, fmt.Sprintf(format, args...)})
}

// lineOf finds a key, or else the nearest table that holds it.
func (c *checker) lineOf(key string) int {
	if c.lines == nil {
		c.lines = keyLines(c.text)
	}
	key = strings.ToLower(key)
	for c.lines[key] == 0 && strings.Contains(key, ".") {
		key = key[:strings.LastIndex(key, ".")]
	}
	return c.lines[key]
}
