package limits

import "github.com/ballast-sched/ballast/pkg/state"

// Withdraw calls OnFreed for the scopes of a step that was reserved in an earlier pass and will not be again.
func (l *Ledger) Withdraw(step *state.Step) {
	if l.active && l.OnFreed != nil {
		for _, shared := range l.bindStep(step).shared {
			l.OnFreed(shared.scope)
		}
	}
}
