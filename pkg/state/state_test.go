package state

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestEveryFieldOfARequestMakesAnotherShape(t *testing.T) {
	seen := map[string]protoreflect.Name{string(appendKey(nil, &pb.Request{})): "no field"}
	fields := (&pb.Request{}).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field, request := fields.Get(i), &pb.Request{}
		switch message := request.ProtoReflect(); {
		case field.IsList():
			list := message.Mutable(field).List()
			list.Append(list.NewElement())
		case field.Kind() == protoreflect.StringKind:
			message.Set(field, protoreflect.ValueOfString("x"))
		default:
			message.Set(field, map[protoreflect.Kind]protoreflect.Value{
				protoreflect.Uint32Kind: protoreflect.ValueOfUint32(1), protoreflect.Uint64Kind: protoreflect.ValueOfUint64(1),
				protoreflect.Int64Kind: protoreflect.ValueOfInt64(1), protoreflect.Int32Kind: protoreflect.ValueOfInt32(1),
				protoreflect.EnumKind: protoreflect.ValueOfEnum(1), protoreflect.BoolKind: protoreflect.ValueOfBool(true),
			}[field.Kind()])
		}
		key := string(appendKey(nil, request))
		if other, taken := seen[key]; taken {
			t.Errorf("setting %s gives the same key as setting %s", field.Name(), other)
		}
		seen[key] = field.Name()
	}
}

func submitted(id uint64, user string, spec *pb.JobSpec) *pb.Event {
	return &pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: &pb.JobRecord{Id: id, User: user, Spec: spec}}}}
}

func threeJobs(t *testing.T) *State {
	t.Helper()
	s := New(Options{})
	for _, event := range []*pb.Event{
		submitted(1, "ann", &pb.JobSpec{Name: "a%j", Steps: []*pb.StepSpec{{Count: 2, Request: &pb.Request{Class: "short"}}, {Request: &pb.Request{Class: "long"}, UserHold: true}}}),
		submitted(2, "bob", &pb.JobSpec{Steps: []*pb.StepSpec{{Request: &pb.Request{Class: "short"}}}, Array: &pb.Array{Ranges: []*pb.IndexRange{{First: 1, Last: 5, Stride: 2}, {First: 9, Last: 9}}}}),
		submitted(3, "ann", &pb.JobSpec{Steps: []*pb.StepSpec{{Request: &pb.Request{}}}}),
		{Fact: &pb.Event_StepEnded{StepEnded: &pb.StepEnded{Job: 3, Result: &pb.Result{Outcome: pb.Outcome_OUTCOME_CANCELLED}}}},
	} {
		if err := s.Apply(event); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestSelect(t *testing.T) {
	s := threeJobs(t)
	for name, test := range map[string]struct {
		query Query
		want  string
	}{
		"live steps":   {Query{}, "1.0 1.1 1.2 2.0 2.1 2.2 2.3"},
		"ended too":    {Query{IncludeEnded: true, From: StepID{2, 3}}, "2.3 3.0"},
		"own":          {Query{Selection: &pb.Selection{Mine: true}, Caller: "ann"}, "1.0 1.1 1.2"},
		"class":        {Query{Selection: &pb.Selection{Classes: []string{"long"}}}, "1.2"},
		"held":         {Query{Selection: &pb.Selection{States: []pb.StepState{pb.StepState_STEP_STATE_HELD}}}, "1.2"},
		"filled name":  {Query{Selection: &pb.Selection{Names: []string{"a1"}}, From: StepID{1, 2}}, "1.2"},
		"array tasks":  {Query{Selection: &pb.Selection{Jobs: []*pb.JobRef{{Job: 2, ArrayIndex: new(uint32(9))}, {Job: 2, ArrayIndex: new(uint32(3))}, {Job: 2, ArrayIndex: new(uint32(2))}}}}, "2.1 2.3"},
		"named twice":  {Query{Selection: &pb.Selection{Jobs: []*pb.JobRef{{Job: 1, Step: new(uint32(1))}, {Job: 1}, {Job: 1, Step: new(uint32(0))}}}}, "1.0 1.1 1.2"},
		"unknown ones": {Query{Selection: &pb.Selection{Jobs: []*pb.JobRef{{Job: 7}, {Job: 1, Step: new(uint32(3))}, {Job: 1, ArrayIndex: new(uint32(0))}}}}, ""},
	} {
		var got []string
		for step := range s.Select(test.query) {
			got = append(got, step.ID().String())
		}
		if !slices.Equal(got, strings.Fields(test.want)) {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}

func TestEqualRequestsShareAShape(t *testing.T) {
	s := threeJobs(t)
	if s.Step(StepID{1, 0}).Shape != s.Step(StepID{2, 3}).Shape || s.Step(StepID{1, 0}).Shape == s.Step(StepID{1, 2}).Shape {
		t.Error("shapes do not follow requests")
	}
}

func TestEventsThatDoNotFollowAreRefused(t *testing.T) {
	for name, event := range map[string]*pb.Event{
		"a reused id":          submitted(3, "ann", &pb.JobSpec{Steps: []*pb.StepSpec{{}}}),
		"a second end":         {Fact: &pb.Event_StepEnded{StepEnded: &pb.StepEnded{Job: 3}}},
		"an unknown node":      {Fact: &pb.Event_StepStarted{StepStarted: &pb.StepStarted{Job: 1, Shares: []*pb.Share{{Node: "n"}}}}},
		"a live job forgotten": {Fact: &pb.Event_JobForgotten{JobForgotten: &pb.JobForgotten{Job: 1}}},
		"an unknown fact":      {},
	} {
		if threeJobs(t).Apply(event) == nil {
			t.Errorf("%s was applied", name)
		}
	}
}
