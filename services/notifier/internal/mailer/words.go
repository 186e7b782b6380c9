package mailer

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/reason"
	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
)

const (
	listedNodes   = 32
	nameInSubject = 80
)

// oneLine keeps users' text from beginning a line, and so a header, of its own.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return ' '
		}
		return r
	}, text)
}

func outcome(of pb.Outcome) string { return strings.ReplaceAll(telemetry.Word(of), "_", " ") }

func subject(event feed.Event) string {
	data := event.GetData()
	if event.Kind() == api.AccountStanding {
		return oneLine(fmt.Sprintf("[%s] Project %s is %s", event.Cluster, data.GetAccount(), standing(data.GetStanding())))
	}
	what := "Job " + event.Subject()
	if event.GetNotice().GetArray() {
		what = fmt.Sprint("Array ", data.GetJob())
	}
	if data.GetJobName() != "" {
		// A mail reader would decode "=?" as the start of an encoded word, which can hold any character.
		what += fmt.Sprintf(" (%.*s)", nameInSubject, strings.ReplaceAll(data.GetJobName(), "=?", "= ?"))
	}
	if data.Step != nil && data.GetSteps() > 1 {
		what += fmt.Sprintf(" and the next %d", data.GetSteps()-1)
	}
	return oneLine(fmt.Sprintf("[%s] %s: %s", event.Cluster, what, happening(event)))
}

func happening(event feed.Event) string {
	data := event.GetData()
	switch event.Kind() {
	case api.StepStarted:
		return "started"
	case api.StepRequeued:
		return "requeued"
	case api.JobEnded:
		var counts []string
		for _, count := range data.GetOutcomes() {
			counts = append(counts, fmt.Sprint(count.GetSteps(), " ", outcome(count.GetOutcome())))
		}
		return strings.Join(counts, ", ")
	}
	return ending(data.GetResult())
}

func ending(result *pb.Result) string {
	switch {
	case result.GetOutcome() != pb.Outcome_OUTCOME_FAILED:
	case result.GetSignal() != 0:
		return fmt.Sprint("failed, killed by signal ", result.GetSignal())
	case result.GetExitCode() != 0:
		return fmt.Sprint("failed with exit code ", result.GetExitCode())
	}
	return outcome(result.GetOutcome())
}

func standing(of pb.Standing) string {
	if of == pb.Standing_STANDING_UNSPECIFIED {
		return "in good standing again"
	}
	return telemetry.Word(of)
}

func moment(event feed.Event, ms int64) string {
	if ms == 0 {
		return ""
	}
	at := time.UnixMilli(ms)
	if zone, err := time.LoadLocation(event.GetNotice().GetTimeZone()); err == nil && event.GetNotice().GetTimeZone() != "" {
		at = at.In(zone)
	}
	return at.Format("Mon 2006-01-02 15:04:05 MST")
}

// sheet is lines of a label and a value.
type sheet struct{ strings.Builder }

// put leaves out a line with no value.
func (s *sheet) put(label, value string) {
	if value != "" {
		fmt.Fprintf(s, "%-14s%s\n", label+":", oneLine(value))
	}
}

func body(event feed.Event) string {
	if event.Kind() == api.AccountStanding {
		return standingBody(event.GetData())
	}
	data, s := event.GetData(), &sheet{}
	s.put("Job", event.Subject())
	s.put("Name", data.GetJobName())
	s.put("Step", data.GetStepName())
	s.put("Owner", data.GetUser())
	s.put("Class", data.GetClass())
	s.put("Account", data.GetAccount())
	if result := data.GetResult(); event.Kind() == api.JobEnded {
		s.put("Tasks", happening(event))
		s.put("Unsuccessful", unsuccessful(event))
	} else if result != nil {
		s.put("Outcome", ending(result))
	}
	s.put("Cause", data.GetResult().GetMessage())
	if data.GetAttempt() > 1 {
		s.put("Attempt", strconv.Itoa(int(data.GetAttempt())))
	}
	s.put("Submitted", moment(event, data.GetSubmittedMs()))
	s.put("Started", moment(event, data.GetStartedMs()))
	s.put("Ended", moment(event, data.GetEndedMs()))
	s.put("Nodes", nodes(data.GetNodes()))
	s.put("Output", event.GetNotice().GetOutput())
	if data.GetGranted() != nil {
		s.WriteString("\n")
		s.resources(event)
	}
	return s.String()
}

