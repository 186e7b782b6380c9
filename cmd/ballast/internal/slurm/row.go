package slurm

import (
	"cmp"
	"iter"
	"os/user"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// row is a step, or the waiting tasks of an array that are alike.
type row struct {
	client.Step
	// folded are the indexes of those tasks, if there are several.
	folded []span
}

type span struct{ first, last uint32 }

// rows yields the steps that keep passes, with an array's waiting tasks folded if that is asked for.
func rows(steps iter.Seq2[client.Step, error], keep func(client.Step) bool, fold bool) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		var waiting []row // of the present array
		flush := func() bool {
			stopped := slices.ContainsFunc(waiting, func(r row) bool { return !yield(r, nil) })
			waiting = waiting[:0]
			return !stopped
		}
		for step, err := range steps {
			if err != nil {
				yield(row{}, err)
				return
			}
			if len(waiting) > 0 && waiting[0].Job.GetId() != step.Job.GetId() && !flush() {
				return
			}
			switch {
			case !keep(step):
			case fold && step.Job.GetArray() != nil && stateOf(step) == pending:
				waiting = foldInto(waiting, step)
			case !yield(row{Step: step}, nil):
				return
			}
		}
		flush()
	}
}

func foldInto(waiting []row, step client.Step) []row {
	const lookBack = 8 // tasks edited one by one must not make this quadratic
	for i := len(waiting) - 1; i >= max(len(waiting)-lookBack, 0); i-- {
		r := &waiting[i]
		if r.GetState() != step.GetState() || r.GetAwaitsDependency() != step.GetAwaitsDependency() || r.GetStartAfterMs() != step.GetStartAfterMs() ||
			r.Request != step.Request && !proto.Equal(r.Request, step.Request) {
			continue
		}
		if r.Request = step.Request; r.folded == nil {
			r.folded = addTasks(nil, r.Step)
		}
		r.folded = addTasks(r.folded, step)
		return waiting
	}
	if step.GetFollowers() > 0 {
		return append(waiting, row{step, addTasks(nil, step)})
	}
	return append(waiting, row{Step: step})
}

// addTasks adds the indexes of a step and of its followers.
func addTasks(spans []span, step client.Step) []span {
	first, left := step.GetArrayIndex(), step.GetFollowers()+1
	ranges := step.Job.GetArray().GetRanges()
	at, _ := slices.BinarySearchFunc(ranges, first, func(r *pb.IndexRange, index uint32) int { return cmp.Compare(r.GetLast(), index) })
	for _, r := range ranges[at:] {
		for index := max(r.GetFirst(), first); index <= r.GetLast(); index += max(r.GetStride(), 1) {
			if last := len(spans) - 1; last >= 0 && spans[last].last+1 == index {
				spans[last].last = index
			} else {
				spans = append(spans, span{index, index})
			}
			if left--; left == 0 {
				return spans
			}
		}
	}
	return spans
}

func (r row) id() string {
	job := number(r.Job.GetId())
	switch {
	case r.folded != nil:
		return job + "_[" + r.indexes() + "]"
	case r.Job.GetArray() != nil || r.GetStep() > 0 || len(r.Job.GetSteps()) > 1:
		return cli.StepID(r.Step)
	}
	return job
}

func (r row) indexes() string {
	if r.folded == nil {
		return either(r.Job.GetArray() != nil, number(r.GetArrayIndex()), "N/A")
	}
	spans := make([]string, len(r.folded))
	for i, s := range r.folded {
		spans[i] = number(s.first) + either(s.last > s.first, "-"+number(s.last), "")
	}
	throttle := r.Job.GetArray().GetMaxRunning()
	return strings.Join(spans, ",") + either(throttle > 0, "%"+number(throttle), "")
}

// startedMs is zero while the step waits, even if it has run before.
func (r row) startedMs() int64 {
	if stateOf(r.Step) == pending {
		return 0
	}
	return r.GetStartedMs()
}

func (r row) nodeList() string {
	if r.startedMs() == 0 {
		return ""
	}
	return hostlist.Compress(cli.NodeNames(r.Step))
}

func (r row) batchHost() string {
	if r.startedMs() == 0 || len(r.GetShares()) == 0 {
		return ""
	}
	return r.GetShares()[0].GetNode()
}

