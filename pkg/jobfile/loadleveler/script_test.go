package loadleveler

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

var longQueue = strings.Repeat("#@ queue\n", 2*longHeader)

func TestScriptsThatAreSentAsTheyAre(t *testing.T) {
	for name, text := range map[string]string{
		"ordinary":        "#!/bin/sh\n" + strings.Repeat("#@ queue\n", longHeader) + "echo $LINENO\n",
		"here-document":   "#!/bin/sh\ncat <<END\n" + longQueue + "END\n",
		"quoted":          "#!/bin/sh\necho '\n" + longQueue + "'\n",
		"another program": "#!/usr/bin/env python3\n" + longQueue + "print(1)\n",
	} {
		if mustParse(t, text).Spec.GetScript() != text {
			t.Errorf("%s: the script was changed", name)
		}
	}
	if script := mustParse(t, "#@ executable = /bin/true\n#@ queue\necho unused\n").Spec.GetScript(); script != "" {
		t.Errorf("sent %q with an executable", script)
	}
}

func runScript(t *testing.T, shell, script string) (output string, status int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(shell, path).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return string(out), exit.ExitCode()
	} else if err != nil {
		t.Fatal(err)
	}
	return string(out), 0
}

func TestALongQueueIsNotReadByTheShell(t *testing.T) {
	for _, shell := range []string{"sh", "bash", "tcsh"} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(err)
			}
			job := mustParse(t, "#!/bin/"+shell+"\necho one\n#@ class = a\n"+longQueue+"cat <<END\n# two\nEND\nsh -c 'exit 7'")
			script := job.Spec.GetScript()
			if before, _, _ := strings.Cut(script, "\nexit $"); strings.Contains(before, "#@") {
				t.Errorf("statements come before the exit: %.100q", script)
			}
			if output, status := runScript(t, shell, script); output != "one\n# two\n" || status != 7 {
				t.Errorf("printed %q and exited with %d", output, status)
			}
			if again := mustParse(t, script); !proto.Equal(again.Spec.GetSteps()[0], job.Spec.GetSteps()[0]) {
				t.Errorf("resubmitted, it is %v", again.Spec.GetSteps())
			}
		})
	}
}

func TestABareContinuationIsNotRun(t *testing.T) {
	job := mustParse(t, "#@ comment = one \\\n   two\n#@ queue\necho ran\n")
	if output, _ := runScript(t, "sh", job.Spec.GetScript()); output != "ran\n" || job.Spec.GetSteps()[0].GetComment() != "one two" {
		t.Errorf("printed %q for %v", output, job.Spec.GetSteps())
	}
}
