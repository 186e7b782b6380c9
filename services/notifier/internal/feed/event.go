package feed

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Event is a stored event.
type Event struct {
	*pb.FeedEntry
	ID      uint64
	Cluster string
}

// Kind is the event's type.
func (e Event) Kind() api.EventType { return api.EventType(e.GetType()) }

// Subject names the job, step, task or account that the event is about.
func (e Event) Subject() string {
	data := e.GetData()
	job := strconv.FormatUint(data.GetJob(), 10)
	switch {
	case data.GetJob() == 0:
		return data.GetAccount()
	case data.ArrayIndex != nil:
		return job + "_" + strconv.Itoa(int(data.GetArrayIndex()))
	case data.Step != nil:
		return job + "." + strconv.Itoa(int(data.GetStep()))
	}
	return job
}

// Public is the event as readers see it.
func (e Event) Public() *pb.CloudEvent {
	return &pb.CloudEvent{
		Specversion: "1.0", Id: e.ID, Source: "/ballast/" + e.Cluster, Type: api.EventTypePrefix + e.GetType(), Subject: e.Subject(),
		Time: time.UnixMilli(e.GetTimeMs()).UTC().Format("2006-01-02T15:04:05.000Z"), Datacontenttype: "application/json",
		Traceparent: e.GetTraceparent(), Data: e.GetData(),
	}
}

// AppendJSON appends the event as a CloudEvent.
func (e Event) AppendJSON(to []byte) ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true, AllowPartial: true}.MarshalAppend(to, e.Public())
}

// Filter picks events. What is left empty picks all.
type Filter struct {
	Types   map[api.EventType]bool
	Users   map[string]bool
	Jobs    map[uint64]bool
	SinceMs int64
}

// Picks says whether an event passes. A gap may have hidden any event, so it passes whatever the types and jobs.
func (f Filter) Picks(event Event) bool {
	data := event.GetData()
	return among(f.Users, data.GetUser()) && event.GetTimeMs() >= f.SinceMs &&
		(event.Kind() == api.FeedGap || among(f.Types, event.Kind()) && among(f.Jobs, data.GetJob()))
}

func among[T comparable](wanted map[T]bool, value T) bool { return len(wanted) == 0 || wanted[value] }

// SetOf suits a list to a Filter.
func SetOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, value := range values {
		set[value] = true
	}
	return set
}

// TypesNamed reads names such as "job.ended", "ballast.job.ended" and "step".
func TypesNamed(names []string) (map[api.EventType]bool, error) {
	types := map[api.EventType]bool{}
	for _, name := range names {
		start := strings.TrimPrefix(strings.ToLower(name), api.EventTypePrefix) + "."
		named := slices.DeleteFunc(api.EventTypes(), func(known api.EventType) bool { return !strings.HasPrefix(string(known)+".", start) })
		if len(named) == 0 {
			return nil, pb.Invalid.Errorf("there is no type of event %.100q: give one of %v, or its first word", name, api.EventTypes())
		}
		for _, each := range named {
			types[each] = true
		}
	}
	return types, nil
}
