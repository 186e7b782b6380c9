// Package loadleveler reads LoadLeveler job command files. It does no I/O.
package loadleveler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Limits on a file, beside jobfile.MaxBytes.
const (
	// MaxKeywords bounds the different keywords in one file, macros of its own included.
	MaxKeywords = 500
	// MaxNesting bounds macros within macros, and brackets in a dependency.
	MaxNesting = 32
	// MaxExpandedBytes bounds the values of all steps together, with their macros filled in.
	MaxExpandedBytes = 64 << 20
)

// Submitter is what a file can ask about whoever submits it. The functions are called only if it does ask.
type Submitter struct {
	// Dir is the directory of submission, and Shell the user's usual shell.
	Dir, Shell string
	// Now is in the time zone that a start date is meant in.
	Now time.Time
	// Macro gives user, home, host, hostname, domain, schedd_host or schedd_hostname.
	Macro func(name string) (string, error)
	// Variable looks in the submitter's environment.
	Variable func(name string) (value string, ok bool)
	// Limit gives the submitter's own limit, with -1 for none.
	Limit func(kind pb.LimitKind) (hard, soft int64)
}

// setting is the value of a keyword, as written.
type setting struct {
	keyword, value string
	line           int
	kind           keywordKind
	used           bool // as a macro
}

type parser struct {
	job       *jobfile.Job
	submitter Submitter
	// err is the first fault found. Once it is set, reading a value gives nothing.
	err error

	settings map[string]*setting
	// extras are the settings of all but the honoured keywords, in order.
	extras []*setting
	// unqueued is the first line to set a keyword since the last queue statement.
	unqueued int
	// repeats says that a queue statement would make the same step as the last one did.
	repeats bool

	step      uint32 // the number of the step being read
	queueLine int
	stepNames map[string]uint32
	macros    map[string]string // what Submitter.Macro has answered
	expanded  int               // bytes so far
	warned    map[warning]bool
	script    scriptEdits
}

type warning struct {
	line   int
	format string
}

// Parse reads a job command file.
func Parse(file jobfile.File, submitter Submitter) (*jobfile.Job, error) {
	p := &parser{
		job:       &jobfile.Job{File: file, Spec: &pb.JobSpec{Dialect: pb.Dialect_DIALECT_LOADLEVELER}},
		submitter: submitter,
		settings:  map[string]*setting{}, stepNames: map[string]uint32{}, macros: map[string]string{}, warned: map[warning]bool{},
	}
	if err := scan(file, p.directive); err != nil {
		return nil, err
	}
	if p.step == 0 {
		return nil, file.Errorf(0, `no queue statement: end the keywords of each step with a line "# @ queue"`)
	}
	p.warnOfUnused()
	if p.unqueued != 0 {
		p.warnf(p.unqueued, "statements after the last queue have no effect")
	}
	p.job.Spec.Script = jobfile.File{Text: p.scriptToSend()}.Script()
	slices.SortStableFunc(p.job.Warnings, func(a, b *jobfile.Problem) int { return cmp.Compare(a.Line, b.Line) })
	return p.job, nil
}

func (p *parser) directive(d directive) error {
	p.script.note(d)
	length := nameLength(d.text, ".-")
	keyword, rest := strings.ToLower(d.text[:length]), trim(d.text[length:])
	value, assigns := strings.CutPrefix(rest, "=")
	written, _, _ := strings.Cut(d.text, "=")
	switch written = trim(written); {
	case d.text == "":
	case keyword == "queue" && (rest == "" || rest[0] == '#'):
		p.queue(d.first)
	case keyword == "queue":
		p.failf(d.first, "queue takes nothing after it: write one queue statement for each step")
	case rest == "" && jobfile.Nearest(keyword, []string{"queue"}) != "": // two steps would become one
		p.failf(d.first, "%s is not a keyword; did you mean queue?", keyword)
	case keyword != "" && (assigns || rest == ""):
		p.set(keyword, trim(value), d.first)
	case kindOf(keyword) == kindHonoured:
		p.failf(d.first, "%s lacks its equals sign: write # @ %s = VALUE", keyword, keyword)
	case written != d.text && jobfile.Nearest(written, honoured) != "":
		p.failf(d.first, "%s is not a keyword%s", jobfile.Quote(written), jobfile.DidYouMean(written, honoured))
	default: // such as "# @author" in the comments of a script
		p.warnf(d.first, "%s is not a statement of the form keyword = value, and is ignored", jobfile.Quote(d.text))
	}
	return p.err
}

