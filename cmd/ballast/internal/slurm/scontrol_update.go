package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/slurm"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// settings are the KEY=VALUE words of an update, by their keys in full.
type settings map[string]string

func readSettings(words []string, known ...string) (settings, error) {
	read := settings{}
	for _, word := range words {
		key, value, keyed := strings.Cut(word, "=")
		if last := len(key) - 1; last > 0 && (key[last] == '+' || key[last] == '-') {
			key, value = key[:last], key[last:]+value
		}
		key, err := keyword(key, known...)
		if err != nil || !keyed || value == "" {
			return nil, cmp.Or(err, fmt.Errorf("%s has no value: write %s=VALUE", jobfile.Quote(word), key))
		}
		read[key] = value
	}
	return read, nil
}

func (s *scontrol) update(ctx context.Context, words []string) error {
	// Both `update job 41 ...` and `update job JobId=41 ...` are in use.
	if len(words) > 1 && !strings.Contains(words[0], "=") {
		if strings.Contains(words[1], "=") {
			words = words[1:]
		} else {
			words = append([]string{words[0] + "=" + words[1]}, words[2:]...)
		}
	}
	names := func(keys ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool {
			key, _, _ := strings.Cut(strings.ToLower(word), "=")
			return slices.Contains(keys, key)
		})
	}
	switch {
	case names("job", "jobid"):
		return s.updateJob(ctx, words)
	case names("node", "nodename"):
		return s.updateNodes(ctx, words)
	case names("partition", "partitionname"):
		return s.updatePartition(ctx, words)
	}
	return errors.New("say what to update, with JobId=, NodeName= or PartitionName=")
}

func (s *scontrol) updateJob(ctx context.Context, words []string) error {
	set, err := readSettings(words, "JobId", "TimeLimit", "Partition", "Account", "QOS", "ReservationName", "StartTime", "EligibleTime",
		"NumNodes", "NumTasks", "TasksPerNode", "CPUsPerTask", "MinMemoryNode", "Comment", "Nice")
	if err != nil {
		return err
	}
	selection, err := s.jobsNamed(ctx, []string{set["JobId"]})
	if err != nil {
		return err
	}
	edit, priority := &pb.StepSpec{Request: &pb.Request{}}, (*uint32)(nil)
	for key, value := range set {
		switch key {
		case "Nice":
			priority, err = slurm.Nice(value)
		case "TimeLimit":
			edit.Request.WallLimitS, err = s.newLimit(ctx, selection, value)
		default:
			err = setJobField(edit, key, value)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	if proto.Size(edit.GetRequest()) == 0 {
		edit.Request = nil
	}
	if proto.Size(edit) > 0 {
		_, err = s.control(ctx, &pb.ControlRequest{Selection: selection, Action: &pb.ControlRequest_Edit{Edit: &pb.Edit{Spec: edit}}})
	} else if priority == nil {
		return errors.New("nothing to change: add a setting such as TimeLimit=1:00:00")
	}
	if err == nil && priority != nil {
		_, err = s.control(ctx, &pb.ControlRequest{Selection: selection, Action: &pb.ControlRequest_Prioritize{Prioritize: &pb.Prioritize{Value: int32(*priority)}}})
	}
	return err
}

func setJobField(edit *pb.StepSpec, key, value string) (err error) {
	switch request := edit.GetRequest(); key {
	case "Partition":
		request.Class = value
	case "Account":
		request.Account = value
	case "QOS":
		request.Qos = value
	case "ReservationName":
		request.Reservation = value
	case "Comment":
		edit.Comment = value
	case "StartTime", "EligibleTime":
		var at time.Time
		at, err = slurm.Time(value, time.Now(), slurm.Next)
		edit.StartAfterMs = at.UnixMilli()
	case "NumNodes":
		request.MinNodes, request.MaxNodes, err = slurm.NodeCount(value)
	case "NumTasks":
		request.TotalTasks, err = jobfile.Count(value, 1)
	case "TasksPerNode":
		request.TasksPerNode, err = jobfile.Count(value, 1)
	case "CPUsPerTask":
		request.CpusPerTask, err = jobfile.Count(value, 1)
	case "MinMemoryNode":
		var bytes int64
		bytes, err = jobfile.Size(value, jobfile.MB)
		request.MemoryPerNodeMb = jobfile.Megabytes(bytes)
	}
	return err
}

// newLimit reads a time limit, which with a sign is added to the one that the jobs have.
func (s *scontrol) newLimit(ctx context.Context, selection *pb.Selection, text string) (int64, error) {
	sign := int64(strings.IndexByte("- +", text[0]) - 1)
	if sign*sign != 1 {
		return slurm.TimeLimit(text)
	}
	change, err := slurm.TimeLimit(text[1:])
	if err != nil {
		return 0, err
	}
	var present int64
	for step, err := range s.client.Steps(ctx, &pb.JobsRequest{Selection: selection}) {
		if err != nil {
			return 0, err
		}
		if present != 0 && present != step.Request.GetWallLimitS() {
			return 0, errors.New("these jobs have different limits: change them one by one")
		}
		present = step.Request.GetWallLimitS()
	}
	if present == 0 {
		return 0, errInvalidJob
	}
	if present < 0 || change < 0 || present+sign*change <= 0 {
		return 0, fmt.Errorf("%s does not come to a limit: give the new limit itself", jobfile.Quote(text))
	}
	return present + sign*change, nil
}

func (s *scontrol) updateNodes(ctx context.Context, words []string) error {
	set, err := readSettings(words, "NodeName", "State", "Reason")
	if err != nil {
		return err
	}
	names, err1 := hostlist.Expand(set["NodeName"])
	state, err2 := keyword(set["State"], "RESUME", "UNDRAIN", "IDLE", "DRAIN", "DOWN")
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	mode := map[string]pb.NodeMode{"DRAIN": pb.NodeMode_NODE_MODE_DRAINED, "DOWN": pb.NodeMode_NODE_MODE_DOWN}[state]
	if mode != pb.NodeMode_NODE_MODE_UNSPECIFIED && set["Reason"] == "" {
		return errors.New("say why the nodes are taken out of service, with Reason=")
	}
	_, err = client.Call(ctx, s.client, api.Admin, &pb.AdminRequest{Action: &pb.AdminRequest_SetNodes{
		SetNodes: &pb.SetNodes{Names: names, Mode: mode, Reason: set["Reason"]},
	}})
	return err
}

func (s *scontrol) updatePartition(ctx context.Context, words []string) error {
	set, err := readSettings(words, "PartitionName", "State")
	if err != nil {
		return fmt.Errorf("%w; the rest of a class is set in the policy file", err)
	}
	state, err := keyword(set["State"], "UP", "DOWN")
	if err != nil {
		return err
	}
	_, err = client.Call(ctx, s.client, api.Admin, &pb.AdminRequest{Action: &pb.AdminRequest_Pause{
		Pause: &pb.SchedulingPaused{Class: set["PartitionName"], Paused: state == "DOWN"},
	}})
	return err
}
