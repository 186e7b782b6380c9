package dispatcher

import "golang.org/x/sys/unix"

// reserveBytes is kept free of new jobs, so that ends, cancellations and a snapshot still fit.
const reserveBytes = 128 << 20

func (t *term) checkSpace() {
	var disk unix.Statfs_t
	if t.config.StoreDir != "" && unix.Statfs(t.config.StoreDir, &disk) == nil {
		t.spaceLow.Store(int64(disk.Bavail)*disk.Bsize < reserveBytes+t.snapshots.lastBytes.Load())
	}
}
