package loadleveler

import (
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
)

// blanks includes the no-break space that text copied from a web page brings along.
const blanks = " \t\r\v\f\u00a0"

// directive is one `# @` statement, with its continuation lines joined and its comment dropped.
type directive struct {
	text        string
	first, last int // lines
}

// directiveText returns what follows the `# @` that a line starts with.
func directiveText(line string) (text string, ok bool) {
	if text, ok = strings.CutPrefix(strings.TrimLeft(line, blanks), "#"); !ok {
		return "", false
	}
	return strings.CutPrefix(strings.TrimLeft(text, blanks), "@")
}

// HasDirectives says whether a file holds a statement with one of LoadLeveler's keywords.
func HasDirectives(file jobfile.File) bool {
	for _, line := range file.Lines() {
		if text, ok := directiveText(line); ok {
			keyword, _, _ := strings.Cut(dropComment(text), "=")
			if kindOf(strings.ToLower(trim(keyword))) == kindHonoured {
				return true
			}
		}
	}
	return false
}

// scan hands each directive to visit, in order. Shell lines between them do not end the search.
func scan(file jobfile.File, visit func(directive) error) error {
	var joined strings.Builder
	first := 0 // of a directive that is being continued
	for number, line := range file.Lines() {
		text, isDirective := directiveText(line)
		switch {
		case first != 0 && isDirective:
			return file.Errorf(number, "line %d ends in a backslash, so this line continues it and may not start with # @: remove the @ or the backslash", number-1)
		case first != 0:
			text = strings.TrimLeft(line, "#"+blanks)
		case isDirective:
			first = number
		case strings.HasPrefix(line, "\x1b[") && strings.Contains(strings.ReplaceAll(line, " ", ""), "#@"):
			return file.Errorf(number, "a terminal's colour codes hide this statement: remove them")
		default:
			continue
		}
		text, continued := strings.CutSuffix(strings.TrimRight(dropComment(plainBlanks(text)), blanks), `\`)
		if continued || joined.Len() > 0 {
			joined.WriteString(text)
			text = joined.String()
		}
		if continued {
			continue
		}
		if err := visit(directive{trim(text), first, number}); err != nil {
			return err
		}
		joined.Reset()
		first = 0
	}
	if first != 0 {
		return file.Errorf(first, "the file ends after a backslash: finish the statement or remove the backslash")
	}
	return nil
}

// dropComment cuts text at a # that follows a blank, outside quotes.
func dropComment(text string) string {
	for at := 0; ; at++ {
		next := indexUnquoted(text[at:], '#')
		if next < 0 {
			return text
		}
		if at += next; at > 0 && (text[at-1] == ' ' || text[at-1] == '\t') {
			return text[:at]
		}
	}
}

// indexUnquoted finds a byte outside quotes. A quote that is never closed, such as an apostrophe, is plain text.
func indexUnquoted(text string, wanted byte) int {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case wanted:
			return i
		case '"', '\'':
			i += strings.IndexByte(text[i+1:], c) + 1
		}
	}
	return -1
}

func plainBlanks(text string) string { return strings.ReplaceAll(text, "\u00a0", " ") }

func trim(text string) string { return strings.Trim(text, blanks) }

// unquote removes one pair of quotes that encloses the whole text.
func unquote(text string) string {
	if len(text) >= 2 && (text[0] == '"' || text[0] == '\'') && strings.IndexByte(text[1:], text[0]) == len(text)-2 {
		return text[1 : len(text)-1]
	}
	return text
}

// isName says whether text is made of letters, digits, underscores and the extra characters given.
func isName(text, extra string) bool {
	return text != "" && nameLength(text, extra) == len(text)
}

func nameLength(text, extra string) int {
	for i := range len(text) {
		c := text[i]
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && !isDigit(c) && c != '_' && strings.IndexByte(extra, c) < 0 {
			return i
		}
	}
	return len(text)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
