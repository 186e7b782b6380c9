package submit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// maxSearchBytes bounds a search, each of whose words is tried on every step.
const maxSearchBytes = 200

func (s *service) serveViews(ctx context.Context) error {
	return errors.Join(
		bus.Serve(ctx, s.conn, api.Browse, s.browse),
		bus.Serve(ctx, s.conn, api.Machines, s.machines),
		bus.Serve(ctx, s.conn, api.Schedule, s.schedule),
		bus.Serve(ctx, s.conn, api.Services, s.services),
		s.conn.Attend(ctx, "submit", "", bus.Peer),
	)
}

// search is words in lower case, all of which must be found.
type search []string

func searchFor(text string) (search, error) {
	if len(text) > maxSearchBytes {
		return nil, pb.OverLimit.Errorf("a search can have %d bytes at most", maxSearchBytes)
	}
	return slices.Compact(slices.Sorted(strings.FieldsSeq(strings.ToLower(text)))), nil
}

func (s search) all(found func(word string) bool) bool {
	return !slices.ContainsFunc(s, func(word string) bool { return !found(word) })
}

func mentions(word string, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), word) })
}

// byDomain returns the nodes in order of domain, then name.
func byDomain(cluster *state.State) []*state.Node {
	nodes := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(node *state.Node) bool { return node.Removed })
	slices.SortFunc(nodes, func(a, b *state.Node) int {
		return cmp.Or(strings.Compare(a.Spec.GetDomain(), b.Spec.GetDomain()), strings.Compare(a.Name, b.Name))
	})
	return nodes
}

func (s *service) machines(ctx context.Context, _ string, request *pb.MachinesRequest) (*pb.MachinesResponse, error) {
	words, err := searchFor(request.GetSearch())
	if err == nil {
		_, err = s.replica.CatchUp(ctx)
	}
	if err != nil {
		return nil, err
	}
	response := &pb.MachinesResponse{}
	s.scan(true, func(cluster *state.State) {
		var domain *pb.DomainNodes
		for _, node := range byDomain(cluster) {
			word := s.nodeInfo(node).State()
			if !words.all(func(sought string) bool {
				return mentions(sought, node.Name, word, node.Reason) || mentions(sought, node.Spec.GetFeatures()...)
			}) {
				continue
			}
			if domain == nil || domain.GetDomain() != node.Spec.GetDomain() {
				domain = &pb.DomainNodes{Domain: node.Spec.GetDomain()}
				response.Domains = append(response.Domains, domain)
			}
			domain.Names, domain.States = append(domain.Names, node.Name), append(domain.States, word)
			domain.Cpus, domain.UsedCpus = append(domain.Cpus, node.Spec.GetCpus()), append(domain.UsedCpus, node.Used.CPUs)
		}
	})
	return response, nil
}

func (s *service) services(context.Context, string, *pb.ServicesRequest) (*pb.ServicesResponse, error) {
	present, err := s.conn.CallRoll()
	compare := func(a, b *pb.ServiceInstance) int {
		return cmp.Or(strings.Compare(a.GetService(), b.GetService()), strings.Compare(a.GetScope(), b.GetScope()),
			strings.Compare(a.GetHost(), b.GetHost()), cmp.Compare(a.GetPid(), b.GetPid()))
	}
	// One that leads answers as a standby too.
	slices.SortFunc(present, func(a, b *pb.ServiceInstance) int {
		return cmp.Or(compare(a, b), cmp.Compare(b.GetRole(), a.GetRole()))
	})
	return &pb.ServicesResponse{Instances: slices.CompactFunc(present, func(a, b *pb.ServiceInstance) bool { return compare(a, b) == 0 })}, err
}
