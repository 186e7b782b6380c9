//go:build differential

// Package differential runs the same command lines against Slurm and Ballast: `make test-differential`.
package differential

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

// line is a command line. The lines of a run share a cluster, in order.
type line struct {
	text string
	// says is in the standard error of both.
	says string
	// differs is set where Ballast means to differ, to the words in which the manual says so.
	differs string
}

// prelude has what lines use to wait, and to leave out what cannot be equal.
const prelude = `
await() { for i in $(seq 300); do [ "$(squeue -h -t all -j $1 -o %t | sort -u)" = $2 ] && return; sleep 0.1; done; echo "$1 is never $2"; }
written() { for i in $(seq 300); do [ -s $1 ] && break; sleep 0.1; done; cat $1; }
drained() { for i in $(seq 300); do [ -z "$(squeue -h)" ] && return; sleep 0.1; done; echo "never drained"; }
keys() { tr ' ' '\n' | grep -E "^($1)=" | sort; }
squeeze() { tr -s ' '; }
job() { sbatch -Q -W -o job.out "$@"; status=$?; cat job.out; return $status; }
`

var files = map[string]string{
	"sleep.sh": "#!/bin/sh\ntrap 'echo got USR1 >signal.out' USR1\necho up >up.$SLURM_JOB_ID\nfor i in $(seq 3000); do sleep 0.1; done\n",
	"env.sh": "#!/bin/sh\nenv | grep -E '^(ENVIRONMENT|SLURMD_NODENAME|SLURM_(" +
		"JOB_?ID|JOB_(NAME|USER|UID|GID|ACCOUNT|PARTITION|NODELIST|NUM_NODES|CPUS_PER_NODE)|NODELIST|NNODES|TASKS_PER_NODE|" +
		"CPUS_ON_NODE|NODEID|PROCID|LOCALID|SUBMIT_DIR|SUBMIT_HOST'\"$1\"'))=' | sort\n",
	"directives.sh": "#!/bin/sh\n# a comment\n\n#SBATCH -J 'from file' # it's named\n#SBATCH --time=1-2:3 -c 2\n##SBATCH -c 3\n#SBATCH --acco=proj\ntrue\n#SBATCH -c 4\n",
	"crlf.sh":       "#!/bin/sh\r\necho ran\r\n",
}

type result struct {
	stdout, stderr string
	status         int
}

func TestSameLinesSameResults(t *testing.T) {
	manual, err := os.ReadFile("../../docs/slurm.md")
	if err != nil {
		t.Fatal(err)
	}
	slurm, ballast := start(t, cluster.Slurm), start(t, cluster.Ballast)
	differences := 0
	for _, l := range lines {
		var want, got result
		var both sync.WaitGroup
		both.Go(func() { want = run(t.Context(), slurm, l.text) })
		both.Go(func() { got = run(t.Context(), ballast, l.text) })
		both.Wait()
		same := got.stdout == want.stdout && got.status == want.status
		switch {
		case l.differs != "":
			if differences++; same || !bytes.Contains(manual, []byte(l.differs)) {
				t.Errorf("%s\nshould differ as the manual says in %q\nSlurm:   %#v\nBallast: %#v", l.text, l.differs, want, got)
			}
		case !same || !strings.Contains(got.stderr, l.says) || !strings.Contains(want.stderr, l.says):
			t.Errorf("%s\nSlurm, status %d:\n%s%s\nBallast, status %d:\n%s%s", l.text, want.status, want.stdout, want.stderr, got.status, got.stdout, got.stderr)
		case l.says == "" && (want.status != 0 || want.stdout == ""):
			t.Errorf("%s\nshows nothing that can be compared: %#v", l.text, want)
		}
	}
	t.Logf("%d lines compared, of which %d differ on purpose", len(lines), differences)
}

func start(t *testing.T, system cluster.System) *cluster.Cluster {
	options := cluster.Options{Nodes: 2, CPUs: 4, Bin: "../../bin", Args: []string{"--set", "MinJobAge=300"}}
	if system == cluster.Ballast {
		policy := filepath.Join(t.TempDir(), "policy.toml")
		if err := os.WriteFile(policy, []byte("allow_root = true\n[classes.all]\n[scheduler]\nnode_allocation = 'FIRSTAVAILABLE'\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		options.Args = []string{"--policy", policy}
	}
	c, err := cluster.Start(t.Context(), system, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	c.Env = append(c.Env, map[cluster.System][]string{cluster.Slurm: {"N1=n1", "N2=n2"}, cluster.Ballast: {"N1=node00", "N2=node01"}}[system]...)
	for name, text := range files {
		if _, err := c.Write(name, text); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

var moments = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d|\w{3} \w{3} \d\d \d\d:\d\d:\d\d \d{4}`)

func run(ctx context.Context, c *cluster.Cluster, text string) result {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	command := c.Command(ctx, "sh", "-c", prelude+text)
	command.Stdout, command.Stderr, command.WaitDelay = &stdout, &stderr, time.Second
	_ = command.Run() // the status is what is compared
	names := strings.NewReplacer(c.Work, "WORK", "node[00-01]", "n[1-2]", "node00", "n1", "node01", "n2")
	return result{moments.ReplaceAllString(names.Replace(stdout.String()), "TIME"), stderr.String(), command.ProcessState.ExitCode()}
}
