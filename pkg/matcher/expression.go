package matcher

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/scanner"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

const (
	maxExpressionBytes = 256 << 10
	maxExpressionTests = 1000
	maxExpressionDepth = 50
)

// test is a compiled requirement or preference.
type test func(*pb.NodeSpec) bool

// expression is LoadLeveler's: comparisons of a node's properties, joined by &&, || and !.
type expression struct {
	holds test
	// platforms are the values that Arch and OpSys are compared with.
	platforms []string
	namesArch bool
}

type expressionParser struct {
	expression
	scanner      scanner.Scanner
	policy       *policy.Policy
	token        string
	kind         rune
	tests, depth int
	err          error
}

func parseExpression(text string, rules *policy.Policy) (expression, error) {
	if strings.TrimSpace(text) == "" {
		return expression{holds: func(*pb.NodeSpec) bool { return true }}, nil
	}
	if len(text) > maxExpressionBytes {
		return expression{}, fmt.Errorf("it has %d bytes, and at most %d are allowed", len(text), maxExpressionBytes)
	}
	p := &expressionParser{policy: rules}
	p.scanner.Init(strings.NewReader(text))
	p.scanner.Mode = scanner.ScanIdents | scanner.ScanInts | scanner.ScanStrings
	p.scanner.Error = func(_ *scanner.Scanner, message string) {
		p.err = cmp.Or(p.err, fmt.Errorf("at column %d: %s", p.scanner.Column, message))
	}
	p.next()
	p.holds = p.either()
	if p.kind != scanner.EOF {
		p.expected("&& or ||")
	}
	return p.expression, p.err
}

func (p *expressionParser) next() {
	p.kind, p.token = p.scanner.Scan(), p.scanner.TokenText()
	if pair := p.token + string(p.scanner.Peek()); slices.Contains([]string{"&&", "||", "==", "!=", "<=", ">="}, pair) {
		position := p.scanner.Position
		p.scanner.Next()
		p.token, p.scanner.Position = pair, position
	}
}

func (p *expressionParser) take(token string) bool {
	if p.err != nil || p.token != token {
		return false
	}
	p.next()
	return true
}

func (p *expressionParser) expected(what string) {
	if p.kind == scanner.EOF {
		p.err = cmp.Or(p.err, fmt.Errorf("it ends where %s should follow", what))
	}
	p.err = cmp.Or(p.err, fmt.Errorf("at column %d: found %.40q where %s should be", p.scanner.Column, p.token, what))
}

func (p *expressionParser) either() test {
	tests := []test{p.both()}
	for p.take("||") {
		tests = append(tests, p.both())
	}
	return func(n *pb.NodeSpec) bool { return slices.ContainsFunc(tests, func(t test) bool { return t(n) }) }
}

func (p *expressionParser) both() test {
	tests := []test{p.operand()}
	for p.take("&&") {
		tests = append(tests, p.operand())
	}
	return func(n *pb.NodeSpec) bool { return !slices.ContainsFunc(tests, func(t test) bool { return !t(n) }) }
}

func (p *expressionParser) operand() test {
	p.depth++
	defer func() { p.depth-- }()
	if p.tests++; p.depth > maxExpressionDepth || p.tests > maxExpressionTests {
		p.err = cmp.Or(p.err, fmt.Errorf("it may have %d terms, nested %d deep: list names as in Machine == {\"a\" \"b\"}", maxExpressionTests, maxExpressionDepth))
	}
	switch {
	case p.take("!"):
		inner := p.operand()
		return func(n *pb.NodeSpec) bool { return !inner(n) }
	case p.take("("):
		inner := p.either()
		if !p.take(")") {
			p.expected("a closing bracket")
		}
		return inner
	}
	return p.comparison()
}

func (p *expressionParser) comparison() test {
	switch strings.ToLower(p.token) {
	case "memory":
		return p.number(func(n *pb.NodeSpec) int64 { return int64(n.GetMemoryMb()) })
	case "disk":
		return p.number(func(n *pb.NodeSpec) int64 { return int64(n.GetDiskKb()) })
	case "pool":
		return p.number(func(n *pb.NodeSpec) int64 { return p.policy.Traits(n.GetName()).Pool })
	case "machine":
		return p.word(func(value string) string { return value }, func(n *pb.NodeSpec, values map[string]bool) bool {
			short, _, _ := strings.Cut(n.GetName(), ".")
			return values[n.GetName()] || values[short]
		})
	case "feature":
		return p.word(strings.ToLower, func(n *pb.NodeSpec, values map[string]bool) bool {
			return slices.ContainsFunc(n.GetFeatures(), func(feature string) bool { return values[strings.ToLower(feature)] })
		})
	case "arch":
		p.namesArch = true
		return p.word(p.platform, func(n *pb.NodeSpec, values map[string]bool) bool { return values[n.GetArch()] })
	case "opsys":
		return p.word(p.platform, func(n *pb.NodeSpec, values map[string]bool) bool { return values[n.GetOs()] })
	case "adapter":
		p.word(strings.ToLower, nil)
		return func(*pb.NodeSpec) bool { return true }
	}
	p.expected("one of Machine, Feature, Memory, Disk, Arch, OpSys and Pool")
	return nil
}

// platform notes an architecture or system, and spells it as nodes do.
func (p *expressionParser) platform(value string) string {
	p.platforms = append(p.platforms, value)
	switch value = strings.ToLower(value); {
	case value == "x86_64":
		return "amd64"
	case value == "aarch64":
		return "arm64"
	case strings.HasPrefix(value, "linux"):
		return "linux"
	}
	return value
}

func (p *expressionParser) number(of func(*pb.NodeSpec) int64) test {
	p.next()
	operator := p.token
	if !slices.ContainsFunc([]string{"==", "!=", "<", "<=", ">", ">="}, p.take) {
		p.expected("a comparison such as >=")
	}
	value, err := strconv.ParseInt(strings.Trim(p.token, `"`), 10, 64)
	if err != nil {
		p.expected("a whole number")
	}
	p.next()
	holds := [3]bool{
		strings.HasPrefix(operator, "<") || operator == "!=",
		strings.HasSuffix(operator, "=") && operator != "!=",
		strings.HasPrefix(operator, ">") || operator == "!=",
	}
	return func(n *pb.NodeSpec) bool { return holds[1+cmp.Compare(of(n), value)] }
}

func (p *expressionParser) word(spell func(string) string, among func(*pb.NodeSpec, map[string]bool) bool) test {
	p.next()
	wanted := p.take("==")
	if !wanted && !p.take("!=") {
		p.expected("== or !=")
	}
	values := map[string]bool{}
	for list := p.take("{"); p.err == nil; p.take(",") {
		if p.kind != scanner.String {
			p.expected("a name in double quotes")
		}
		values[spell(strings.Trim(p.token, `"`))] = true
		if p.next(); !list || p.take("}") {
			break
		}
	}
	return func(n *pb.NodeSpec) bool { return among(n, values) == wanted }
}
