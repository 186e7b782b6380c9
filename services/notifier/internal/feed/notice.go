package feed

import (
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// listedFailures is how many of an array's tasks its summary names.
const listedFailures = 20

// wanted says whether a step's owner has asked for mail about an event.
func wanted(mail *pb.Mail, entry *pb.FeedEntry) bool {
	switch api.EventType(entry.GetType()) {
	case api.StepStarted:
		return mail.GetOnStart()
	case api.StepRequeued:
		return mail.GetOnRequeue()
	case api.StepEnded, api.JobEnded:
		if entry.GetData().GetResult().GetOutcome() == pb.Outcome_OUTCOME_COMPLETED {
			return mail.GetOnSuccess()
		}
		return mail.GetOnFailure()
	}
	return false
}

// summed says whether a step is mailed about only as a part of its array.
func summed(step *state.Step) bool {
	return step.Job.Spec().GetArray() != nil && !step.Spec.GetMail().GetEachTask()
}

func (t *translator) stepNotice(entry *pb.FeedEntry, step *state.Step) *pb.Notice {
	if !t.mail || !wanted(step.Spec.GetMail(), entry) || summed(step) && (entry.GetType() != string(api.StepStarted) || !t.startsArray(step)) {
		return nil
	}
	notice := t.noticeOf(step)
	if notice.Array = summed(step); step.Run != nil {
		notice.Output = text(step.Values().Paths(step.Job.Spec(), step.Spec.UnpackLaunch()).Output)
	}
	return notice
}

// startsArray says whether a start is the first of its job. Each job's steps are searched once.
func (t *translator) startsArray(step *state.Step) bool {
	if t.begun[step.Job.ID] {
		return false
	}
	t.begun[step.Job.ID] = true
	for i := range step.Job.Steps {
		other := &step.Job.Steps[i]
		if other.Attempt > 1 || other.Attempt == 1 && other != step && (other.Run == nil || !t.startIsNews(other)) {
			return false
		}
	}
	return true
}

func (t *translator) jobNotice(entry *pb.FeedEntry, job *state.Job) *pb.Notice {
	delete(t.begun, job.ID)
	last := &job.Steps[len(job.Steps)-1] // an edit of the job reaches the tasks that still wait
	if !t.mail || !summed(last) || !wanted(last.Spec.GetMail(), entry) {
		return nil
	}
	notice := t.noticeOf(last)
	notice.Array = true
	for i := 0; i < len(job.Steps) && len(notice.Unsuccessful) < min(listedFailures, int(job.Unsuccessful)); i++ {
		if step := &job.Steps[i]; !step.Succeeded() {
			notice.Unsuccessful = append(notice.Unsuccessful, step.ArrayIndex())
		}
	}
	return notice
}

func (t *translator) noticeOf(step *state.Step) *pb.Notice {
	account := step.Shape.Request.GetAccount()
	notice := &pb.Notice{Owner: t.addressOf(step.Job.User.Name, account), TimeZone: t.state.Policy.TimeZone}
	for _, to := range step.Spec.GetMail().GetTo() {
		if to = strings.TrimSpace(to); !strings.Contains(to, "@") {
			to = t.addressOf(to, account)
		}
		if to != "" && !slices.ContainsFunc(notice.To, func(listed string) bool { return strings.EqualFold(listed, to) }) {
			notice.To = append(notice.To, to)
		}
	}
	if len(notice.To) == 0 {
		notice.To = []string{notice.Owner}
	}
	return notice
}

// addressOf is a user's address in an account, else in any other, else the bare name.
func (t *translator) addressOf(user, account string) string {
	address := user
	for _, member := range slices.Backward(t.state.Accounts.Of(user)) {
		if member.Mail == "" {
			continue
		}
		if address = member.Mail; member.Account.Name == account {
			break
		}
	}
	return address
}
