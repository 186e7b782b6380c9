package events

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type watch struct {
	request *pb.EventsRequest
	asJSON  bool
	// unended holds the jobs named that are still to end, and hideEnds says that their ends were asked for only to know that.
	unended  map[uint64]bool
	hideEnds bool
}

func watchCommand() *cobra.Command {
	w := &watch{request: &pb.EventsRequest{}, unended: map[uint64]bool{}}
	var after uint64
	var since string
	command := &cobra.Command{
		Use:   "watch [ID...]",
		Short: "Follow the events of your jobs",
		Long: fmt.Sprintf("Prints your jobs' events from now on, until interrupted. With ids it prints those jobs' events\n"+
			"from their submit, and returns when they have ended.\n\nThe types of event: %s.", strings.Trim(fmt.Sprint(api.EventTypes()), "[]")),
		Example: `  ballast watch
  ballast watch 41
  ballast watch --since 2h --no-follow --type job.ended
  ballast watch --json --after 1207003`,
		RunE: func(command *cobra.Command, ids []string) (err error) {
			if command.Flags().Changed("after") {
				w.request.After = &after
			}
			if w.request.SinceMs, err = readSince(since, time.Now()); err != nil {
				return err
			}
			cluster := client.Default()
			if err := w.findJobs(command.Context(), cluster, ids); err != nil {
				return err
			}
			return w.follow(command.Context(), cluster)
		},
	}
	flags := command.Flags()
	flags.StringSliceVarP(&w.request.Types, "type", "t", nil, "only these types of event, such as job.ended, or step for all that begin so")
	flags.StringSliceVarP(&w.request.Users, "user", "u", nil, "these users' events (admins only)")
	flags.BoolVarP(&w.request.AllUsers, "all", "a", false, "every user's events (admins only)")
	flags.Uint64Var(&after, "after", 0, "begin after the event with this id; 0 for the oldest kept")
	flags.StringVar(&since, "since", "", "begin this long ago (90m, 2h), or at this time (2027-01-31, 2027-01-31T08:00)")
	flags.BoolVar(&w.request.NoWait, "no-follow", false, "print what has happened, and return")
	flags.BoolVar(&w.asJSON, "json", false, "print CloudEvents, one a line")
	return command
}

func readSince(text string, now time.Time) (ms int64, err error) {
	if text == "" {
		return 0, nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago).UnixMilli(), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return max(at.UnixMilli(), 1), nil
		}
	}
	return 0, fmt.Errorf("--since %s is not a time: write a length such as 90m or 48h, or a date such as 2027-01-31 or 2027-01-31T08:00", jobfile.Quote(text))
}

// findJobs narrows the request to the jobs named: their owners, and the time since the first was submitted.
func (w *watch) findJobs(ctx context.Context, cluster *client.Client, ids []string) error {
	refs, err := cli.JobRefs(ids)
	if err != nil {
		return err
	}
	request := w.request
	given := request.After != nil || request.GetSinceMs() != 0
	if len(refs) == 0 && !given && request.GetNoWait() {
		request.After = new(uint64(0))
	}
	for _, ref := range refs {
		job, live, err := lookUp(ctx, cluster, ref.GetJob())
		if err != nil {
			return err
		}
		request.Jobs, request.Users = append(request.Jobs, job.GetId()), append(request.Users, job.GetUser())
		if !given && (request.GetSinceMs() == 0 || job.GetSubmittedMs() < request.GetSinceMs()) {
			request.SinceMs = job.GetSubmittedMs()
		}
		// The end of a job that has only just ended is still on its way to the feed.
		if live || !given && time.Since(time.UnixMilli(job.GetSteps()[0].GetEndedMs())) < time.Minute {
			w.unended[job.GetId()] = true
		}
	}
	request.NoWait = request.GetNoWait() || len(refs) > 0 && len(w.unended) == 0
	w.hideEnds = len(w.unended) > 0 && len(request.GetTypes()) > 0 && !slices.ContainsFunc(request.GetTypes(), func(name string) bool {
		name = strings.TrimPrefix(strings.ToLower(name), api.EventTypePrefix)
		return name == "job" || name == string(api.JobEnded)
	})
	if w.hideEnds {
		request.Types = append(request.Types, string(api.JobEnded))
	}
	return nil
}

