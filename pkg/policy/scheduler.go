package policy

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Scheduler chooses how steps are matched to nodes.
type Scheduler struct {
	Order          Order    `toml:"order"`
	Backfill       Backfill `toml:"backfill"`
	BackfillMetric Metric   `toml:"backfill_metric"`
	// ReservationDepth is how many blocked steps hold a reservation: 1 is EASY, All is conservative.
	ReservationDepth  Depth             `toml:"reservation_depth"`
	ReservationPolicy ReservationPolicy `toml:"reservation_policy"`
	// A reservation is held for AccumulateFor, then dropped for DeferFor. Zero holds it for good.
	AccumulateFor Duration `toml:"accumulate_for"`
	DeferFor      Duration `toml:"defer_for"`

	NodeMatch        NodeMatch    `toml:"node_match"`
	NodeAvailability Availability `toml:"node_availability"`
	NodeAllocation   Allocation   `toml:"node_allocation"`
}

func defaultScheduler() Scheduler { return Scheduler{ReservationDepth: 1} }

func (s *Scheduler) check(c *checker) {
	if s.AccumulateFor > 0 && s.DeferFor == 0 {
		c.fail("scheduler.accumulate_for", "set defer_for too: how long the reservation is then dropped")
	}
	if s.DeferFor > 0 && s.AccumulateFor == 0 {
		c.fail("scheduler.defer_for", "set accumulate_for too: how long the reservation is first held")
	}
}

// Order is how the queue is sorted.
type Order uint8

// The orders.
const (
	// ByPriority weighs the terms of [priority].
	ByPriority Order = iota
	// ByArrival is first come, first served.
	ByArrival
)

// UnmarshalText reads the order's name.
func (o *Order) UnmarshalText(text []byte) error { return choose(o, text, "priority", "arrival") }

// Backfill is how steps are chosen to run out of turn.
type Backfill uint8

// The backfill policies.
const (
	FirstFit Backfill = iota
	BestFit
	Greedy
	NoBackfill
)

// UnmarshalText reads the policy's name.
func (b *Backfill) UnmarshalText(text []byte) error {
	return choose(b, text, "FIRSTFIT", "BESTFIT", "GREEDY", "NONE")
}

// Metric is what BestFit and Greedy make as large as they can.
type Metric uint8

// The metrics.
const (
	Procs Metric = iota
	Seconds
	ProcSeconds
)

// UnmarshalText reads the metric's name.
func (m *Metric) UnmarshalText(text []byte) error {
	return choose(m, text, "PROCS", "SECONDS", "PROCSECONDS")
}

// Depth is a count of reservations.
type Depth int

// All gives every waiting step a reservation.
const All Depth = math.MaxInt32

// UnmarshalText reads a count or "all".
func (d *Depth) UnmarshalText(text []byte) error {
	count, err := strconv.ParseUint(string(text), 10, 31)
	if strings.EqualFold(string(text), "all") {
		count = uint64(All)
	} else if err != nil {
		return fmt.Errorf("%q is not a depth: write a count from 0 up, or \"all\"", text)
	}
	*d = Depth(count)
	return nil
}

// ReservationPolicy says what becomes of the reservation of a step that is overtaken in the queue.
type ReservationPolicy uint8

// The reservation policies.
const (
	// CurrentHighest passes the reservation on.
	CurrentHighest ReservationPolicy = iota
	// Highest keeps it.
	Highest
)

// UnmarshalText reads the policy's name.
func (r *ReservationPolicy) UnmarshalText(text []byte) error {
	return choose(r, text, "CURRENTHIGHEST", "HIGHEST")
}

// NodeMatch says whether a count of nodes is exact.
type NodeMatch uint8

// The node matching policies.
const (
	ExactNode NodeMatch = iota
	// Auto may pack the tasks of several requested nodes onto one.
	Auto
)

// UnmarshalText reads the policy's name.
func (n *NodeMatch) UnmarshalText(text []byte) error { return choose(n, text, "EXACTNODE", "AUTO") }

// Availability says what makes a CPU busy.
type Availability uint8

// The availability policies.
const (
	Dedicated Availability = iota
	// Combined also counts the node's real load.
	Combined
)

// UnmarshalText reads the policy's name. UTILIZED reads as COMBINED, so that no core gets two tasks.
func (a *Availability) UnmarshalText(text []byte) error {
	err := choose(a, text, "DEDICATED", "COMBINED", "UTILIZED")
	*a = min(*a, Combined)
	return err
}

// Allocation says which of the nodes that have room a step gets.
type Allocation uint8

// The allocation policies.
const (
	MinResource Allocation = iota
	FirstAvailable
	LastAvailable
	CPULoad
	Contiguous
)

// UnmarshalText reads the policy's name.
func (a *Allocation) UnmarshalText(text []byte) error {
	return choose(a, text, "MINRESOURCE", "FIRSTAVAILABLE", "LASTAVAILABLE", "CPULOAD", "CONTIGUOUS")
}
