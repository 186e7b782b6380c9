package dispatcher

import (
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func (t *term) manyCommands(now state.Time, _ string, many *pb.ManyCommands) answer {
	results := &pb.ManyResults{Outcomes: make([]*pb.CommandOutcome, len(many.GetCommands()))}
	for i, command := range many.GetCommands() {
		decided := t.command(now, "", command)
		results.Outcomes[i] = &pb.CommandOutcome{}
		if results.Outcomes[i].Result, _ = decided.response.(*pb.CommandResult); decided.err != nil {
			results.Outcomes[i].Error = pb.AsError(decided.err)
		}
	}
	return answer{response: results}
}
