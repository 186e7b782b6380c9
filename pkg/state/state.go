// Package state is the cluster as the job log describes it. Apply is the only way it changes, in
// every replica, in recovery and in the simulator. It does no I/O and has no clock or lock.
//
// Callers read the exported fields and change none of them, but for the Slot fields. The messages
// that the state points to are never changed, so they may be read after its lock is released.
package state

import (
	"iter"
	"slices"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// Observer is told of each change just after it is made.
type Observer interface {
	// StepChanged is called with the step as it now is and as it was. A new step was Absent.
	// The run in `was` is shared with the step, not a copy, and `was` is valid during the call only.
	StepChanged(step, was *Step)
	// NodeChanged is called when a node's spec, link or mode changes, or it is removed; not for its usage.
	NodeChanged(node *Node)
	// RulesChanged is called when the policy, the accounts, a pause or a favoured user changes.
	RulesChanged()
}

// Options choose what a state keeps.
type Options struct {
	// KeepBlobs keeps scripts and environments, which only the dispatcher needs.
	KeepBlobs bool
}

// State is every job that is live or lately ended, and every node.
type State struct {
	// Now is the time of the last event.
	Now     Time
	Cluster string
	// Operator is the user that the dispatcher runs as.
	Operator string
	LastJob  JobID
	// LastRegistration is the greatest registration given to a node.
	LastRegistration uint64
	Policy           *policy.Policy
	Accounts         *accounts.Book
	// Paused holds the paused classes; the empty name stands for all scheduling.
	Paused map[string]bool
	// Nodes are in the order they first registered. A removed node keeps its place, for when it returns.
	Nodes []*Node
	// Domains are all that a node has named, in the order they first were.
	Domains []string
	Users   []*User
	// Licences are the cluster-wide counters in use.
	Licences Counters
	// Credentials are by id. Each is replaced when it changes, never changed in place.
	Credentials map[string]*pb.Credential
	// LiveSteps and EndedSteps count the steps in the state.
	LiveSteps, EndedSteps int

	observers []Observer
	was       Step // handed to observers; kept here so that it is not allocated for each event
	jobCount  int
	inOrder   []*Job  // by id, with forgotten jobs until they are half of it
	ids       []JobID // of inOrder
	ended     []*Job  // as they ended
	nodes     map[string]*Node
	users     map[string]*User
	shapes    map[string]*Shape
	keyBuffer []byte
	blobs     map[string]*blob
}

// New returns the state of an empty log.
func New(options Options) *State {
	s := &State{
		Policy:      policy.Default(),
		Accounts:    accounts.NewBook(),
		Credentials: map[string]*pb.Credential{},
		Paused:      map[string]bool{},
		nodes:       map[string]*Node{},
		users:       map[string]*User{},
		shapes:      map[string]*Shape{},
	}
	if options.KeepBlobs {
		s.blobs = map[string]*blob{}
	}
	return s
}

// Observe adds an observer of later changes.
func (s *State) Observe(observer Observer) { s.observers = append(s.observers, observer) }

// Job returns a job, or nil.
func (s *State) Job(id JobID) *Job {
	if place := s.placeOf(id); place < len(s.inOrder) && s.ids[place] == id && !s.inOrder[place].forgotten {
		return s.inOrder[place]
	}
	return nil
}

// Step returns a step, or nil.
func (s *State) Step(id StepID) *Step {
	if job := s.Job(id.Job); job != nil && int(id.Step) < len(job.Steps) {
		return &job.Steps[id.Step]
	}
	return nil
}

// Jobs yields the jobs numbered from or higher, in order.
func (s *State) Jobs(from JobID) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for _, job := range s.inOrder[s.placeOf(from):] {
			if !job.forgotten && !yield(job) {
				return
			}
		}
	}
}

// JobsBefore yields the jobs numbered below id, the latest first.
func (s *State) JobsBefore(id JobID) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for _, job := range slices.Backward(s.inOrder[:s.placeOf(id)]) {
			if !job.forgotten && !yield(job) {
				return
			}
		}
	}
}

func (s *State) placeOf(id JobID) int {
	// Numbers are given in a row, so a recent job's place follows from its number.
	if back := uint64(s.LastJob - id); back < uint64(len(s.ids)) && s.ids[len(s.ids)-1-int(back)] == id {
		return len(s.ids) - 1 - int(back)
	}
	place, _ := slices.BinarySearch(s.ids, id)
	return place
}

// Live yields the steps that have not ended, in order.
func (s *State) Live() iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		for job := range s.Jobs(0) {
			for i := 0; job.Live > 0 && i < len(job.Steps); i++ {
				if step := &job.Steps[i]; step.Phase != Ended && !yield(step) {
					return
				}
			}
		}
	}
}

// OldestEnded returns the job that has been ended for longest, or nil.
func (s *State) OldestEnded() *Job {
	if len(s.ended) == 0 {
		return nil
	}
	return s.ended[0]
}

// JobByKey returns the job that a user submitted with an idempotency key, or nil.
func (s *State) JobByKey(user, key string) *Job {
	if known := s.users[user]; known != nil {
		return known.byKey[key]
	}
	return nil
}

// Node returns a node that has not been removed, or nil.
func (s *State) Node(name string) *Node {
	if node := s.nodes[name]; node != nil && !node.Removed {
		return node
	}
	return nil
}

// User returns a user, or nil.
func (s *State) User(name string) *User { return s.users[name] }

// IsAdmin says whether a user may act on any job and on the cluster.
func (s *State) IsAdmin(user string) bool { return user == s.Operator || s.Policy.IsAdmin(user) }

// IsPaused says whether a class may start nothing.
func (s *State) IsPaused(class string) bool {
	return len(s.Paused) > 0 && (s.Paused[""] || s.Paused[class])
}

func (s *State) addUser(name string) *User {
	user := s.users[name]
	if user == nil {
		user = &User{Name: name, Index: len(s.Users), byKey: map[string]*Job{}}
		s.users[name] = user
		s.Users = append(s.Users, user)
	}
	return user
}
