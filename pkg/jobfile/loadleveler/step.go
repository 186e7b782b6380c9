package loadleveler

import (
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// What LoadLeveler calls the class and the group of a step that has none.
const (
	DefaultClass = "No_Class"
	DefaultGroup = "No_Group"
)

// MaxPriority is the highest user priority.
const MaxPriority = 100

// buildStep makes a step of the settings now in force.
func (p *parser) buildStep() *pb.StepSpec {
	if p.step == 0 {
		p.job.Spec.Name = p.pattern("job_name")
	}
	step := &pb.StepSpec{
		Request: &pb.Request{
			Class: p.text("class"), Account: p.text("account_no"), Group: p.text("group"), Reservation: p.text("ll_res_id"),
			Requirements: p.expression("requirements"), Preferences: p.expression("preferences"),
		},
		Launch: &pb.Launch{
			Directory: p.path("initialdir"), Input: p.path("input"), Output: p.path("output"), Error: p.path("error"),
		},
		Comment:      p.text("comment"),
		NoRequeue:    p.word("restart", "yes", "no") == "no",
		StartAfterMs: p.startDate(),
		UserPriority: p.userPriority(),
		Mail:         p.mail(),
	}
	hold := p.word("hold", "", "user", "system", "usersys")
	step.UserHold, step.SystemHold = strings.HasPrefix(hold, "user"), strings.Contains(hold, "sys")
	if p.word("node_usage", "shared", "not_shared", "slice_not_shared") != "shared" {
		step.Request.Sharing = pb.Sharing_SHARING_EXCLUSIVE
	}
	p.extraKeywords(step)
	p.program(step.Launch)
	p.layout(step)
	p.resources(step)
	p.environment(step.Launch)
	p.limits(step)
	p.dependency(step)
	step.Name = p.stepName() // after the dependency, which may not name its own step
	return step
}

func (p *parser) stepName() string {
	name := p.text("step_name")
	if name == "" {
		return ""
	}
	if _, taken := p.stepNames[name]; taken {
		p.refusef("step_name", "an earlier step is named %s too: give each step a name of its own", jobfile.Quote(name))
	}
	if !isName(name, ".-+") || isDigit(name[0]) || name == "T" || name == "F" {
		p.refusef("step_name", "%s cannot name a step: start with a letter, use letters, digits, _ . and -, and avoid T and F", jobfile.Quote(name))
	}
	p.stepNames[name] = p.step
	return name
}

// extraKeywords records the hints, and refuses the features that Ballast lacks.
func (p *parser) extraKeywords(step *pb.StepSpec) {
	p.spend(len(p.extras))
	for _, s := range p.extras {
		if s.kind == kindMacro {
			continue
		}
		switch value := p.text(s.keyword); {
		case value == "":
		case s.kind == kindRecorded:
			p.hint(step, s.keyword, value)
		case !strings.EqualFold(value, "no"):
			p.refusef(s.keyword, "Ballast does not have this feature; remove the line, and %s", remedyFor(s.keyword))
		}
	}
}

func (p *parser) hint(step *pb.StepSpec, name, value string) {
	p.spend(len(name) + expansionCost)
	step.Hints = append(step.Hints, &pb.Hint{Name: name, Value: value})
}

func (p *parser) program(launch *pb.Launch) {
	launch.Executable = p.path("executable")
	if p.isJobFile(launch) {
		launch.Executable = "" // the script then runs as submitted, with no need of execute permission
	}
	if trim(p.pattern("arguments")) != "" {
		launch.Arguments = p.words("arguments", p.value("arguments", asPattern))
	}
	if launch.Executable == "" {
		launch.Shell = p.words("shell", p.text("shell"))
	}
}

func (p *parser) words(keyword, value string) []string {
	if value == "" {
		return nil
	}
	words, err := jobfile.Words(value)
	p.check(keyword, err)
	p.spend(len(words) * expansionCost)
	return words
}

func (p *parser) isJobFile(launch *pb.Launch) bool {
	file := pattern.Quote(p.job.File.Name)
	if path.Base(launch.GetExecutable()) != path.Base(file) {
		return false
	}
	within := func(dir, name string) string {
		if path.IsAbs(name) {
			return path.Clean(name)
		}
		return path.Join(dir, name)
	}
	dir := pattern.Quote(p.submitter.Dir)
	return within(within(dir, launch.GetDirectory()), launch.GetExecutable()) == within(dir, file)
}

func (p *parser) environment(launch *pb.Launch) {
	if threads := p.count("parallel_threads"); threads > 0 {
		launch.Environment = append(launch.Environment, "OMP_NUM_THREADS="+strconv.Itoa(int(threads)))
	}
	for rest := p.pattern("environment"); rest != "" && p.spend(expansionCost); {
		item := rest
		rest = ""
		if end := indexUnquoted(item, ';'); end >= 0 {
			item, rest = item[:end], item[end+1:]
		}
		item = unquote(trim(item))
		name, value, assigns := strings.Cut(item, "=")
		switch name = trim(name); {
		case item == "":
		case strings.EqualFold(item, "COPY_ALL"):
			launch.InheritEnvironment = true
		case assigns && isName(name, ""):
			launch.Environment = append(launch.Environment, name+"="+unquote(trim(value)))
		case item[0] == '!' && isName(trim(item[1:]), ""):
			launch.Environment = append(launch.Environment, trim(item[1:]))
		case item[0] == '$' && isName(strings.Trim(item[1:], "{}"), ""):
			name = strings.Trim(item[1:], "{}")
			if value, ok := p.submitter.Variable(name); ok && p.spend(len(value)) {
				launch.Environment = append(launch.Environment, name+"="+pattern.Quote(value))
			}
		default:
			p.refusef("environment", "%s is not one of COPY_ALL, NAME=value, $NAME and !NAME, with semicolons between them%s",
				jobfile.Quote(item), jobfile.DidYouMean(item, []string{"COPY_ALL"}))
		}
	}
}

func (p *parser) mail() *pb.Mail {
	when := p.word("notification", "never", "always", "complete", "error", "start")
	if when == "never" {
		return nil
	}
	always := when == "always"
	return &pb.Mail{
		OnStart: always || when == "start", OnSuccess: always || when == "complete", OnFailure: when != "start", OnRequeue: always,
		To: strings.FieldsFunc(p.text("notify_user"), func(r rune) bool { return strings.ContainsRune(",;"+blanks, r) }),
	}
}

func (p *parser) userPriority() *uint32 {
	value := p.text("user_priority")
	if value == "" {
		return nil
	}
	priority, err := jobfile.Count(value, 0)
	if err != nil || priority > MaxPriority {
		p.refusef("user_priority", "%s is not a whole number from 0 to %d", jobfile.Quote(value), MaxPriority)
	}
	return &priority
}

// startDate returns zero for a date that has passed.
func (p *parser) startDate() int64 {
	value := p.text("startdate")
	if value == "" {
		return 0
	}
	now := p.submitter.Now
	written := strings.Join(strings.Fields(value), " ")
	if !strings.ContainsAny(written, "/-") {
		written = now.Format("1/2/2006 ") + written
	}
	for _, date := range []string{"1/2/06", "1/2/2006", "2006-1-2"} {
		for _, clock := range []string{" 15:4", " 15:4:5", ""} {
			if start, err := time.ParseInLocation(date+clock, written, now.Location()); err == nil {
				if start.After(now) {
					return start.UnixMilli()
				}
				return 0
			}
		}
	}
	p.refusef("startdate", "%s is not a date: write the month first, as MM/DD/YYYY HH:MM", jobfile.Quote(value))
	return 0
}

// expression returns requirements or preferences, which the cluster evaluates.
func (p *parser) expression(keyword string) string {
	value := p.value(keyword, asText)
	if upper := strings.ToUpper(value); keyword == "requirements" && (strings.Contains(upper, `"AIX`) || strings.Contains(upper, `"R6000"`)) {
		p.warnf(p.lineOf(keyword), "the requirements name AIX or R6000, which no Linux node is: remove the Arch and OpSys terms if the job should run here")
	}
	return value
}
