package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// The gateway is root, so it opens none of a user's files: `ballast` does, in a process of theirs.
// A mount that hangs then stalls that process alone.
const (
	// commandTimeout is longer than a command keeps trying while leaders change.
	commandTimeout = 45 * time.Second
	// maxPrinted is above the most output that is shown, with every byte of it escaped.
	maxPrinted = 2 << 20
)

// submission is a job file with the flags of `ballast submit`, by name.
type submission struct {
	Script string            `json:"script"`
	Dir    string            `json:"dir"`
	Flags  map[string]string `json:"flags"`
}

func (s *Site) submit(w http.ResponseWriter, r *http.Request, visit *visitor) {
	var job submission
	if !s.decode(w, r, &job) {
		return
	}
	args := []string{"in", fmt.Sprint(visit.shell.GetUmask()), visit.shell.GetDir(), job.Dir, "submit", "--json"}
	for _, name := range slices.Sorted(maps.Keys(job.Flags)) {
		if !slices.Contains([]string{"name", "class", "account", "time", "nodes", "tasks", "cpus", "memory", "gpus", "output", "hold", "test-only"}, name) {
			s.Refuse(w, r, pb.Invalid.Errorf("the form has no field %.80q", name))
			return
		}
		args = append(args, "--"+name+"="+job.Flags[name])
	}
	s.run(w, r, visit, job.Script, append(args, "-")...)
}

func (s *Site) output(w http.ResponseWriter, r *http.Request, visit *visitor) {
	var asked struct {
		Job    uint64 `json:"job,string"`
		Step   uint32 `json:"step"`
		Stderr bool   `json:"stderr"`
	}
	if s.decode(w, r, &asked) {
		s.run(w, r, visit, "", "tail", fmt.Sprint("--stderr=", asked.Stderr), fmt.Sprintf("%d.%d", asked.Job, asked.Step))
	}
}

func (s *Site) decode(w http.ResponseWriter, r *http.Request, into any) bool {
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, api.MaxRequestBytes)).Decode(into)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		s.Refuse(w, r, api.TooLarge())
	} else if err != nil {
		s.Refuse(w, r, pb.Invalid.Errorf("the request cannot be read: %.200v", err))
	}
	return err == nil
}

// outcome is what a command did: its JSON if it succeeded, and the lines of its standard error.
type outcome struct {
	Result   json.RawMessage `json:"result,omitempty"`
	Messages []string        `json:"messages"`
}

// run answers with the outcome of `ballast web ARGS`, run as the visitor.
func (s *Site) run(w http.ResponseWriter, r *http.Request, visit *visitor, input string, args ...string) {
	select {
	case visit.commands <- struct{}{}:
		defer func() { <-visit.commands }()
	default:
		s.Refuse(w, r, pb.OverLimit.Errorf("%d of your commands are still running: wait for them", commandsPerUser))
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), commandTimeout)
	defer cancel()
	command, err := s.command(ctx, visit, append([]string{"web"}, args...))
	var stdout, stderr capped
	if err == nil {
		command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
		err = command.Run()
	}
	done := outcome{Messages: []string{}}
	for line := range strings.Lines(string(stderr)) {
		done.Messages = append(done.Messages, strings.TrimSpace(strings.TrimPrefix(line, "ballast: ")))
	}
	switch {
	case err == nil && json.Valid(stdout):
		done.Result = json.RawMessage(stdout)
	case ctx.Err() != nil:
		done.Messages = append(done.Messages, fmt.Sprintf("no answer in %v: a file system or the cluster may be stalled", commandTimeout))
	case len(done.Messages) == 0:
		done.Messages = append(done.Messages, fmt.Sprintf("the gateway cannot run `ballast` as you: %v", cmp.Or(err, errors.New("it printed no JSON"))))
	}
	answer(w, http.StatusOK, done)
}

func (s *Site) command(ctx context.Context, visit *visitor, args []string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	program, err := exec.LookPath(filepath.Join(filepath.Dir(self), "ballast"))
	if err != nil {
		program = "ballast"
	}
	socket, err := filepath.Abs(s.Socket)
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.WaitDelay = "/", time.Second
	command.Env = append(slices.Clone(visit.shell.GetEnvironment()), "BALLAST_SOCKET="+socket)
	// A session of its own keeps it from the gateway's terminal.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if user := visit.user; os.Geteuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
	}
	return command, err
}

// capped keeps the first maxPrinted bytes written to it.
type capped []byte

func (c *capped) Write(data []byte) (int, error) {
	*c = append(*c, data[:min(len(data), maxPrinted-len(*c))]...)
	return len(data), nil
}
