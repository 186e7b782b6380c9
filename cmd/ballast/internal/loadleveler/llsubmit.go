package loadleveler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var llsubmit = command{
	name: "llsubmit", operands: "FILE | -", summary: "Submit a LoadLeveler job command file",
	about: "Queues the steps of a job command file, all of them or none. With - the file is standard input.",
	options: []option{
		quiet, onCluster,
		{"--dry-run", "", none, "only read the file and list its steps, with no cluster"},
		{"--json", "", none, "print JSON"},
	},
	examples: "    llsubmit model.cmd\n    llsubmit --dry-run model.cmd",
	run: func(ctx context.Context, in *invocation) error {
		err := submit(ctx, in)
		if err != nil && !in.has("--dry-run") {
			// Clients look for this code.
			return fmt.Errorf("%w\n2512-051 This job has not been submitted", err)
		}
		return err
	},
}

func submit(ctx context.Context, in *invocation) error {
	if len(in.operands) != 1 {
		return errors.New("name one job command file, or - for standard input")
	}
	file, err := cli.ReadJobFile(in.operands[0])
	if err != nil {
		return err
	}
	job, err := ReadJob(ctx, file, in.has("--dry-run"))
	if err != nil {
		return err
	}
	cli.Warn(in.name, job)
	if in.has("--dry-run") {
		return PrintSteps(job.Spec, in.has("--json"))
	}
	if err := cli.Fill(job); err != nil {
		return err
	}
	if err := cli.CheckPaths(job); err != nil {
		return err
	}
	response, err := cli.Submit(ctx, in.name, job)
	if err != nil {
		return err
	}
	// The job is queued, so a failure to say so must not read as a refusal.
	if err := announce(in, response); err != nil {
		cli.Notef(in.name, "job %d has been submitted, but: %v", response.GetJob(), err)
	}
	return nil
}

func announce(in *invocation, response *pb.SubmitResponse) error {
	switch {
	case in.has("--json"):
		return cli.JSON(cli.Submitted(response))
	case response.GetSteps() > 1:
		return in.say(`The job "%s.%d" with %d job steps has been submitted.`, response.GetCluster(), response.GetJob(), response.GetSteps())
	}
	return in.say(`The job "%s.%d" has been submitted.`, response.GetCluster(), response.GetJob())
}

// ReadJob reads a job command file for the caller. Offline, this host stands in for the cluster's name.
func ReadJob(ctx context.Context, file jobfile.File, offline bool) (*jobfile.Job, error) {
	dir, _ := os.Getwd() // cli.Fill reports it
	return loadleveler.Parse(file, loadleveler.Submitter{
		Dir: dir, Shell: os.Getenv("SHELL"), Now: time.Now(), Variable: os.LookupEnv, Limit: ownLimit,
		Macro: func(name string) (string, error) {
			if strings.HasPrefix(name, "schedd_") && !offline {
				cluster, err := client.Call(ctx, client.Default(), api.Cluster, &pb.ClusterRequest{})
				return cluster.GetCluster(), err
			}
			return localMacro(name)
		},
	})
}

func localMacro(name string) (string, error) {
	if home := os.Getenv("HOME"); name == "home" && home != "" {
		return home, nil
	}
	if name == "user" || name == "home" {
		// For an account that is not in /etc/passwd, this gives USER and HOME.
		account, err := user.Current()
		if err != nil {
			return "", err
		}
		if name == "home" {
			return account.HomeDir, nil
		}
		return account.Username, nil
	}
	host, err := os.Hostname()
	short, domain, _ := strings.Cut(host, ".")
	switch name {
	case "domain":
		return domain, err
	case "hostname":
		return host, err
	}
	return short, err
}

func ownLimit(kind pb.LimitKind) (hard, soft int64) {
	resource, known := map[pb.LimitKind]int{
		pb.LimitKind_LIMIT_KIND_CPU: unix.RLIMIT_CPU, pb.LimitKind_LIMIT_KIND_DATA: unix.RLIMIT_DATA,
		pb.LimitKind_LIMIT_KIND_STACK: unix.RLIMIT_STACK, pb.LimitKind_LIMIT_KIND_CORE: unix.RLIMIT_CORE,
		pb.LimitKind_LIMIT_KIND_FILE: unix.RLIMIT_FSIZE, pb.LimitKind_LIMIT_KIND_RSS: unix.RLIMIT_RSS,
		pb.LimitKind_LIMIT_KIND_AS: unix.RLIMIT_AS, pb.LimitKind_LIMIT_KIND_NOFILE: unix.RLIMIT_NOFILE,
		pb.LimitKind_LIMIT_KIND_NPROC: unix.RLIMIT_NPROC, pb.LimitKind_LIMIT_KIND_MEMLOCK: unix.RLIMIT_MEMLOCK,
		pb.LimitKind_LIMIT_KIND_LOCKS: unix.RLIMIT_LOCKS,
	}[kind]
	var limit unix.Rlimit
	if !known || unix.Getrlimit(resource, &limit) != nil {
		return loadleveler.NoLimit()
	}
	return int64(limit.Max), int64(limit.Cur) // infinity is all ones, so -1
}
