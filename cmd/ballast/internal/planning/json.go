package planning

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
)

// outlookJSON is what why and showstart tell programs about a step.
type outlookJSON struct {
	ID    string `json:"id"`
	State string `json:"state"`
	// Reason is in words, and Cause has its code and numbers.
	Reason    *string         `json:"reason"`
	Cause     json.RawMessage `json:"cause"`
	Start     *time.Time      `json:"estimated_start"`
	NotBefore *time.Time      `json:"not_before"`
	Nodes     []string        `json:"estimated_nodes"`
	Advice    []string        `json:"advice"`
}

func printJSON(steps []outlook) error {
	array := cli.NewJSONArray()
	for _, step := range steps {
		element := outlookJSON{
			ID: cli.StepID(step.Step), State: cli.State(step.Step), Reason: cli.OrNull(cli.Why(step.Step)),
			Start: cli.Instant(step.estimate.GetStartMs()), NotBefore: cli.Instant(step.estimate.GetNotBeforeMs()),
			Nodes: append([]string{}, step.estimate.GetNodes()...), Advice: []string{},
		}
		for _, advice := range step.estimate.GetAdvice() {
			element.Advice = append(element.Advice, advice.GetText())
		}
		var err error
		if step.Reason != nil {
			element.Cause, err = api.Marshal("application/json", step.Reason)
		}
		if err = errors.Join(err, array.Add(element)); err != nil {
			return err
		}
	}
	return array.Close()
}
