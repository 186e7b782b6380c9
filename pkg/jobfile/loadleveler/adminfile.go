package loadleveler

import (
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
)

// Pair is a `keyword = value` of a LoadL_admin or LoadL_config file.
type Pair struct {
	// Keyword is in lower case, but for a class's name in square brackets.
	Keyword, Value string
	Line           int
}

// Stanza is a labelled part of a LoadL_admin file.
type Stanza struct {
	// Type is in lower case: user, group, class, machine and so on.
	Label, Type string
	Line        int
	Pairs       []Pair
	// Parent is the stanza whose braces this one stands in, if any.
	Parent *Stanza
}

// adminLines hands over each line that says something, with its comment dropped and its continuations joined.
func adminLines(file jobfile.File, visit func(number int, text string) error) error {
	var joined strings.Builder
	first := 0
	for number, line := range (jobfile.File{Text: file.Text + "\n\n"}).Lines() { // a blank line ends a last continuation
		if first == 0 {
			first = number
		}
		line = plainBlanks(line)
		if at := indexUnquoted(line, '#'); at >= 0 {
			line = line[:at]
		}
		line, continued := strings.CutSuffix(trim(line), `\`)
		if joined.WriteString(line + " "); continued {
			continue
		}
		if text := trim(joined.String()); text != "" {
			if err := visit(first, text); err != nil {
				return err
			}
		}
		joined.Reset()
		first = 0
	}
	return nil
}

// ParseConfig reads a LoadL_config file: one `KEYWORD = value` or `KEYWORD : expression` a line.
func ParseConfig(file jobfile.File) (pairs []Pair, err error) {
	err = adminLines(file, func(number int, text string) error {
		at := strings.IndexAny(text, "=:")
		if at < 0 || !isName(trim(text[:at]), ".-[] ") {
			return file.Errorf(number, "%s is not of the form KEYWORD = value", jobfile.Quote(text))
		}
		keyword, index, indexed := strings.Cut(trim(text[:at]), "[")
		if keyword = strings.ToLower(trim(keyword)); indexed {
			keyword += "[" + index
		}
		pairs = append(pairs, Pair{keyword, trim(text[at+1:]), number})
		return nil
	})
	return pairs, err
}

// ParseAdmin reads a LoadL_admin file.
func ParseAdmin(file jobfile.File) ([]*Stanza, error) {
	r := &adminReader{file: file}
	if err := adminLines(file, r.line); err != nil {
		return nil, err
	}
	if r.open != nil {
		return nil, file.Errorf(r.open.Line, "the brace of %s is never closed", r.open.Label)
	}
	for _, stanza := range r.stanzas {
		if stanza.Type == "" {
			return nil, file.Errorf(stanza.Line, "the stanza %s has no type: add type = user, group, class or machine", stanza.Label)
		}
	}
	return r.stanzas, nil
}

type adminReader struct {
	file    jobfile.File
	stanzas []*Stanza
	// current takes the pairs, and open is the innermost stanza whose brace is not yet closed.
	current, open *Stanza
}

func (r *adminReader) line(number int, text string) error {
	for text != "" {
		length := nameLength(text, ".-@")
		name, rest := text[:length], trim(text[length:])
		switch {
		case text[0] == '{' && r.current != nil && r.current != r.open:
			if r.current.Parent != nil && r.current.Parent.Parent != nil {
				return r.file.Errorf(number, "stanzas may nest at most two deep")
			}
			r.open, text = r.current, text[1:]
		case text[0] == '}' && r.open != nil:
			r.current, r.open, text = r.open.Parent, r.open.Parent, text[1:]
		case name != "" && strings.HasPrefix(rest, ":"):
			r.current, text = &Stanza{Label: name, Line: number, Parent: r.open}, rest[1:]
			r.stanzas = append(r.stanzas, r.current)
		case name != "" && strings.HasPrefix(rest, "=") && r.current != nil:
			end := valueLength(rest[1:]) + 1
			pair := Pair{strings.ToLower(name), unquote(trim(rest[1:end])), number}
			if text = rest[end:]; pair.Keyword == "type" {
				r.current.Type = strings.ToLower(pair.Value)
			} else {
				r.current.Pairs = append(r.current.Pairs, pair)
			}
		default:
			return r.file.Errorf(number, "%s is neither the start of a stanza, such as `short: type = class`, nor a keyword = value within one", jobfile.Quote(text))
		}
		text = trim(text)
	}
	return nil
}

// valueLength finds where a value ends: at a closing brace, or at the keyword of the next pair on its line.
func valueLength(text string) int {
	if equals := indexUnquoted(text, '='); equals >= 0 {
		before := strings.TrimRight(text[:equals], blanks)
		text = before[:strings.LastIndexAny(before, " \t")+1]
	}
	if brace := indexUnquoted(text, '}'); brace >= 0 {
		return brace
	}
	return len(text)
}