func lookUp(ctx context.Context, cluster *client.Client, id uint64) (job *pb.JobInfo, live bool, err error) {
	request := &pb.JobsRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{{Job: id}}}}
	for step, err := range cluster.Steps(ctx, request) {
		return step.Job, true, err
	}
	for step, err := range cli.EveryStep(ctx, cluster, request) {
		return step.Job, false, err
	}
	return nil, false, cli.Missing(request.GetSelection().GetJobs(), nil)
}

func (w *watch) follow(ctx context.Context, cluster *client.Client) error {
	out := cli.Stdout()
	for page, err := range cluster.Events(ctx, w.request) {
		if err != nil {
			return err
		}
		if page.GetMissed() {
			cli.Notef("ballast", "the feed no longer holds the earliest of these events, and goes on from the oldest that it does")
		}
		awaited := len(w.unended) > 0
		for _, event := range page.GetEvents() {
			if typeOf(event) == api.JobEnded {
				if delete(w.unended, event.GetData().GetJob()); w.hideEnds {
					continue
				}
			}
			line, err := w.format(event)
			if err != nil {
				return err
			}
			_, _ = out.Write(append(line, '\n')) // Flush reports it
		}
		if err := out.Flush(); err != nil || awaited && len(w.unended) == 0 {
			return err
		}
	}
	return nil
}

func typeOf(event *pb.CloudEvent) api.EventType {
	return api.EventType(strings.TrimPrefix(event.GetType(), api.EventTypePrefix))
}

func (w *watch) format(event *pb.CloudEvent) ([]byte, error) {
	if w.asJSON {
		return api.Marshal("application/json", event)
	}
	at, err := time.Parse(time.RFC3339, event.GetTime())
	line := cli.AppendCell(nil, at.Local().Format(time.DateTime), 21)
	line = cli.AppendCell(line, string(typeOf(event)), 17)
	line = cli.AppendCell(line, event.GetSubject()+" ", 11)
	if w.request.GetAllUsers() || len(w.request.GetUsers()) > len(w.request.GetJobs()) {
		line = cli.AppendCell(line, event.GetData().GetUser()+" ", 11)
	}
	return []byte(strings.TrimRight(string(line)+cli.Text(strings.Join(details(event), ", ")), " ")), err
}

func details(event *pb.CloudEvent) (parts []string) {
	data := event.GetData()
	switch typeOf(event) {
	case api.JobSubmitted:
		parts = append(parts, data.GetJobName())
	case api.JobRefused:
		parts = append(parts, data.GetIdempotencyKey(), data.GetError().GetMessage())
	case api.StepStarted:
		parts = append(parts, "on "+strings.Join(data.GetNodes(), " "))
	case api.AccountStanding:
		parts = append(parts, map[pb.Standing]string{
			pb.Standing_STANDING_UNSPECIFIED: "in good standing", pb.Standing_STANDING_OVERDRAWN: "overdrawn", pb.Standing_STANDING_SUSPENDED: "suspended",
		}[data.GetStanding()])
	case api.FeedGap:
		parts = append(parts, "events since "+time.UnixMilli(data.GetGapFromMs()).Format(time.DateTime)+" may be missing")
	}
	if typeOf(event) == api.JobEnded && data.GetSteps() > 1 {
		for _, count := range data.GetOutcomes() {
			parts = append(parts, fmt.Sprint(count.GetSteps(), " ", cli.Outcome(count.GetOutcome())))
		}
		return parts
	}
	if result := data.GetResult(); result != nil {
		if parts = append(parts, cli.Outcome(result.GetOutcome())); result.GetExitCode() != 0 {
			parts = append(parts, fmt.Sprint("exit code ", result.GetExitCode()))
		}
		parts = append(parts, result.GetMessage())
	}
	if data.GetSteps() > 1 {
		parts = append(parts, fmt.Sprint(data.GetSteps(), " steps"))
	}
	return slices.DeleteFunc(parts, func(part string) bool { return part == "" })
}
