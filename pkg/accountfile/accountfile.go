// Package accountfile reads accounts, members and grants from CSV, and the values in them as people write them.
package accountfile

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

const (
	maxBytes    = 32 << 20
	maxProblems = 20
)

var columns = []string{"account", "parent", "user", "shares", "level", "coordinator", "default", "mail", "period", "hours", "description"}

// row is the cells that are not empty, by column.
type row map[string]string

// Read returns the changes that make the present accounts agree with a file. It removes nothing.
func Read(name string, input io.Reader, present *pb.AccountsResponse) ([]*pb.AccountChange, error) {
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(input, maxBytes+1), unicode.BOMOverride(transform.Nop)))
	file := jobfile.File{Name: name, Text: strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))}
	if err != nil {
		return nil, file.Errorf(0, "%v", err)
	}
	if len(data) > maxBytes {
		return nil, file.Errorf(0, "the file is larger than %d MiB: load it in parts", maxBytes>>20)
	}
	p := newPlan(file, present)
	if err := eachRow(file, p.add); err != nil {
		return nil, err
	}
	return p.finish()
}

func eachRow(file jobfile.File, handle func(line int, cells row)) error {
	reader := csv.NewReader(strings.NewReader(file.Text))
	reader.Comment, reader.FieldsPerRecord, reader.Comma = '#', -1, separatorOf(file)
	reader.TrimLeadingSpace = reader.Comma != '\t'
	var header []string
	for {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) && header == nil {
			return file.Errorf(0, "the file is empty: it needs a header such as account,user,shares")
		}
		if cause, ok := errors.AsType[*csv.ParseError](err); ok {
			return file.Errorf(cause.StartLine, "%v: put the whole cell in double quotes, and double those within it", cause.Err)
		}
		if err != nil {
			return nil //nolint:nilerr // a string can only end
		}
		line, _ := reader.FieldPos(0)
		if strings.TrimSpace(strings.Join(record, "")) == "" {
			continue
		}
		if header == nil {
			if header, err = readHeader(record); err != nil {
				return file.Errorf(line, "%v", err)
			}
			continue
		}
		cells := row{}
		for i, value := range record {
			// dump puts a quote before text that a spreadsheet would take for a formula.
			if value = strings.TrimPrefix(strings.TrimSpace(value), "'"); value == "" {
				continue
			}
			if i >= len(header) || header[i] == "" {
				return file.Errorf(line, "%s is in a column with no heading: add one, or put a cell that holds a %q in double quotes", jobfile.Quote(value), reader.Comma)
			}
			cells[header[i]] = value
		}
		if !slices.Equal(header, lowered(record)) { // files joined together repeat it
			handle(line, cells)
		}
	}
}

// separatorOf goes by the header: spreadsheets save with semicolons or tabs in some languages.
func separatorOf(file jobfile.File) rune {
	for _, line := range file.Lines() {
		if i := strings.IndexAny(line, ",;\t"); i >= 0 && !strings.HasPrefix(line, "#") && strings.TrimSpace(line) != "" {
			return rune(line[i])
		}
	}
	return ','
}

func lowered(record []string) []string {
	names := make([]string, len(record))
	for i, name := range record {
		names[i] = strings.ToLower(strings.TrimSpace(name))
	}
	return names
}

func readHeader(record []string) ([]string, error) {
	header := lowered(record)
	for i, name := range header {
		if name != "" && !slices.Contains(columns, name) {
			return nil, fmt.Errorf("the first row is the header, and %s is not one of the columns %s%s", jobfile.Quote(name), strings.Join(columns, ", "), jobfile.DidYouMean(name, columns))
		}
		if name != "" && slices.Index(header, name) < i {
			return nil, fmt.Errorf("the header has the column %s twice: remove one", name)
		}
	}
	if !slices.Contains(header, "account") {
		return nil, errors.New("the header has no account column: add one")
	}
	return header, nil
}

// plan gathers changes so that they can be made in order, whatever the order of the rows.
type plan struct {
	file    jobfile.File
	rules   policy.Allocations
	period  accounts.Month
	present map[string]*pb.AccountInfo
	// defined are the accounts that have a row of their own.
	defined map[string]bool
	// given holds the line on which each thing was set.
	given map[[3]string]int

	creations, changes []*pb.AccountChange
	// mentions are the accounts that rows refer to.
	mentions []mention
	problems []error
}

type mention struct {
	line    int
	account string
}

func newPlan(file jobfile.File, present *pb.AccountsResponse) *plan {
	p := &plan{
		file: file, period: accounts.Month(present.GetPeriod()), present: map[string]*pb.AccountInfo{}, defined: map[string]bool{}, given: map[[3]string]int{},
		rules: policy.Allocations{PeriodMonths: int(max(present.GetPeriodMonths(), 1)), FirstMonth: int(present.GetPeriod() % 100)},
	}
	for _, account := range present.GetAccounts() {
		p.present[account.GetName()] = account
	}
	return p
}

func (p *plan) add(line int, cells row) {
	add, others := p.addAccount, []string{"coordinator", "default", "mail"}
	if cells["user"] != "" {
		add, others = p.addMember, []string{"parent", "level", "period", "hours", "description"}
	}
	err := accounts.Validate(&pb.AccountChange{Account: cells["account"]})
	if i := slices.IndexFunc(others, func(column string) bool { return cells[column] != "" }); i >= 0 {
		err = fmt.Errorf("%s does not belong in this row: a row with a user is a member, and one without is an account", others[i])
	}
	if err == nil {
		err = add(line, cells)
	}
	if err != nil {
		p.problems = append(p.problems, p.file.Errorf(line, "%v", err))
	}
}

