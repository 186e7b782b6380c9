package fairshare

import (
	"math"
	"math/bits"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Rate is a price in thousandths of a billing unit. Being whole, rates add up without drift.
type Rate int64

// maxRate keeps a year's charge from overflowing.
const maxRate = 1e11

// Units converts to billing units.
func (r Rate) Units() float64 { return float64(r) / 1000 }

// Over returns the charge for a length of time, in billing units times milliseconds.
func (r Rate) Over(d state.Duration) int64 {
	high, low := bits.Mul64(uint64(r), uint64(d))
	if high >= 500 {
		return math.MaxInt64
	}
	charge, _ := bits.Div64(high, low, 1000)
	return int64(charge)
}

// Price is the rate at which a step is charged for what it was given, whatever it uses.
func Price(p *policy.Policy, request *pb.Request, start *pb.StepStarted) Rate {
	weights := p.Fairshare.ClassBilling[request.GetClass()]
	if weights == nil {
		weights = &p.Fairshare.Billing
	}
	var cpus, memory, gpus float64
	var named state.Counters
	for _, share := range start.GetShares() {
		cpus += float64(share.GetCpus())
		memory += float64(share.GetMemoryMb()) / 1024 * weights.MemoryGB
		gpus += float64(share.GetGpus()) * weights.GPU
	}
	if weights.CPU != nil {
		cpus *= *weights.CPU
	}
	nodes := float64(len(start.GetShares())) * weights.Node
	devices, largestDevice := gpus, gpus
	for _, share := range start.GetShares() {
		for _, amount := range share.GetResources() {
			if named == nil {
				named = state.Counters{}
			}
			named[amount.GetName()] += amount.GetCount()
			devices += float64(amount.GetCount()) * weights.Resources[amount.GetName()]
			largestDevice = max(largestDevice, float64(named[amount.GetName()])*weights.Resources[amount.GetName()])
		}
	}
	units := cpus + memory + nodes + devices
	switch weights.Combine {
	case policy.Max:
		units = max(cpus, memory, nodes, largestDevice)
	case policy.MaxPlusGPUs:
		units = max(cpus, memory, nodes) + devices
	}
	for _, licence := range start.GetLicences() {
		units += float64(licence.GetCount()) * weights.Resources[licence.GetName()]
	}
	return Rate(min(math.Round(1000*units*p.UsageFactor(request.GetQos())), maxRate))
}
