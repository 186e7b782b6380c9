package bus

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Space carries a pb.DiskSpace from each server of a bus on many machines.
	Space Subject = "ballast.bus.space"
	// SpaceEvery is how often.
	SpaceEvery = 2 * time.Second
)

// FreeBytes is the room left on a directory's file system.
func FreeBytes(dir string) (int64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return int64(disk.Bavail) * disk.Bsize, err
}
