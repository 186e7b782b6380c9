// Package admission decides whether a job may be queued, and completes it with the site's defaults.
// What passes here is all that the rules, the matcher and the nodes have to expect. It does no I/O.
package admission

import (
	"cmp"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/reason"
	"github.com/ballast-sched/ballast/pkg/state"
)

// maxNotes bounds what is said about one job, whose steps may be many.
const maxNotes = 10

// Owner is the user whose job it is.
type Owner struct {
	Name string
	// Groups are the user's Unix groups.
	Groups []string
}

// Admit applies the site's policy to a job that has passed Check, and refuses one that could never run.
// It returns what it decided for the job, for its owner to read.
func Admit(s *state.State, owner Owner, job *pb.JobSpec) (notes []string, err error) {
	if owner.Name == "root" && !s.Policy.AllowRoot {
		return nil, pb.Denied.Errorf("root may not submit jobs here: submit as an ordinary user, or set allow_root in the policy")
	}
	if job.GetName() == "" {
		job.Name = defaultName(s.Cluster, job)
	}
	var asked, admitted *pb.Request // steps in a row mostly ask for the same
	for i, step := range job.GetSteps() {
		if asked != nil && proto.Equal(step.GetRequest(), asked) {
			step.Request = admitted
			continue
		}
		asked, admitted = proto.CloneOf(step.GetRequest()), step.GetRequest()
		stepNotes, err := admitRequest(s, owner, admitted)
		if err != nil {
			return nil, atStep(i, err)
		}
		for _, note := range stepNotes {
			if len(notes) < maxNotes && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes, nil
}

func defaultName(cluster string, job *pb.JobSpec) string {
	program := cmp.Or(job.GetSteps()[0].GetLaunch().GetExecutable(), pattern.Quote(job.GetScriptPath()))
	if name := filepath.Base(program); program != "" && job.GetDialect() != pb.Dialect_DIALECT_LOADLEVELER && checkName("", name) == nil {
		return name
	}
	return pattern.Quote(cluster) + ".%j"
}

// Edited checks a step's changed spec as if it were submitted, or only its form if the policy is waived.
func Edited(s *state.State, owner Owner, spec *pb.StepSpec, waivePolicy bool) error {
	err := checkEditable(spec)
	if err == nil && !waivePolicy {
		_, err = admitRequest(s, owner, spec.GetRequest())
	}
	return err
}

func admitRequest(s *state.State, owner Owner, request *pb.Request) (notes []string, err error) {
	askedWall := request.GetWallLimitS()
	limits.FillAccount(s, owner.Name, request)
	if notes, err = matcher.Admit(s, owner.Name, request, owner.Groups...); err != nil {
		return nil, err
	}
	classWall := request.GetWallLimitS()
	err = limits.Screen(s, owner.Name, request, askedWall)
	if wall := request.GetWallLimitS(); wall != classWall {
		notes = append(notes, "the site's limits lower the wall limit to "+reason.Length(wall))
	}
	return notes, err
}

func atStep(index int, err error) error {
	wire := pb.AsError(err)
	return &pb.Error{Code: wire.GetCode(), Message: wire.GetMessage(), StepSpec: new(uint32(index))}
}
