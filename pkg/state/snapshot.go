package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// Snapshot describes the state. It shares only messages that never change,
// so it can be encoded while the state moves on.
func (s *State) Snapshot() (*pb.SnapshotHead, []*pb.SnapshotJob) {
	head := &pb.SnapshotHead{
		TimeMs: int64(s.Now), Cluster: s.Cluster, Operator: s.Operator,
		LastJob: uint64(s.LastJob), LastRegistration: s.LastRegistration,
		Policy: s.Policy.Text, PausedClasses: slices.Sorted(maps.Keys(s.Paused)), Jobs: uint64(s.jobCount),
		Accounts: s.Accounts.Save(), Credentials: s.AllCredentials(),
	}
	for _, user := range s.Users {
		head.Users = append(head.Users, &pb.SnapshotUser{
			Name: user.Name, Favored: user.Favored, LastRunsMs: []int64{int64(user.LastRuns[0]), int64(user.LastRuns[1])},
		})
	}
	for _, node := range s.Nodes {
		if !node.Removed {
			head.Nodes = append(head.Nodes, &pb.SnapshotNode{
				Registered: &pb.NodeRegistered{Node: node.Registered, Registration: node.Registration, Journal: node.Journal},
				Link:       uint32(node.Link), LastContactMs: int64(node.LastContact), Mode: node.Mode, Reason: node.Reason,
			})
		}
	}
	jobs := make([]*pb.SnapshotJob, 0, s.jobCount)
	brought := map[*pb.Blob]bool{}
	for job := range s.Jobs(0) {
		saved := saveJob(job)
		if job.Live > 0 && len(brought) < len(s.blobs) {
			saved.Blobs = s.blobsNotYet(brought, job.Record)
		}
		jobs = append(jobs, saved)
	}
	return head, jobs
}

func saveJob(job *Job) *pb.SnapshotJob {
	saved := &pb.SnapshotJob{Record: job.Record, SubmittedMs: int64(job.Submitted), EndedMs: int64(job.Ended)}
	steps := job.Steps
	for _, submitted := range job.Spec().GetSteps() {
		count := job.Spec().StepsOf(submitted)
		for i := range count {
			if steps[i].Revision > 0 {
				saved.Steps = append(saved.Steps, saveStep(&steps[i], submitted))
			}
		}
		steps = steps[count:]
	}
	return saved
}

func saveStep(step *Step, submitted *pb.StepSpec) *pb.SnapshotStep {
	saved := &pb.SnapshotStep{
		Index: step.Index, Revision: step.Revision, Attempt: step.Attempt, Phase: uint32(step.Phase),
		Controls: step.Controls, AwaitsDependency: step.AwaitsDependency, EligibleMs: int64(step.Eligible),
		Result: step.Result, EndedMs: int64(step.Ended),
	}
	if step.Spec != submitted {
		saved.Spec = step.Spec
	}
	if run := step.Run; run != nil {
		saved.Run = &pb.SnapshotRun{
			Start: run.Start, StartedMs: int64(run.Started), Result: run.Result, Stop: run.Stop, StoppingMs: int64(run.Stopping),
			SuspendedMs: int64(run.Suspended), SuspendedForMs: int64(run.SuspendedFor), ConcludedMs: int64(run.Concluded),
		}
		if run.Suspended != 0 {
			saved.Run.SuspendedBy = run.SuspendedBy.Ref()
		}
		for _, part := range run.Parts {
			if part.Ended && step.Phase.Active() {
				saved.Run.EndedParts = append(saved.Run.EndedParts, part.Share.GetNode())
			}
		}
	}
	return saved
}

