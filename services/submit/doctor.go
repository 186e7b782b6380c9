package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	checkPatience = 4 * time.Second
	// maxSkew is what a clock may be off before jobs' times and charges mislead.
	maxSkew = 2 * time.Second
	// maxUnaccounted is well above what gathers between two of accounting's checkpoints on a busy cluster.
	maxUnaccounted = 100_000
)

// examination is one run of the doctor.
type examination struct {
	*service
	log  *joblog.Log
	user string
	// roll is called once, by whichever check needs it first.
	roll func() rollCall
}

// rollCall is who answered, and between which times.
type rollCall struct {
	present       []*pb.ServiceInstance
	before, after time.Time
}

func (s *service) callRoll() rollCall {
	before := time.Now()
	present, _ := s.conn.CallRoll() // with no answers, every service is reported missing
	return rollCall{present, before, time.Now()}
}

// findings gathers one check's.
type findings struct {
	subject string
	list    []*pb.Finding
}

func (f *findings) add(severity pb.Severity, remedy, format string, args ...any) {
	f.list = append(f.list, &pb.Finding{Subject: f.subject, Severity: severity, Text: fmt.Sprintf(format, args...), Remedy: remedy})
}

func (f *findings) fault(remedy, format string, args ...any) {
	f.add(pb.Severity_SEVERITY_FAULT, remedy, format, args...)
}

func (f *findings) warn(remedy, format string, args ...any) {
	f.add(pb.Severity_SEVERITY_WARNING, remedy, format, args...)
}

// otherwise says what is well, if nothing was found.
func (f *findings) otherwise(format string, args ...any) {
	if len(f.list) == 0 {
		f.add(pb.Severity_SEVERITY_UNSPECIFIED, "", format, args...)
	}
}

func (s *service) serveDoctor(ctx context.Context, log *joblog.Log) error {
	return bus.Serve(ctx, s.conn, api.Doctor, func(ctx context.Context, user string, _ *pb.DoctorRequest) (*pb.DoctorResponse, error) {
		var admin bool
		if s.replica.View(func(cluster *state.State) { admin = cluster.IsAdmin(user) }); !admin {
			return nil, pb.Denied.Errorf("only an admin may examine the cluster: `ballast why JOB` says why a job waits")
		}
		return (&examination{s, log, user, sync.OnceValue(s.callRoll)}).run(ctx), nil
	})
}

func (e *examination) run(ctx context.Context) *pb.DoctorResponse {
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	checks := []struct {
		findings
		run func(context.Context, *findings)
	}{
		{findings{subject: "bus"}, e.checkBus}, {findings{subject: "services"}, e.checkServices}, {findings{subject: "log"}, e.checkReaders},
		{findings{subject: "database"}, e.checkDatabase}, {findings{subject: "clocks"}, e.checkClocks}, {findings{subject: "nodes"}, e.checkNodes},
		{findings{subject: "mail"}, e.checkOutbox},
	}
	var running sync.WaitGroup
	for i := range checks {
		running.Go(func() { checks[i].run(ctx, &checks[i].findings) })
	}
	running.Wait()
	response := &pb.DoctorResponse{}
	for _, check := range checks {
		response.Findings = append(response.Findings, check.list...)
	}
	return response
}

func (e *examination) checkBus(ctx context.Context, f *findings) {
	copies, behind, err := e.log.Copies(ctx)
	if err != nil {
		f.fault("Start the bus servers that are down: most of them must be up.", "the job log has no leader: %v", err)
	}
	if len(behind) > 0 {
		f.warn("Start or reconnect them: the loss of another server would stop the cluster.", "the job log is not current on %s", some(behind))
	}
	if err := e.conn.CheckSync(); errors.Is(err, bus.ErrSyncUnknown) {
		f.warn("See that every server has sync_interval: always.", "%v", err)
	} else if err != nil {
		f.fault("Set sync_interval: always on them, or a power cut can lose jobs.", "%v", err)
	}
	f.otherwise("copies of the job log: %d, each synced on every write", copies)
}

func (e *examination) checkServices(_ context.Context, f *findings) {
	present := e.roll().present
	for _, needed := range []struct{ service, without string }{
		{"dispatcher", "no job is accepted or started"}, {"accounting", "the job log grows and shares go stale"}, {"notifier", "no mail or event is sent"},
	} {
		if !slices.ContainsFunc(present, func(i *pb.ServiceInstance) bool {
			return i.GetService() == needed.service && i.GetRole() != bus.Standby
		}) {
			f.fault("Start `ballastd "+needed.service+"`, or read its log.", "no %s is at work, so %s", needed.service, needed.without)
		}
	}
	f.otherwise("%d instances answer", len(present))
}

