package loadleveler

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// longHeader is the number of statements in a row past which the shell is spared reading them.
const longHeader = 500

// scriptEdits is what the scan learns about where a file's statements are.
type scriptEdits struct {
	continued []directive // those of several lines
	count     int
	lastLine  int
}

func (s *scriptEdits) note(d directive) {
	s.count, s.lastLine = s.count+1, d.last
	if d.last > d.first {
		s.continued = append(s.continued, d)
	}
}

// scriptToSend returns the program of the steps that name no executable. For an ordinary file it is the file.
func (p *parser) scriptToSend() string {
	var exits []string
	head := p.job.File.Script()
	for _, step := range p.job.Spec.GetSteps() {
		if step.GetLaunch().GetExecutable() != "" {
			continue
		}
		if exit := p.exitCommand(step.GetLaunch(), head); !slices.Contains(exits, exit) {
			exits = append(exits, exit)
		}
	}
	if len(exits) == 0 {
		return ""
	}
	if len(p.script.continued) == 0 && p.script.count <= longHeader {
		return p.job.File.Text
	}
	lines := slices.Collect(strings.Lines(p.job.File.Text))
	for _, d := range p.script.continued {
		for i := d.first; i < d.last; i++ {
			if !isComment(lines[i]) {
				lines[i] = "#" + lines[i] // the shell would run it
			}
		}
	}
	if len(exits) == 1 && exits[0] != "" {
		lines = statementsLast(lines, p.script.lastLine, exits[0])
	}
	return strings.Join(lines, "")
}

func isComment(line string) bool {
	line = strings.TrimLeft(line, " \t\n")
	return line == "" || line[0] == '#'
}

// statementsLast moves a long block of statements, the last of which is on a given line, behind an exit.
// Every step runs the script, so a shell that read the block would make a job's cost grow with the square
// of its steps. The result is still the same job file, so `llsubmit $0` works.
func statementsLast(lines []string, last int, exit string) []string {
	first, statements := last, 0
	for ; first > 0 && isComment(lines[first-1]) && !strings.HasPrefix(lines[first-1], "#!"); first-- {
		if _, ok := directiveText(lines[first-1]); ok {
			statements++
		}
	}
	if statements <= longHeader || !endsOutsideText(lines[:first]) {
		return lines
	}
	// The blank line ends a last command that lacks its line feed, or ends in a backslash.
	return slices.Concat(lines[:first], lines[last:], []string{"\n\n" + exit + "\n"}, lines[first:last])
}

// endsOutsideText says that what follows these lines is surely not part of a here-document or a quoted string.
func endsOutsideText(lines []string) bool {
	code := strings.Join(slices.DeleteFunc(slices.Clone(lines), isComment), "")
	_, err := jobfile.Words(code)
	return err == nil && !strings.Contains(code, "<<") && !strings.HasSuffix(code, "\\\n")
}

// exitCommand is how a step's shell exits with the status of the last command; "" if it is not a known shell.
func (p *parser) exitCommand(launch *pb.Launch, head string) string {
	command := launch.GetShell()
	if rest, ok := strings.CutPrefix(head, "#!"); ok && len(command) == 0 {
		const longest = 256 // that Linux reads of a #! line
		line, _, _ := strings.Cut(rest[:min(len(rest), longest)], "\n")
		command = strings.Fields(line)
	}
	if len(command) == 0 {
		command = []string{cmp.Or(p.submitter.Shell, "sh")}
	}
	if path.Base(command[0]) == "env" && len(command) > 1 {
		command = command[1:]
	}
	switch path.Base(command[0]) {
	case "sh", "bash", "dash", "ksh", "ksh93", "mksh", "zsh":
		return "exit $?"
	case "csh", "tcsh":
		return "exit $status"
	}
	return ""
}
