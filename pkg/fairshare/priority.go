package fairshare

import (
	"math"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Job is what a waiting step's priority depends on.
type Job struct {
	Request     *pb.Request
	Nodes, CPUs int64
	// Age is how long it has been eligible.
	Age state.Duration
	// LastRuns are its user's.
	LastRuns [2]state.Duration
	Standing
}

// Standing is where a user stands in an account.
type Standing struct {
	Factor float64
	// Contended is set while most users have a standing queue.
	Contended bool
}

// PredictedArea is the step's, in CPUs times seconds.
func (j *Job) PredictedArea() float64 {
	return PredictedArea(j.CPUs, state.Seconds(j.Request.GetWallLimitS()), j.LastRuns)
}

// PredictedArea is CPUs times seconds, guessing the run time as the mean of the user's last two.
func PredictedArea(cpus int64, limit state.Duration, lastRuns [2]state.Duration) float64 {
	if lastRuns[1] > 0 {
		limit = min(limit, (lastRuns[0]+lastRuns[1])/2)
	}
	return float64(cpus) * float64(max(limit, state.Second)) / float64(state.Second)
}

// Terms are the weighted parts of a priority. A larger sum runs sooner.
type Terms struct{ Age, Size, Length, Predicted, QOS, Class, Fairshare float64 }

// Sum is the priority.
func (t Terms) Sum() float64 {
	return t.Age + t.Size + t.Length + t.Predicted + t.QOS + t.Class + t.Fairshare
}

// Ranker weighs steps under one policy on a cluster of one size.
type Ranker struct {
	policy           *policy.Policy
	nodes, cpus      float64
	topQOS, topClass float64
}

// NewRanker returns a ranker.
func NewRanker(p *policy.Policy, clusterNodes, clusterCPUs int64) *Ranker {
	r := &Ranker{policy: p, nodes: float64(max(clusterNodes, 1)), cpus: float64(max(clusterCPUs, 1)), topQOS: 1, topClass: 1}
	for _, qos := range p.QOS {
		r.topQOS = max(r.topQOS, float64(qos.Priority))
	}
	for _, class := range p.Classes {
		r.topClass = max(r.topClass, float64(class.Priority))
	}
	return r
}

// RankerOf returns the ranker of a state's policy and nodes.
func RankerOf(s *state.State) *Ranker {
	var nodes, cpus int64
	for _, node := range s.Nodes {
		if !node.Removed {
			nodes, cpus = nodes+1, cpus+int64(node.Spec.GetCpus())
		}
	}
	return NewRanker(s.Policy, nodes, cpus)
}

const (
	// The predicted factor reaches 0 at 10^12 CPU seconds.
	logLargestArea = 12 * math.Ln10
	// tieBreak scales a term down to where it only orders the steps of equal rank.
	tieBreak = 1e-6
)

// Terms weighs a step.
func (r *Ranker) Terms(job Job) Terms {
	terms, changing := r.Fixed(&job), r.Changing(max(job.Age, 0), job.PredictedArea(), job.Standing)
	terms.Age, terms.Predicted, terms.Fairshare = changing.Age, changing.Predicted, changing.Fairshare
	return terms
}

// Changing returns the terms that can change while a step waits. The age may be negative, so that
// steps can be compared by their ages at any one moment in the past.
func (r *Ranker) Changing(age state.Duration, area float64, standing Standing) Terms {
	weights := &r.policy.Priority
	terms := Terms{
		Age:       weights.Age * min(float64(age)/float64(weights.MaxAge.Std().Milliseconds()), 1),
		Predicted: weights.Predicted * factor(math.Log(area)/logLargestArea, true),
		Fairshare: weights.Fairshare * standing.Factor,
	}
	if standing.Contended && weights.Predicted > 0 && weights.Fairshare > 0 {
		// Either would let a user buy a larger share: by queueing more, or by running short jobs.
		terms.Age, terms.Predicted = terms.Age*tieBreak, terms.Predicted*tieBreak
	}
	return terms
}

// Fixed returns the terms that depend on the request alone.
func (r *Ranker) Fixed(job *Job) Terms {
	weights := &r.policy.Priority
	terms := Terms{
		Size:   weights.Size * factor((float64(job.Nodes)/r.nodes+float64(job.CPUs)/r.cpus)/2, weights.FavorSmall),
		Length: weights.Length * factor(float64(job.Request.GetWallLimitS())/weights.MaxLength.Std().Seconds(), weights.FavorShort),
	}
	if qos := r.policy.QOS[job.Request.GetQos()]; qos != nil {
		terms.QOS = weights.QOS * factor(float64(qos.Priority)/r.topQOS, false)
	}
	if class := r.policy.Classes[job.Request.GetClass()]; class != nil {
		terms.Class = weights.Class * factor(float64(class.Priority)/r.topClass, false)
	}
	return terms
}

func factor(ratio float64, reversed bool) float64 {
	if ratio = min(max(ratio, 0), 1); reversed {
		return 1 - ratio
	}
	return ratio
}