func (p *parser) set(keyword, value string, line int) {
	if keyword == "stepname" {
		keyword = "step_name"
	}
	if keyword == "requirements" && strings.HasPrefix(strings.ToLower(value), "network.") {
		if network, adapter, ok := strings.Cut(value, "="); ok {
			keyword, value = strings.ToLower(trim(network)), trim(adapter)
			p.warnf(line, "%s is a keyword of its own, not a requirement, and is read as one", trim(network))
		}
	}
	p.repeats, p.unqueued = false, cmp.Or(p.unqueued, line)
	s := p.settings[keyword]
	if s == nil {
		if len(p.settings) == MaxKeywords {
			p.failf(line, "a file may use at most %d different keywords", MaxKeywords)
			return
		}
		s = &setting{keyword: keyword, kind: kindOf(keyword)}
		p.settings[keyword] = s
		if s.kind != kindHonoured {
			p.extras = append(p.extras, s)
		}
	}
	if keyword == "job_name" && p.step > 0 {
		return // the first step's counts
	}
	s.value, s.line = value, line
}

// queue ends a step. One that is the same as the step before it only raises that one's count.
func (p *parser) queue(line int) {
	spec := p.job.Spec
	p.queueLine, p.unqueued = line, 0
	if !p.repeats {
		p.repeats = true // unless building the step finds otherwise
		step := p.buildStep()
		for _, keyword := range notInherited {
			if s := p.settings[keyword]; s != nil && s.value != "" {
				s.value, p.repeats = "", false
			}
		}
		if p.step > 0 {
			step.Count = spec.Steps[len(spec.Steps)-1].GetCount()
		}
		if p.step == 0 || !sameStep(step, spec.Steps[len(spec.Steps)-1]) {
			step.Count = 0
			spec.Steps, p.job.Lines = append(spec.Steps, step), append(p.job.Lines, line)
			p.job.PathLines = append(p.job.PathLines, jobfile.PathLines{
				Directory: p.lineOf("initialdir"), Output: p.lineOf("output"), Error: p.lineOf("error"), Executable: p.lineOf("executable"),
			})
		}
	}
	spec.Steps[len(spec.Steps)-1].Count++
	p.step++
}

// sameStep looks first at what usually differs, since proto.Equal is slow.
func sameStep(a, b *pb.StepSpec) bool {
	return a.GetName() == b.GetName() && a.GetLaunch().GetOutput() == b.GetLaunch().GetOutput() &&
		slices.Equal(a.GetLaunch().GetArguments(), b.GetLaunch().GetArguments()) && proto.Equal(a, b)
}

func (p *parser) warnOfUnused() {
	for _, s := range p.extras {
		if s.kind == kindMacro && !s.used {
			p.warnf(s.line, "%s is not a keyword, and no $(%[1]s) uses it, so it has no effect%s", s.keyword, jobfile.DidYouMean(s.keyword, knownKeywords()))
		}
	}
}

// warnf warns once, however many steps inherit the line.
func (p *parser) warnf(line int, format string, args ...any) {
	if key := (warning{line, format}); !p.warned[key] {
		p.warned[key] = true
		p.job.Warnf(line, format, args...)
	}
}

func (p *parser) failf(line int, format string, args ...any) {
	if p.err == nil {
		p.err = p.job.File.Errorf(line, format, args...)
	}
}

// lineOf is where a keyword got its value.
func (p *parser) lineOf(keyword string) int {
	if s := p.settings[keyword]; s != nil {
		return s.line
	}
	return p.queueLine
}

// refusef refuses the file at a keyword's line.
func (p *parser) refusef(keyword, format string, args ...any) {
	p.failf(p.lineOf(keyword), "%s: %s", keyword, fmt.Sprintf(format, args...))
}

// check refuses the file if reading a keyword's value failed.
func (p *parser) check(keyword string, err error) {
	if err != nil {
		p.refusef(keyword, "%v", err)
	}
}
