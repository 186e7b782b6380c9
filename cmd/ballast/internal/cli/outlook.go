package cli

import (
	"fmt"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/reason"
)

// Outlook puts an estimate into sentences: when the step is expected to start, then what would start it now.
func Outlook(estimate *pb.Estimate, now time.Time) []string {
	var lines []string
	when := func(ms int64) string {
		at := time.UnixMilli(ms)
		return fmt.Sprintf("%s (in %s)", at.Format("Mon 2006-01-02 15:04:05"), Span(at.Sub(now)))
	}
	switch start := estimate.GetStartMs(); {
	case estimate == nil:
	case start != 0 && time.UnixMilli(start).Sub(now) < time.Second:
		lines = append(lines, "Estimated start: now.")
	case start != 0:
		lines = append(lines, "Estimated start: "+when(start)+", if every job runs to its wall limit.")
	case estimate.GetNotBeforeMs() > now.UnixMilli():
		lines = append(lines, "Estimated start: after "+when(estimate.GetNotBeforeMs())+"; the queue is too long to see further.")
	case estimate.GetNotBeforeMs() != 0:
		lines = append(lines, "Estimated start: not known; the queue is too long, or too many are asking.")
	default:
		lines = append(lines, "Estimated start: none, since waiting alone will not start it.")
	}
	for _, advice := range estimate.GetAdvice() {
		lines = append(lines, "It would start now "+Text(advice.GetText())+".")
	}
	return lines
}

// Span writes a length of time as H:MM:SS, and none that is past.
func Span(length time.Duration) string {
	return reason.Length(int64(max(length, 0).Round(time.Second) / time.Second))
}