func nodes(names []string) string {
	if len(names) > listedNodes {
		return strings.Join(names[:listedNodes], " ") + " and more"
	}
	return strings.Join(names, " ")
}

func unsuccessful(event feed.Event) string {
	listed, total := event.GetNotice().GetUnsuccessful(), event.GetData().GetSteps()
	for _, count := range event.GetData().GetOutcomes() {
		if count.GetOutcome() == pb.Outcome_OUTCOME_COMPLETED {
			total -= count.GetSteps()
		}
	}
	text := strings.Trim(fmt.Sprint(listed), "[]")
	if int(total) > len(listed) {
		text += fmt.Sprintf(" and %d more", int(total)-len(listed))
	}
	return text
}

func share(used, of float64) string {
	if of <= 0 {
		return ""
	}
	return fmt.Sprintf(" (%.0f%%)", 100*used/of)
}

// resources sets what was used against what was asked for.
func (s *sheet) resources(event feed.Event) {
	data := event.GetData()
	granted, usage, isArray := data.GetGranted(), data.GetResult().GetUsage(), event.GetNotice().GetArray()
	asked := reason.Amount(int64(granted.GetCpus()), "cpus") + ", " + reason.Amount(int64(granted.GetMemoryMb()), "memory_mb")
	if granted.GetGpus() > 0 {
		asked += ", " + reason.Amount(int64(granted.GetGpus()), "gpus")
	}
	if asked += " for " + reason.Length(granted.GetWallLimitS()); isArray {
		asked += ", each task"
	}
	if s.put("Requested", asked); data.GetResult() == nil {
		return
	}
	wall, cpu := float64(data.GetEndedMs()-data.GetStartedMs())/1e3, float64(usage.GetUserCpuUs()+usage.GetSystemCpuUs())/1e6
	peakMB := (usage.GetPeakMemoryKb() + 1023) / 1024
	memory := fmt.Sprintf("%d MB of %d MB%s", peakMB, granted.GetMemoryMb(), share(float64(peakMB), float64(granted.GetMemoryMb())))
	if isArray {
		s.put("Wall time", reason.Length(int64(wall))+" from the first start to the last end")
		s.put("CPU time", reason.Length(int64(cpu))+" for all tasks")
		s.put("Peak memory", memory+" in the largest task")
		return
	}
	s.put("Wall time", reason.Length(int64(wall))+" of "+reason.Length(granted.GetWallLimitS())+share(wall, float64(granted.GetWallLimitS())))
	if held := wall * float64(granted.GetCpus()); usage != nil {
		s.put("CPU time", reason.Length(int64(cpu))+" of "+reason.Length(int64(held))+" held"+share(cpu, held))
		s.put("Peak memory", memory)
	}
}

func standingBody(data *pb.EventData) string {
	s := &sheet{}
	s.put("Project", data.GetAccount())
	s.put("Standing", standing(data.GetStanding()))
	if balance := data.GetBalance(); balance != nil {
		const hour = float64(time.Hour / time.Millisecond)
		s.put("Period", fmt.Sprintf("from %d-%02d", balance.GetPeriod()/100, balance.GetPeriod()%100))
		s.put("Used", fmt.Sprintf("%.1f hours of %.1f granted", float64(balance.GetUsedUnitMs())/hour, float64(balance.GetGrantedUnitMs())/hour))
	}
	switch data.GetStanding() {
	case pb.Standing_STANDING_OVERDRAWN:
		s.WriteString("\nThe project has used more than its hours. Until it is granted more, its members' jobs have a lower priority.\n")
	case pb.Standing_STANDING_SUSPENDED:
		s.WriteString("\nThe project starts no job until it is granted more hours. Running jobs go on.\n")
	}
	s.WriteString("\nYou get this mail as one of its members.\n")
	return s.String()
}
