package submitfilter

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

func job(class string) *pb.JobSpec {
	return &pb.JobSpec{Script: "echo \xff", Environment: []string{"TOKEN=secret"}, Steps: []*pb.StepSpec{{Request: &pb.Request{Class: class}}}}
}

func TestFilterMayChangeTheJobAndSeesNoSecrets(t *testing.T) {
	t.Setenv("BALLAST_DATABASE_URL", "secret")
	const script = `job=$(cat); echo "$job $(env)" | grep secret >&2; echo "moved for $BALLAST_USER" >&2; echo "$job" | sed s/long/short/`
	filtered, notes, err := Run(t.Context(), []string{"/bin/sh", "-c", script}, "ann", job("long"))
	if err != nil || !proto.Equal(filtered, job("short")) || !slices.Equal(notes, []string{"moved for ann"}) {
		t.Errorf("got %v, %q, %v", filtered, notes, err)
	}
	if filtered, _, err := Run(t.Context(), []string{"/bin/true"}, "ann", job("long")); err != nil || !proto.Equal(filtered, job("long")) {
		t.Errorf("a silent filter gave %v, %v", filtered, err)
	}
}

func TestJobIsNotQueuedUnlessTheFilterAgrees(t *testing.T) {
	for script, want := range map[string]string{
		"echo no Fridays >&2; exit 1": "refused the job: no Fridays",
		"echo not JSON":               "tell an admin",
		"kill -9 $$":                  "tell an admin",
	} {
		if _, _, err := Run(t.Context(), []string{"/bin/sh", "-c", script}, "ann", job("")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	for _, command := range [][]string{{"/bin/sh", "-c", "sleep 60 & wait"}, {"/no/such/filter"}} {
		if _, _, err := Run(ctx, command, "ann", job("")); err == nil || !strings.Contains(err.Error(), "tell an admin") {
			t.Errorf("%s: got %v", command, err)
		}
	}
}
