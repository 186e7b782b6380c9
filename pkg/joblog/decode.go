package joblog

import (
	"hash/maphash"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// The services of one process each read the log from the bus, and so get the same bytes. Since a
// state never changes the messages it is given, they can share one decoded copy: a queue then
// takes its memory, and a restart its time, little more than once.
var (
	batches = &decoder[pb.Batch]{decode: func(data []byte, batch *pb.Batch) error {
		err := proto.Unmarshal(data, batch)
		for _, event := range batch.GetEvents() {
			state.Compact(event.GetJobSubmitted().GetJob())
		}
		return err
	}}
	blocks = &decoder[pb.SnapshotBlock]{decode: func(data []byte, block *pb.SnapshotBlock) error {
		err := proto.Unmarshal(data, block)
		for _, job := range block.GetJobs() {
			state.Compact(job.GetRecord())
		}
		return err
	}}
)

// A decoded message is remembered for between one and two generations, which end by age or by size.
const (
	generationTime  = 3 * time.Second
	generationBytes = 128 << 20
)

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

type digest [2]uint64

// decoder remembers what it has lately decoded, by content.
type decoder[M any] struct {
	decode func([]byte, *M) error

	mutex      sync.Mutex
	young, old map[digest]func() (*M, error)
	youngBytes int
	ageing     *time.Timer
}

// get returns the message in data, which the caller must not change.
func (d *decoder[M]) get(data []byte) (*M, error) {
	return d.entry(data, func() (*M, error) {
		message := new(M)
		return message, d.decode(data, message)
	})()
}

// put says what data decodes to.
func (d *decoder[M]) put(data []byte, message *M) {
	d.entry(data, func() (*M, error) { return message, nil })
}

func (d *decoder[M]) entry(data []byte, produce func() (*M, error)) func() (*M, error) {
	key := digest{maphash.Bytes(seeds[0], data), maphash.Bytes(seeds[1], data)}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for _, generation := range [...]map[digest]func() (*M, error){d.young, d.old} {
		if known := generation[key]; known != nil {
			return known
		}
	}
	if d.youngBytes += len(data); d.young == nil || d.youngBytes > generationBytes {
		d.nextGeneration()
	}
	d.young[key] = sync.OnceValues(produce)
	return d.young[key]
}

func (d *decoder[M]) nextGeneration() {
	d.young, d.old, d.youngBytes = map[digest]func() (*M, error){}, d.young, 0
	if d.ageing == nil {
		d.ageing = time.AfterFunc(generationTime, d.age)
	}
	d.ageing.Reset(generationTime)
}

func (d *decoder[M]) age() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if len(d.young) > 0 {
		d.nextGeneration()
	} else {
		d.young, d.old = nil, nil // and no timer runs on an idle cluster
	}
}
