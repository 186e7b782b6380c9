package submit

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/reason"
	"github.com/ballast-sched/ballast/pkg/state"
)

const usualRows, mostRows = 100, 1000

func (s *service) browse(ctx context.Context, user string, request *pb.BrowseRequest) (*pb.BrowseResponse, error) {
	words, err := searchFor(request.GetSearch())
	if err != nil {
		return nil, err
	}
	response := &pb.BrowseResponse{}
	asked := &pb.JobsRequest{Selection: request.GetSelection(), Details: request.GetDetails(), Reasons: true}
	response.Page, err = s.list(ctx, asked, func(cluster *state.State) iter.Seq[*state.Step] {
		return slices.Values(stretch(cluster, user, request, words, response))
	})
	for _, why := range response.GetPage().GetReasons() {
		response.ReasonTexts = append(response.ReasonTexts, reason.Text(why))
	}
	return response, err
}

// ranked is a step with what it is ordered by.
type ranked struct {
	text   string
	number int64
	step   *state.Step
}

// stretch returns the steps asked for, and counts all that match. It keeps no more than twice as many as it must.
func stretch(cluster *state.State, user string, request *pb.BrowseRequest, words search, counts *pb.BrowseResponse) (steps []*state.Step) {
	anyState, states := &pb.Selection{}, request.GetSelection().GetStates()
	proto.Merge(anyState, request.GetSelection())
	anyState.States = nil
	compare := func(a, b ranked) int {
		if request.GetDescending() {
			a, b = b, a
		}
		return cmp.Or(cmp.Compare(a.number, b.number), strings.Compare(a.text, b.text), a.step.ID().Compare(b.step.ID()))
	}
	offset, now := int(request.GetOffset()), state.At(time.Now())
	end := offset + int(min(cmp.Or(request.GetLimit(), usualRows), mostRows))
	var best []ranked
	trim := func() {
		slices.SortFunc(best, compare)
		best = best[:min(len(best), end)]
	}
	counts.ByState = make([]uint32, len(pb.StepState_name))
	trimmed := false
	for step := range cluster.Select(state.Query{Selection: anyState, Caller: user, IncludeEnded: true}) {
		if !words.all(func(word string) bool { return stepMentions(step, word) }) {
			continue
		}
		if counts.ByState[step.State()]++; len(states) > 0 && !slices.Contains(states, step.State()) {
			continue
		}
		counts.Matched++
		if next := rank(step, request.GetOrder(), now); !trimmed || compare(next, best[end-1]) < 0 {
			if best = append(best, next); len(best) == 2*end {
				trim()
				trimmed = true
			}
		}
	}
	trim()
	for _, kept := range best[min(offset, len(best)):] {
		steps = append(steps, kept.step)
	}
	return steps
}

func stepMentions(step *state.Step, word string) bool {
	if word[0] >= '0' && word[0] <= '9' {
		rest, ofJob := strings.CutPrefix(word, strconv.FormatUint(uint64(step.Job.ID), 10))
		if ofJob && (rest == "" || rest == "."+strconv.Itoa(int(step.Index)) || rest == "_"+strconv.Itoa(int(step.ArrayIndex()))) {
			return true
		}
	}
	request := step.Shape.Request
	return mentions(word, step.Job.Name(), step.Spec.GetName(), step.Job.User.Name, request.GetClass(), request.GetAccount()) ||
		step.Run != nil && slices.ContainsFunc(step.Run.Start.GetShares(), func(share *pb.Share) bool { return mentions(word, share.GetNode()) })
}

func rank(step *state.Step, order pb.StepOrder, now state.Time) ranked {
	r := ranked{step: step}
	switch order {
	case pb.StepOrder_STEP_ORDER_NAME:
		r.text = strings.ToLower(step.Job.Name())
	case pb.StepOrder_STEP_ORDER_USER:
		r.text = step.Job.User.Name
	case pb.StepOrder_STEP_ORDER_STATE:
		if r.number = int64(step.State()); step.Phase == state.Ended {
			r.number += int64(step.Result.GetOutcome())
		}
	case pb.StepOrder_STEP_ORDER_CLASS:
		r.text = step.Shape.Request.GetClass()
	case pb.StepOrder_STEP_ORDER_CPUS:
		r.number = cpusOf(step)
	case pb.StepOrder_STEP_ORDER_RUN_TIME:
		if step.Run != nil {
			r.number = int64(cmp.Or(step.Ended, now).Sub(step.Run.Started))
		}
	case pb.StepOrder_STEP_ORDER_WALL_LIMIT:
		r.number = int64(step.WallLimit())
	case pb.StepOrder_STEP_ORDER_USER_PRIORITY:
		r.number = int64(step.Controls.GetUserPriority())
	}
	return r
}

// cpusOf counts the CPUs that a step was given or else the fewest it asks for.
func cpusOf(step *state.Step) (cpus int64) {
	if step.Run == nil {
		tasks, _ := loadleveler.Tasks(step.Shape.Request)
		return int64(tasks) * int64(step.Shape.Request.GetCpusPerTask())
	}
	for _, share := range step.Run.Start.GetShares() {
		cpus += int64(share.GetCpus())
	}
	return cpus
}
