package policy

// Fairness is the part of the policy about usage, shares and limits.
type Fairness struct{}