func (e *examination) checkReaders(ctx context.Context, f *findings) {
	position, err := e.replica.CatchUp(ctx)
	if err != nil {
		f.fault("If the bus is well, restart submit.", "submit cannot reach the log's end: %v", err)
		return
	}
	var domains []string
	e.replica.View(func(cluster *state.State) { domains = slices.Clone(cluster.Domains) })
	for _, domain := range domains {
		if _, err := bus.Call[*pb.ReasonsResponse](ctx, e.conn, bus.Scheduler(bus.Name(domain), bus.Reasons), &pb.ReasonsRequest{Position: uint64(position)}); err != nil {
			f.fault("Start `ballastd scheduler`, or read its log.", "no scheduler of domain %s is up to date, so nothing starts there", domain)
		}
	}
	if behind, err := e.log.Unaccounted(ctx); err == nil && behind > maxUnaccounted {
		f.warn("The log is not trimmed until it catches up: watch the bus's disks.", "accounting is %d messages behind", behind)
	}
	f.otherwise("submit and the schedulers have read it to its end, position %d", position)
}

func (e *examination) checkDatabase(ctx context.Context, f *findings) {
	// A report of usage writes what accounting holds back, and reads it again.
	if _, err := bus.CallAs(ctx, e.conn, e.user, api.Usage, &pb.UsageRequest{}); err != nil {
		f.fault("Check the database and accounting's log. Jobs run meanwhile, and no charge is lost.", "usage cannot be read: %v", err)
	}
	f.otherwise("it is up to date with the job log")
}

func (e *examination) checkClocks(_ context.Context, f *findings) {
	var off []string
	roll := e.roll()
	for _, instance := range roll.present {
		if clock := time.UnixMilli(instance.GetClockMs()); clock.Before(roll.before.Add(-maxSkew)) || clock.After(roll.after.Add(maxSkew)) {
			off = append(off, fmt.Sprintf("%s (%v)", instance.GetHost(), clock.Sub(roll.before).Round(time.Second)))
		}
	}
	e.beatsMutex.Lock()
	for node, skew := range e.skews {
		if skew.Abs() > maxSkew {
			off = append(off, fmt.Sprintf("%s (%v)", node, skew.Round(time.Second)))
		}
	}
	e.beatsMutex.Unlock()
	if slices.Sort(off); len(off) > 0 {
		f.warn("Run NTP on every host. No job is at risk, but times and charges are off.", "clocks differ from this submit's on %s", some(slices.Compact(off)))
	}
	f.otherwise("all within %v", maxSkew)
}

func (e *examination) checkNodes(_ context.Context, f *findings) {
	var open int
	var silent, drained []string
	e.replica.View(func(cluster *state.State) {
		for _, node := range cluster.Nodes {
			switch {
			case node.Removed:
			case node.Open():
				open++
			case node.Mode == pb.NodeMode_NODE_MODE_UNSPECIFIED:
				silent = append(silent, fmt.Sprintf("%s (%d steps)", node.Name, len(node.Parts)))
			default:
				drained = append(drained, fmt.Sprintf("%s (%s)", node.Name, cmp.Or(node.Reason, "no reason given")))
			}
		}
	})
	if len(silent) > 0 {
		f.fault("Start their agents. If one is dead, `ballast node down NODE` requeues its steps.", "no agent is heard from on %s", some(silent))
	}
	if len(drained) > 0 {
		f.warn("Mend the cause, then `ballast node resume NODE`.", "out of service: %s", some(drained))
	}
	if open == 0 && len(f.list) == 0 {
		f.fault("Run `ballastd join` or `ballastd node-agent` on a compute host.", "there are none")
	}
	f.otherwise("%d in service", open)
}

func (e *examination) checkOutbox(ctx context.Context, f *findings) {
	outbox, err := bus.CallAs(ctx, e.conn, e.user, api.Outbox, &pb.OutboxRequest{})
	if err != nil {
		f.warn("Start `ballastd notifier`, or read its log.", "the outbox cannot be read")
	}
	for _, to := range outbox.GetDestinations() {
		if to.GetError() != "" {
			f.warn("Check "+to.GetAddress()+". They are retried.", "%d deliveries wait for %s: %s", to.GetWaiting(), to.GetName(), to.GetError())
		}
	}
	if len(outbox.GetUndelivered()) > 0 {
		f.warn("`ballast outbox` lists them, and can send them again.", "some deliveries were given up on")
	}
	f.otherwise("%d destinations, none failing", len(outbox.GetDestinations()))
}

func some(names []string) string {
	const shown = 10
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
