package faultsim

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

type attempt struct {
	step   state.StepID
	number uint32
}

func attemptOf(wire *pb.Attempt) attempt { return attempt{state.StepIDOf(wire), wire.GetAttempt()} }

func (a attempt) wire() *pb.Attempt {
	return &pb.Attempt{Job: uint64(a.step.Job), Step: a.step.Step, Attempt: a.number}
}

type process struct {
	script, stopping bool
	// result is nil while it runs.
	result *pb.Result
}

// agent follows node.proto, as the node agent does.
type agent struct {
	*world
	name, domain string
	clockOff     state.Duration
	// cutOffUntil is when it can send again.
	cutOffUntil state.Time

	registration, sequence, replaces uint64
	// call numbers its calls to register: only the answer to the last is heard.
	call    int
	journal map[attempt]*process
	started map[attempt]bool
	// early are the orders that came while it was registering.
	early []*pb.Orders
}

func newAgent(w *world, name, domain string) *agent {
	return &agent{world: w, name: name, domain: domain, clockOff: w.skew(), journal: map[attempt]*process{}, started: map[attempt]bool{}}
}

func (a *agent) held() []attempt {
	return slices.SortedFunc(maps.Keys(a.journal), func(x, y attempt) int { return cmp.Or(x.step.Compare(y.step), cmp.Compare(x.number, y.number)) })
}

func (a *agent) step() {
	a.runProcesses()
	switch {
	case a.fault(150):
		a.cutOffUntil = a.now.Add(15 * state.Second)
	case a.fault(40): // the agent restarts
		a.registration, a.replaces = 0, 0
		a.call++
	case a.now < a.cutOffUntil:
	case a.registration == 0:
		if a.IntN(2) == 0 {
			a.register()
		}
	case a.IntN(2) == 0:
		a.heartbeat()
	default:
		a.report()
	}
}

func (a *agent) runProcesses() {
	reboot := a.fault(300)
	for _, id := range a.held() {
		switch p := a.journal[id]; {
		case p.result != nil:
		case reboot:
			p.result = &pb.Result{Outcome: pb.Outcome_OUTCOME_LOST}
		case (p.script || p.stopping) && a.IntN(12) == 0:
			outcome := pick(a.world, []pb.Outcome{pb.Outcome_OUTCOME_COMPLETED, pb.Outcome_OUTCOME_COMPLETED, pb.Outcome_OUTCOME_FAILED})
			p.result = &pb.Result{Outcome: outcome, EndedMs: int64(a.now.Add(a.clockOff))}
		}
	}
}

func (a *agent) register() {
	a.call++
	call, request := a.call, &pb.RegisterRequest{Node: &pb.NodeSpec{Name: a.name, Domain: a.domain, Cpus: nodeCPUs, MemoryMb: 1000}, Journal: a.name}
	request.Replaces = a.replaces
	for _, id := range a.held() {
		request.Held = append(request.Held, id.wire())
	}
	a.ask(true, func(d *dispatcher) func() {
		response, err := d.rules.Register(d.clock(), request)
		a.must(err)
		return func() {
			if call != a.call {
				return
			}
			a.call++
			a.registration, a.sequence = response.GetRegistration(), 0
			a.replaces = max(a.registration, response.GetCurrent())
			for _, stray := range response.GetStrays() {
				a.reached["strays"]++
				delete(a.journal, attemptOf(stray))
			}
			early := a.early
			for _, orders := range early {
				a.take(orders)
			}
			a.early = nil
		}
	})
}

func (a *agent) heartbeat() {
	request := &pb.HeartbeatRequest{Node: a.name, Registration: a.registration}
	a.ask(false, func(d *dispatcher) func() {
		response := d.rules.Heartbeat(d.clock(), request)
		return func() {
			if a.registration == request.GetRegistration() && (response.GetRegistration() != a.registration || response.GetSequence() > a.sequence) {
				a.registration = 0
			}
		}
	})
}

func (a *agent) report() {
	request := &pb.ReportRequest{Node: a.name}
	for _, id := range a.held() {
		if result := a.journal[id].result; result != nil {
			request.Reports = append(request.Reports, &pb.Report{Attempt: id.wire(), Result: result})
		}
	}
	if len(request.GetReports()) == 0 {
		return
	}
	a.ask(true, func(d *dispatcher) func() {
		d.rules.Report(d.clock(), request)
		return func() {
			for _, report := range request.GetReports() {
				delete(a.journal, attemptOf(report.GetAttempt()))
			}
		}
	})
}

func (a *agent) take(orders *pb.Orders) {
	if a.registration == 0 {
		a.early = append(a.early, orders)
	}
	if orders.GetRegistration() != a.registration || orders.GetSequence() <= a.sequence {
		return
	}
	if a.sequence++; orders.GetSequence() != a.sequence {
		a.registration = 0
		return
	}
	for _, order := range orders.GetOrders() {
		id := attemptOf(order.GetAttempt())
		if start := order.GetStart(); start != nil {
			if a.started[id] || len(orders.GetBlobs()) == 0 {
				a.fail("%v is started twice on %s, or without its script", id, a.name)
			}
			a.started[id], a.journal[id] = true, &process{script: start.GetShares()[0].GetNode() == a.name}
			a.reached["parallel start"] += len(start.GetShares()) - 1
		} else if p := a.journal[id]; p != nil && order.GetStop() != nil {
			p.stopping = true
		}
	}
}