// Restore rebuilds a state from a snapshot, whose jobs it reads one by one from next.
func Restore(options Options, head *pb.SnapshotHead, next func() (*pb.SnapshotJob, error)) (*State, error) {
	s := New(options)
	s.Now, s.Cluster, s.Operator = Time(head.GetTimeMs()), head.GetCluster(), head.GetOperator()
	s.LastJob, s.LastRegistration = JobID(head.GetLastJob()), head.GetLastRegistration()
	s.Accounts = accounts.Restore(head.GetAccounts())
	var err error
	if s.Policy, err = policy.Parse(head.GetPolicy()); err != nil {
		return nil, err
	}
	for _, credential := range head.GetCredentials() {
		s.Credentials[credential.GetId()] = credential
	}
	for _, class := range head.GetPausedClasses() {
		s.Paused[class] = true
	}
	for _, saved := range head.GetUsers() {
		user := s.addUser(saved.GetName())
		user.Favored = saved.GetFavored()
		for i := range min(len(saved.GetLastRunsMs()), len(user.LastRuns)) {
			user.LastRuns[i] = Duration(saved.GetLastRunsMs()[i])
		}
	}
	for _, saved := range head.GetNodes() {
		node := s.register(saved.GetRegistered())
		node.Link, node.LastContact = Link(saved.GetLink()), Time(saved.GetLastContactMs())
		node.Mode, node.Reason = saved.GetMode(), saved.GetReason()
	}
	for range head.GetJobs() {
		saved, err := next()
		if err != nil {
			return nil, err
		}
		if err := s.restoreJob(saved); err != nil {
			return nil, fmt.Errorf("job %d: %w", saved.GetRecord().GetId(), err)
		}
	}
	slices.SortStableFunc(s.ended, func(a, b *Job) int { return cmp.Compare(a.Ended, b.Ended) })
	return s, nil
}

func (s *State) restoreJob(saved *pb.SnapshotJob) error {
	job := s.addJob(saved.GetRecord(), Time(saved.GetSubmittedMs()))
	s.keepBlobs(job.Record, saved.GetBlobs())
	for _, changed := range saved.GetSteps() {
		if int(changed.GetIndex()) >= len(job.Steps) {
			return fmt.Errorf("it has no step %d", changed.GetIndex())
		}
		if err := s.restoreStep(&job.Steps[changed.GetIndex()], changed); err != nil {
			return err
		}
	}
	job.Ended = Time(saved.GetEndedMs())
	return nil
}

func (s *State) restoreStep(step *Step, saved *pb.SnapshotStep) error {
	phase := Phase(saved.GetPhase())
	if saved.GetSpec() != nil {
		s.setSpec(step, saved.GetSpec())
	}
	if saved.GetRun() != nil {
		if err := s.restoreRun(step, saved.GetRun(), phase); err != nil {
			return err
		}
	}
	step.Phase, step.Revision, step.Attempt = phase, saved.GetRevision(), saved.GetAttempt()
	step.Controls, step.AwaitsDependency = saved.GetControls(), saved.GetAwaitsDependency()
	step.Eligible, step.Result, step.Ended = Time(saved.GetEligibleMs()), saved.GetResult(), Time(saved.GetEndedMs())
	if phase == Ended {
		s.countEnded(step)
	}
	return nil
}

func (s *State) restoreRun(step *Step, saved *pb.SnapshotRun, phase Phase) error {
	if !phase.Active() {
		step.Run = &Run{Start: saved.GetStart()} // without parts: its nodes may be gone
	} else if err := s.start(step, saved.GetStart()); err != nil {
		return err
	}
	run := step.Run
	run.Started, run.Concluded, run.Result = Time(saved.GetStartedMs()), Time(saved.GetConcludedMs()), saved.GetResult()
	run.Stop, run.Stopping = saved.GetStop(), Time(saved.GetStoppingMs())
	run.SuspendedFor, run.SuspendedBy = Duration(saved.GetSuspendedForMs()), StepIDOf(saved.GetSuspendedBy())
	if saved.GetSuspendedMs() != 0 {
		giveUpCPUs(run, Time(saved.GetSuspendedMs()))
	}
	for _, node := range saved.GetEndedParts() {
		if err := endPart(step, &pb.PartEnded{Node: node}); err != nil {
			return err
		}
	}
	return nil
}