// once refuses to set a thing twice, since the two rows could disagree.
func (p *plan) once(line int, thing [3]string) error {
	if first := p.given[thing]; first != 0 {
		return fmt.Errorf("line %d has already set %s: keep one of them", first, strings.Join(strings.Fields(strings.Join(thing[:], " ")), " "))
	}
	p.given[thing] = line
	return nil
}

// changed reads a cell, and returns nil if it is empty or says what is so already.
func changed[T comparable](cells row, column string, parse func(string) (T, error), present T, problem *error) *T {
	if cells[column] == "" {
		return nil
	}
	value, err := parse(cells[column])
	if err != nil {
		*problem = cmp.Or(*problem, fmt.Errorf("%s: %w", column, err))
	}
	if value == present {
		return nil
	}
	return &value
}

// AsWritten is the parser of plain text.
func AsWritten(word string) (string, error) { return word, nil }

func (p *plan) addAccount(line int, cells row) (err error) {
	name := cells["account"]
	present := p.present[name]
	if present == nil && slices.Contains([]string{"total", "totals", "sum"}, strings.ToLower(name)) {
		return fmt.Errorf("%s looks like a spreadsheet's row of totals: remove it, or first make that account with `ballast account set`", jobfile.Quote(name))
	}
	if present == nil {
		if present = (&pb.AccountInfo{Shares: 1, Level: accounts.FromParent}); !p.defined[name] {
			p.creations = append(p.creations, &pb.AccountChange{Account: name, Change: &pb.AccountChange_Set{Set: &pb.AccountSettings{}}})
		}
	}
	p.defined[name] = true
	settings := &pb.AccountSettings{
		Parent:      changed(cells, "parent", ParseParent, present.GetParent(), &err),
		Shares:      changed(cells, "shares", ParseShares, present.GetShares(), &err),
		Level:       changed(cells, "level", ParseLevel, present.GetLevel(), &err),
		Description: changed(cells, "description", AsWritten, present.GetDescription(), &err),
	}
	for _, column := range []string{"parent", "shares", "level", "description"} {
		if cells[column] != "" {
			err = cmp.Or(err, p.once(line, [3]string{"the " + column + " of", name}))
		}
	}
	if settings.GetParent() != "" {
		p.mentions = append(p.mentions, mention{line, settings.GetParent()})
	}
	if err == nil && proto.Size(settings) > 0 {
		err = p.keep(&pb.AccountChange{Account: name, Change: &pb.AccountChange_Set{Set: settings}})
	}
	if err != nil {
		return err
	}
	return p.addGrant(line, cells, present)
}

func (p *plan) addGrant(line int, cells row, present *pb.AccountInfo) error {
	if cells["hours"] == "" {
		return nil
	}
	total, err := ParseHours(cells["hours"])
	if err != nil || total < 0 {
		return fmt.Errorf("hours: %w", cmp.Or(err, errors.New("a period's total cannot be negative")))
	}
	month, err := ParseMonth(cells["period"])
	if err != nil {
		return fmt.Errorf("period: %w", err)
	}
	period := accounts.PeriodOf(&p.rules, cmp.Or(month, p.period))
	for _, balance := range present.GetBalances() {
		if accounts.Month(balance.GetPeriod()) == period {
			total -= balance.GetGrantedUnitMs()
		}
	}
	if err := p.once(line, [3]string{"the hours of", cells["account"], "for the period from " + period.String()}); err != nil || total == 0 {
		return err
	}
	entry := &pb.LedgerEntry{Kind: pb.EntryKind_ENTRY_KIND_GRANT, Month: uint32(period), AmountUnitMs: total, Note: "loaded from a file"}
	return p.keep(&pb.AccountChange{Account: cells["account"], Change: &pb.AccountChange_Entry{Entry: entry}})
}

func (p *plan) addMember(line int, cells row) (err error) {
	name, user := cells["account"], cells["user"]
	members := p.present[name].GetMembers()
	at, found := slices.BinarySearchFunc(members, user, func(m *pb.MemberInfo, user string) int { return cmp.Compare(m.GetUser(), user) })
	present := &pb.MemberInfo{Shares: 1}
	if found {
		present = members[at]
	}
	settings := &pb.MemberSettings{
		Shares:      changed(cells, "shares", ParseShares, present.GetShares(), &err),
		Coordinator: changed(cells, "coordinator", parseYes, present.GetCoordinator(), &err),
		Mail:        changed(cells, "mail", AsWritten, present.GetMail(), &err),
	}
	if changed(cells, "default", parseYes, false, &err) != nil {
		settings.Default = !present.GetDefault()
		err = cmp.Or(err, p.once(line, [3]string{"the default account of", user}))
	}
	p.mentions = append(p.mentions, mention{line, name})
	if err = cmp.Or(err, p.once(line, [3]string{"the member", user, "of " + name})); err != nil || found && proto.Size(settings) == 0 {
		return err
	}
	settings.User = user
	return p.keep(&pb.AccountChange{Account: name, Change: &pb.AccountChange_SetMember{SetMember: settings}})
}

func (p *plan) keep(change *pb.AccountChange) error {
	p.changes = append(p.changes, change)
	return accounts.Validate(change)
}

func (p *plan) finish() ([]*pb.AccountChange, error) {
	for _, m := range p.mentions {
		if p.present[m.account] == nil && !p.defined[m.account] {
			p.defined[m.account] = true // said once
			p.problems = append(p.problems, p.file.Errorf(m.line, "there is no account %s: add a row for it, with no user", jobfile.Quote(m.account)))
		}
	}
	if extra := len(p.problems) - maxProblems; extra > 0 {
		p.problems = append(p.problems[:maxProblems], fmt.Errorf("and %d more", extra))
	}
	if len(p.problems) > 0 {
		return nil, errors.Join(p.problems...)
	}
	return append(p.creations, p.changes...), nil
}
