package dispatcher

import (
	"context"
	"log/slog"
	"os/exec"
	"time"

	"github.com/ballast-sched/ballast/pkg/rules"
	"github.com/ballast-sched/ballast/pkg/state"
)

const fenceTimeout = 5 * time.Minute

// fence runs the site's command, if it has one, to make sure that a lost node is dead.
func (t *term) fence(ctx context.Context, lost rules.LostNode) {
	slog.Warn("a node with jobs on it has gone silent", "node", lost.Name)
	if t.config.FenceCommand == "" {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, fenceTimeout)
	defer cancel()
	command := exec.CommandContext(bounded, t.config.FenceCommand, lost.Name)
	command.WaitDelay = time.Second
	if output, err := command.CombinedOutput(); err != nil {
		slog.Error("fencing failed, so the node's jobs are not requeued", "node", lost.Name, "error", err, "output", string(output))
		return
	}
	t.queue(ctx, func(now state.Time) { t.rules.Fenced(now, lost) })
}
