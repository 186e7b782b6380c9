package submit

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// schedulerPatience is how long a listing waits for a scheduler's reasons.
const schedulerPatience = 2 * time.Second

// pageReasons gives each waiting step on a page its reason: from the state where that holds
// the step back, and otherwise from the scheduler that did.
type pageReasons struct {
	response *pb.JobsResponse
	now      state.Time
	domains  []string
	indexes  map[plainReason]*uint32

	question pb.ReasonsRequest
	asked    []*pb.StepInfo
}

type plainReason struct {
	code  pb.ReasonCode
	until state.Time
}

func newPageReasons(cluster *state.State, response *pb.JobsResponse, now state.Time) *pageReasons {
	return &pageReasons{response: response, now: now, domains: slices.Clone(cluster.Domains), indexes: map[plainReason]*uint32{}}
}

func (p *pageReasons) add(step *state.Step, row *pb.StepInfo, parked *pb.Reason) {
	switch after := state.Time(step.Spec.GetStartAfterMs()); {
	case step.Controls.GetSystemHold():
		p.set(row, plainReason{code: pb.ReasonCode_REASON_CODE_SYSTEM_HOLD})
	case step.Controls.GetUserHold():
		p.set(row, plainReason{code: pb.ReasonCode_REASON_CODE_USER_HOLD})
	case step.AwaitsDependency:
		p.set(row, plainReason{code: pb.ReasonCode_REASON_CODE_DEPENDENCY})
	case after > p.now:
		p.set(row, plainReason{code: pb.ReasonCode_REASON_CODE_START_DATE, until: after})
	case parked != nil:
		row.Reason = p.list(parked)
	case len(p.domains) == 0:
		p.set(row, plainReason{code: pb.ReasonCode_REASON_CODE_NODES_UNAVAILABLE})
	default:
		p.question.Jobs, p.question.Steps = append(p.question.Jobs, uint64(step.Job.ID)), append(p.question.Steps, step.Index)
		p.asked = append(p.asked, row)
	}
}

func (p *pageReasons) set(row *pb.StepInfo, reason plainReason) {
	if p.indexes[reason] == nil {
		p.indexes[reason] = p.list(&pb.Reason{Code: reason.code, UntilMs: int64(reason.until)})
	}
	row.Reason = p.indexes[reason]
}

func (p *pageReasons) list(reason *pb.Reason) (index *uint32) {
	p.response.Reasons = append(p.response.Reasons, reason)
	return new(uint32(len(p.response.GetReasons()) - 1))
}

func (p *pageReasons) askSchedulers(ctx context.Context, conn *bus.Conn, position joblog.Position) {
	if len(p.asked) == 0 {
		return
	}
	p.question.Position = uint64(position)
	answers := askDomains[*pb.ReasonsResponse](ctx, conn, p.domains, bus.Reasons, &p.question)
	// A step that every scheduler has heard of and none holds back has just been placed.
	unexplained := plainReason{code: pb.ReasonCode_REASON_CODE_UNSPECIFIED}
	for _, answer := range answers {
		if len(answer.GetIndexes()) == len(p.asked) {
			p.take(answer)
		} else {
			unexplained.code = pb.ReasonCode_REASON_CODE_NO_SCHEDULER
		}
	}
	for _, row := range p.asked {
		if row.Reason == nil {
			p.set(row, unexplained)
		}
	}
}

// askDomains puts a question to each domain's scheduler. The answer of one that gives none is nil.
func askDomains[Answer proto.Message](ctx context.Context, conn *bus.Conn, domains []string, topic string, question proto.Message) []Answer {
	ctx, cancel := context.WithTimeout(ctx, schedulerPatience)
	defer cancel()
	answers := make([]Answer, len(domains))
	var asking sync.WaitGroup
	for i, domain := range domains {
		asking.Go(func() {
			if answer, err := bus.Call[Answer](ctx, conn, bus.Scheduler(bus.Name(domain), topic), question); err == nil {
				answers[i] = answer
			}
		})
	}
	asking.Wait()
	return answers
}

func (p *pageReasons) take(answer *pb.ReasonsResponse) {
	indexes := make([]*uint32, len(answer.GetReasons()))
	for i, reason := range answer.GetReasons() {
		indexes[i] = p.list(reason)
	}
	for i, index := range answer.GetIndexes() {
		if index >= 0 && int(index) < len(indexes) {
			p.asked[i].Reason = indexes[index]
		}
	}
}
