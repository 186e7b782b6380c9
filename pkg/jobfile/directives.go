package jobfile

import (
	"fmt"
	"slices"
	"strings"
)

// maxDirectives bounds the option lines of a script.
const maxDirectives = 10_000

// HasDirective says whether some line of the file starts with one of the prefixes, such as #SBATCH.
func (f File) HasDirective(prefixes ...string) bool {
	for _, line := range f.Lines() {
		if _, prefix := cutDirective(line, prefixes); prefix != "" {
			return true
		}
	}
	return false
}

// Directives calls apply with the words of each line of the job's file that starts with one of the prefixes
// and comes before the first command. It warns of lines that look like directives and do not count.
func (j *Job) Directives(prefixes []string, apply func(line int, words []string) error) error {
	firstCommand, count := 0, 0
	for number, line := range j.File.Lines() {
		trimmed := strings.TrimSpace(line)
		if firstCommand == 0 && trimmed != "" && trimmed[0] != '#' {
			firstCommand = number
		}
		options, prefix := cutDirective(line, prefixes)
		switch {
		case prefix != "" && firstCommand != 0:
			j.Warnf(number, "%s lines after the first command (line %d) are comments: move them above it if they are meant for this job", prefix, firstCommand)
			return nil
		case prefix != "":
			if count++; count > maxDirectives {
				return j.File.Errorf(number, "a script may have at most %d %s lines", maxDirectives, prefix)
			}
			words, err := Words(withoutComment(strings.ReplaceAll(options, "\u00a0", " ")))
			if err == nil {
				err = apply(number, words)
			}
			if err != nil {
				return j.File.Errorf(number, "%v", err)
			}
		case firstCommand == 0:
			if prefix := meantPrefix(trimmed, prefixes); prefix != "" {
				j.Warnf(number, "this line is a comment; did you mean %s, in capitals at the very start of the line?", prefix)
			}
		}
	}
	return nil
}

func cutDirective(line string, prefixes []string) (options, prefix string) {
	for _, prefix := range prefixes {
		rest, found := strings.CutPrefix(line, prefix)
		if found && strings.IndexAny(rest, " \t-\u00a0") == 0 {
			return rest, prefix
		}
	}
	return "", ""
}

// meantPrefix returns the prefix that a comment has but for its case, its place or a slip of the keys.
// Lines such as ##SBATCH, #xSBATCH and # SBATCH are switched off on purpose.
func meantPrefix(comment string, prefixes []string) string {
	word, options, _ := strings.Cut(comment, " ")
	prefix := Nearest(word, prefixes)
	if len(word) > len(prefix) || strings.HasPrefix(word, "##") || !strings.HasPrefix(strings.TrimSpace(options), "-") {
		return ""
	}
	return prefix
}

func withoutComment(options string) string {
	return options[:indexUnquoted(options, '#')]
}

// indexUnquoted returns the place of the first such byte outside quotes, or the length of the text.
func indexUnquoted(text string, wanted byte) int {
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'':
			i++
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == wanted:
			return i
		}
	}
	return len(text)
}

// StrayWord is the error for a word among a directive's options that is none.
func StrayWord(word string) error {
	if strings.IndexAny(word, "\u2010\u2011\u2012\u2013\u2014\u2212") == 0 {
		return fmt.Errorf("%s starts with a typographic dash: type - or -- in its place", Quote(word))
	}
	return fmt.Errorf("%s is not an option: put no blanks around =, quote a value that holds blanks, and start a comment with #", Quote(word))
}

// Variables reads a list such as A=1,B,C="x,y" into entries for Launch.Environment, not yet quoted as patterns.
// A bare name takes the caller's value, and is left out if there is none.
func Variables(list string, environment []string) (entries []string, err error) {
	for list != "" {
		end := indexUnquoted(list, ',')
		name, value, hasValue := strings.Cut(list[:end], "=")
		list, name = list[min(end+1, len(list)):], strings.TrimSpace(name)
		if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
			value = value[1:last]
		}
		if name == "" && hasValue {
			return nil, fmt.Errorf("the value %s has no name: write NAME=value", Quote(value))
		}
		if !hasValue {
			value, hasValue = Lookup(environment, name)
		}
		if hasValue && name != "" {
			entries = append(entries, name+"="+value)
		}
	}
	return entries, nil
}

// Lookup finds a variable among NAME=value entries.
func Lookup(environment []string, name string) (value string, found bool) {
	for _, entry := range slices.Backward(environment) {
		if len(entry) > len(name) && entry[len(name)] == '=' && strings.HasPrefix(entry, name) {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

// Script is the file as the kernel needs it: a #! line that blank lines have pushed down comes first again.
func (f File) Script() string {
	if trimmed := strings.TrimLeft(f.Text, " \t\n"); strings.HasPrefix(trimmed, "#!") {
		return trimmed
	}
	return f.Text
}
