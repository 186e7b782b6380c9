package submit

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/version"
)

func (s *service) noteHeartbeat(from bus.Caller, beat *pb.HeartbeatRequest) {
	beat.Node = from.Subject.Owner()
	s.beatsMutex.Lock()
	defer s.beatsMutex.Unlock()
	s.beats[beat.GetNode()] = beat
	if beat.GetClockMs() != 0 {
		s.skews[beat.GetNode()] = time.Until(time.UnixMilli(beat.GetClockMs()))
	}
}

func (s *service) lastHeartbeat(node string) *pb.HeartbeatRequest {
	s.beatsMutex.Lock()
	defer s.beatsMutex.Unlock()
	return s.beats[node]
}

func (s *service) nodes(ctx context.Context, _ string, request *pb.NodesRequest) (*pb.NodesResponse, error) {
	_, err := s.replica.CatchUp(ctx)
	if err != nil {
		return nil, err
	}
	response := &pb.NodesResponse{}
	s.scan(len(request.GetNames()) == 0, func(cluster *state.State) {
		var nodes []*state.Node
		nodes, err = nodesToList(cluster, request)
		response.Cluster = cluster.Cluster
		classes, size := cluster.Policy.ClassList(), 0
		for _, node := range nodes {
			if size > api.PageBytes {
				response.Next = node.Name
				break
			}
			info := s.nodeInfo(node)
			for _, class := range classes {
				if class.Has(node.Spec) {
					info.Classes = append(info.Classes, class.Name)
				}
			}
			response.Nodes, size = append(response.Nodes, info), size+proto.Size(info)
		}
	})
	return response, err
}

func nodesToList(cluster *state.State, request *pb.NodesRequest) (nodes []*state.Node, err error) {
	if nodes = slices.Clone(cluster.Nodes); len(request.GetNames()) > 0 {
		nodes, err = cluster.NodesNamed(request.GetNames())
	}
	nodes = slices.DeleteFunc(nodes, func(node *state.Node) bool { return node.Removed || node.Name < request.GetFrom() })
	slices.SortFunc(nodes, func(a, b *state.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, err
}

func (s *service) nodeInfo(node *state.Node) *pb.NodeInfo {
	beat := s.lastHeartbeat(node.Name)
	info := &pb.NodeInfo{
		Spec: node.Spec, Connected: node.Link == state.Connected, Mode: node.Mode, Reason: node.Reason,
		UsedCpus: node.Used.CPUs, UsedMemoryMb: node.Used.MemoryMB, UsedGpus: node.Used.GPUs, Steps: uint32(len(node.Parts)),
		Load: beat.GetLoad(), KeyboardIdleS: beat.GetKeyboardIdleS(),
	}
	for _, part := range node.Parts {
		info.Tasks += part.Share.GetTasks()
	}
	return info
}

func (s *service) cluster(ctx context.Context, user string, _ *pb.ClusterRequest) (response *pb.ClusterResponse, err error) {
	if _, err := s.replica.CatchUp(ctx); err != nil {
		return nil, err
	}
	s.replica.View(func(cluster *state.State) {
		response = &pb.ClusterResponse{
			Cluster: cluster.Cluster, Version: version.Version, Policy: cluster.Policy.Text,
			PausedClasses: slices.Sorted(maps.Keys(cluster.Paused)), Caller: user, CallerIsAdmin: cluster.IsAdmin(user),
		}
	})
	return response, nil
}
