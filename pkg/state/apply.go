package state

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// Apply changes the state by one event, which it keeps pointers into. An error means that the
// event does not follow from this state: the log is damaged, or was written by a later version.
func (s *State) Apply(event *pb.Event) error {
	s.Now = Time(event.GetTimeMs())
	switch fact := event.GetFact().(type) {
	case *pb.Event_JobSubmitted:
		return s.submit(fact.JobSubmitted)
	case *pb.Event_JobForgotten:
		return s.forget(JobID(fact.JobForgotten.GetJob()))
	case *pb.Event_StepStarted:
		return changeStep(s, fact.StepStarted, s.countAndStart, Waiting)
	case *pb.Event_StepStopping:
		return changeStep(s, fact.StepStopping, s.stop, Running, Suspended, Stopping)
	case *pb.Event_PartEnded:
		return changeStep(s, fact.PartEnded, endPart, Running, Suspended, Stopping)
	case *pb.Event_StepEnded:
		return changeStep(s, fact.StepEnded, s.end, Waiting, Running, Suspended, Stopping)
	case *pb.Event_StepRequeued:
		return changeStep(s, fact.StepRequeued, s.requeue, Running, Suspended, Stopping)
	case *pb.Event_StepAdjusted:
		return changeStep(s, fact.StepAdjusted, s.adjust, Waiting, Running, Suspended, Stopping)
	case *pb.Event_StepEdited:
		return changeStep(s, fact.StepEdited, s.edit, Waiting, Running, Suspended)
	case *pb.Event_StepSuspended:
		return changeStep(s, fact.StepSuspended, s.suspend, Running)
	case *pb.Event_StepResumed:
		return changeStep(s, fact.StepResumed, s.resume, Suspended)
	case *pb.Event_DependencyMet:
		return changeStep(s, fact.DependencyMet, s.meetDependency, Waiting)
	case *pb.Event_DispatcherStarted:
		s.takeOver(fact.DispatcherStarted)
		return nil
	case *pb.Event_CredentialChanged:
		s.changeCredential(fact.CredentialChanged)
		return nil
	case *pb.Event_EpochStarted:
		s.LastJob, s.LastRegistration = JobID(fact.EpochStarted.GetLastJob()), fact.EpochStarted.GetLastRegistration()
		return nil
	case *pb.Event_NodeRegistered:
		s.nodeChanged(s.register(fact.NodeRegistered))
		return nil
	case *pb.Event_NodeLost:
		return s.changeNode(fact.NodeLost.GetNode(), func(node *Node) {
			node.Link, node.LastContact = Lost, Time(fact.NodeLost.GetLastContactMs())
		})
	case *pb.Event_NodeModeSet:
		return s.changeNode(fact.NodeModeSet.GetNode(), func(node *Node) {
			node.Mode, node.Reason = fact.NodeModeSet.GetMode(), fact.NodeModeSet.GetReason()
		})
	case *pb.Event_NodeRemoved:
		return s.changeNode(fact.NodeRemoved.GetNode(), func(node *Node) {
			node.Removed, node.Mode, node.Reason = true, pb.NodeMode_NODE_MODE_UNSPECIFIED, ""
		})
	default:
		return s.changeRules(event)
	}
}

func (s *State) changeRules(event *pb.Event) error {
	switch fact := event.GetFact().(type) {
	case *pb.Event_PolicyApplied:
		parsed, err := policy.Parse(fact.PolicyApplied.GetToml())
		if err != nil {
			return err
		}
		s.Policy = parsed
		for _, node := range s.Nodes {
			node.Spec = parsed.Offer(node.Registered)
		}
	case *pb.Event_SchedulingPaused:
		if class := fact.SchedulingPaused.GetClass(); fact.SchedulingPaused.GetPaused() {
			s.Paused[class] = true
		} else {
			delete(s.Paused, class)
		}
	case *pb.Event_AccountChanged:
		if err := s.Accounts.Apply(fact.AccountChanged); err != nil {
			return err
		}
	case *pb.Event_UserFavored:
		s.addUser(fact.UserFavored.GetUser()).Favored = fact.UserFavored.GetFavored()
	default:
		return errors.New("an event of an unknown kind: the log was written by a later version of Ballast")
	}
	for _, observer := range s.observers {
		observer.RulesChanged()
	}
	return nil
}

func (s *State) takeOver(fact *pb.DispatcherStarted) {
	s.Cluster, s.Operator = fact.GetCluster(), fact.GetOperator()
	for _, node := range s.Nodes {
		if node.Link == Connected && !node.Removed {
			node.Link = Connecting
			s.nodeChanged(node)
		}
	}
}

func (s *State) register(fact *pb.NodeRegistered) *Node {
	name := fact.GetNode().GetName()
	node := s.nodes[name]
	if node == nil {
		node = &Node{Name: name, Index: len(s.Nodes)}
		s.nodes[name] = node
		s.Nodes = append(s.Nodes, node)
	}
	node.Registered, node.Spec = fact.GetNode(), s.Policy.Offer(fact.GetNode())
	node.Registration, node.Journal = fact.GetRegistration(), fact.GetJournal()
	node.Link, node.LastContact, node.Removed = Connected, 0, false
	s.LastRegistration = max(s.LastRegistration, node.Registration)
	if domain := node.Spec.GetDomain(); !slices.Contains(s.Domains, domain) {
		s.Domains = append(s.Domains, domain)
	}
	return node
}

func (s *State) changeNode(name string, change func(*Node)) error {
	node := s.Node(name)
	if node == nil {
		return fmt.Errorf("an event names node %q, which has not registered", name)
	}
	change(node)
	s.nodeChanged(node)
	return nil
}

func (s *State) nodeChanged(node *Node) {
	for _, observer := range s.observers {
		observer.NodeChanged(node)
	}
}