func (r row) nodes() int {
	return cmp.Or(len(r.GetShares()), len(r.Request.GetNodeTasks()), int(r.Request.GetMinNodes()), 1)
}

func (r row) elapsed() int64 {
	if r.startedMs() == 0 {
		return 0
	}
	return max(cmp.Or(r.GetEndedMs(), time.Now().UnixMilli())/1000-r.GetStartedMs()/1000, 0)
}

// endMs is when the step ended, or must.
func (r row) endMs() int64 {
	if limit := r.Request.GetWallLimitS(); r.GetEndedMs() == 0 && r.startedMs() > 0 && limit > 0 {
		return r.GetStartedMs() + limit*1000
	}
	return r.GetEndedMs()
}

func (r row) restarts() uint32 {
	if stateOf(r.Step) == pending {
		return r.GetAttempt()
	}
	return max(r.GetAttempt(), 1) - 1
}

func (r row) eligibleMs() int64 {
	if r.GetState() == pb.StepState_STEP_STATE_HELD || r.GetAwaitsDependency() {
		return 0
	}
	return max(r.Job.GetSubmittedMs(), r.GetStartAfterMs())
}

// memoryAsked is for each node, or else for each CPU.
func (r row) memoryAsked() (mb uint64, perCPU bool) {
	if mb := r.Request.GetMemoryPerTaskMb(); mb > 0 {
		return mb / uint64(max(r.Request.GetCpusPerTask(), 1)), true
	}
	return r.Request.GetMemoryPerNodeMb(), false
}

func (r row) memoryMB() (mb uint64) {
	for _, share := range r.GetShares() {
		mb += share.GetMemoryMb()
	}
	return cmp.Or(mb, r.Request.GetMemoryPerTaskMb()*cli.Tasks(r.Step), r.Request.GetMemoryPerNodeMb()*uint64(r.nodes()))
}

func (r row) tres() string {
	text := "cpu=" + number(cli.CPUs(r.Step))
	if mb := r.memoryMB(); mb > 0 {
		text += ",mem=" + size(mb)
	}
	text += ",node=" + number(r.nodes())
	if gpus := uint64(r.Request.GetGpusPerNode())*uint64(r.nodes()) + uint64(r.Request.GetGpusPerTask())*cli.Tasks(r.Step); gpus > 0 {
		text += ",gres/gpu=" + number(gpus)
	}
	return text
}

// counters lists the amounts asked for on each node, or for the whole job.
func (r row) counters(per pb.Per) string {
	var items []string
	if gpus := r.Request.GetGpusPerNode(); gpus > 0 && per == pb.Per_PER_NODE {
		items = append(items, "gres:gpu:"+number(gpus))
	}
	for _, amount := range r.Request.GetResources() {
		if amount.GetPer() == per {
			items = append(items, either(per == pb.Per_PER_NODE, "gres:", "")+amount.GetName()+":"+number(amount.GetCount()))
		}
	}
	return strings.Join(items, ",")
}

func (r row) dependency() string { return either(r.GetAwaitsDependency(), r.GetDependencyText(), "") }

func (r row) overSubscribe() string {
	switch r.Request.GetSharing() {
	case pb.Sharing_SHARING_EXCLUSIVE:
		return "NO"
	case pb.Sharing_SHARING_SINGLE_USER:
		return "USER"
	}
	return "OK"
}

// The rest need a listing with details.

func (r row) launch() *pb.Launch { return r.GetDetails().GetLaunch() }

func (r row) command() string {
	program := cmp.Or(r.launch().GetExecutable(), r.Job.GetScriptPath())
	return strings.Join(append([]string{orNull(program)}, r.launch().GetArguments()...), " ")
}

func (r row) hint(name string) string {
	for _, hint := range r.GetDetails().GetHints() {
		if hint.GetName() == name {
			return hint.GetValue()
		}
	}
	return ""
}

// accountIDs remembers the numbers of users. One that this host's own files do not list has none.
type accountIDs map[string]*user.User

func (ids accountIDs) of(name string) *user.User {
	if ids[name] == nil {
		found, err := user.Lookup(name)
		if err != nil {
			found = &user.User{Uid: "N/A", Gid: "N/A"}
		}
		ids[name] = found
	}
	return ids[name]
}
