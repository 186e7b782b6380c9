package api

import "github.com/ballast-sched/ballast/pkg/pb"

// The calls that the notifier answers.
var (
	Events = Method[*pb.EventsRequest, *pb.EventsResponse]{"events"}
	Outbox = Method[*pb.OutboxRequest, *pb.OutboxResponse]{"outbox"}
	Resend = Method[*pb.ResendRequest, *pb.ResendResponse]{"resend"}
)

// EventType is the last part of an event's subject on the bus.
type EventType string

// EventTypePrefix comes before the type in a CloudEvent.
const EventTypePrefix = "ballast."

// The types of event.
const (
	JobSubmitted    EventType = "job.submitted"
	JobRefused      EventType = "job.refused"
	JobEnded        EventType = "job.ended"
	StepHeld        EventType = "step.held"
	StepReleased    EventType = "step.released"
	StepStarted     EventType = "step.started"
	StepSuspended   EventType = "step.suspended"
	StepResumed     EventType = "step.resumed"
	StepRequeued    EventType = "step.requeued"
	StepEnded       EventType = "step.ended"
	AccountStanding EventType = "account.standing"
	FeedGap         EventType = "feed.gap"
)

// EventTypes lists them all.
func EventTypes() []EventType {
	return []EventType{
		JobSubmitted, JobRefused, JobEnded, StepHeld, StepReleased, StepStarted, StepSuspended, StepResumed, StepRequeued, StepEnded,
		AccountStanding, FeedGap,
	}
}
