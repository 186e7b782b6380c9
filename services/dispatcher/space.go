package dispatcher

import (
	"sync"
	"time"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// reserveBytes is kept free of new jobs, so that ends, cancellations and a snapshot still fit.
const reserveBytes = 128 << 20

// disks are those that hold a copy of the log, as last heard of.
type disks struct {
	mutex    sync.Mutex
	byServer map[string]disk
}

type disk struct {
	free  int64
	heard time.Time
}

func (d *disks) note(_ bus.Caller, space *pb.DiskSpace) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.byServer == nil {
		d.byServer = map[string]disk{}
	}
	d.byServer[space.GetServer()] = disk{space.GetFreeBytes(), time.Now()}
}

// short says whether half of them or more have less room than this. The log outlives a minority.
func (d *disks) short(need int64) bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	low := 0
	for server, disk := range d.byServer {
		if time.Since(disk.heard) > 5*bus.SpaceEvery {
			delete(d.byServer, server)
		} else if disk.free < need {
			low++
		}
	}
	return low > 0 && 2*low >= len(d.byServer)
}

func (t *term) checkSpace() {
	if t.config.StoreDir != "" {
		if free, err := bus.FreeBytes(t.config.StoreDir); err == nil {
			t.disks.note(bus.Caller{}, &pb.DiskSpace{FreeBytes: free})
		}
	}
	t.spaceLow.Store(t.disks.short(reserveBytes + t.snapshots.lastBytes.Load()))
}
