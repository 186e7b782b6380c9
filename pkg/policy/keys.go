package policy

import (
	"cmp"
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// typeAt follows a key as far as the policy has it, and returns the type reached and the rest of the key.
func typeAt(key []string) (reflect.Type, []string) {
	t := reflect.TypeFor[Policy]()
	for ; len(key) > 0; key = key[1:] {
		if t = elementOf(t); t.Kind() == reflect.Map {
			t = t.Elem()
		} else if next := settingsOf(t)[strings.ToLower(key[0])]; next != nil {
			t = next
		} else {
			break
		}
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t, key
}

func elementOf(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t
}

func settingsOf(t reflect.Type) map[string]reflect.Type {
	settings := map[string]reflect.Type{}
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" && name != "-" {
				settings[name] = field.Type
			}
		}
	}
	return settings
}

func readsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// quoteValues puts quotes round the numbers and dates given to settings that read text. The decoder
// would otherwise store them unread, and a wall limit of 3600 would be so many nanoseconds.
func quoteValues(text string) string {
	var parser unstable.Parser
	var quoted strings.Builder
	var table []string
	var visit func(key []string, node *unstable.Node)
	copied := 0
	visit = func(key []string, node *unstable.Node) {
		switch node.Kind {
		case unstable.Table, unstable.ArrayTable:
			table = keyOf(nil, node)
		case unstable.KeyValue:
			visit(keyOf(key, node), node.Value())
		case unstable.InlineTable, unstable.Array:
			for children := node.Children(); children.Next(); {
				visit(key, children.Node())
			}
		case unstable.Integer, unstable.Float, unstable.LocalDate, unstable.LocalTime, unstable.LocalDateTime, unstable.DateTime:
			if t, rest := typeAt(key); len(rest) == 0 && readsText(elementOf(t)) {
				at := int(parser.Range(node.Data).Offset)
				quoted.WriteString(text[copied:at] + strconv.Quote(strings.ReplaceAll(string(node.Data), "_", "")))
				copied = at + len(node.Data)
			}
		}
	}
	for parser.Reset([]byte(text)); parser.NextExpression(); {
		visit(table, parser.Expression())
	}
	return quoted.String() + text[copied:]
}

func keyOf(table []string, node *unstable.Node) []string {
	key := slices.Clip(table)
	for parts := node.Key(); parts.Next(); {
		key = append(key, string(parts.Node().Data))
	}
	return key
}

// keyLines finds the line of each dotted key.
func keyLines(text string) map[string]int {
	lines, repeats := map[string]int{}, map[string]int{}
	var parser unstable.Parser
	parser.Reset([]byte(text))
	table, line, offset := "", 1, 0
	for parser.NextExpression() {
		expression := parser.Expression()
		path := ""
		if expression.Kind == unstable.KeyValue {
			path = table
		}
		for parts := expression.Key(); parts.Next(); {
			at := int(parts.Node().Raw.Offset)
			line, offset = line+strings.Count(text[offset:at], "\n"), at
			path = strings.TrimPrefix(path+"."+strings.ToLower(string(parts.Node().Data)), ".")
			lines[path] = cmp.Or(lines[path], line)
		}
		if expression.Kind == unstable.ArrayTable {
			repeats[path]++
			path += "." + strconv.Itoa(repeats[path]-1)
			lines[path] = line
		}
		if expression.Kind != unstable.KeyValue {
			table = path
		}
	}
	return lines
}
