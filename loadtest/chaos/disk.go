package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

const mib = 1 << 20

// disk is a small file system in memory.
type disk struct {
	dir   string
	bytes uint64
}

func (d disk) mount() error {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	return os.NewSyscallError("mount "+d.dir, syscall.Mount("disk", d.dir, "tmpfs", 0, fmt.Sprint("mode=700,size=", d.bytes)))
}

func (d disk) resize(bytes uint64) error {
	return os.NewSyscallError("resize "+d.dir, syscall.Mount("", d.dir, "", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes)))
}

// fill shrinks the disk to what it holds, which leaves no space at once.
func (d disk) fill() error {
	for {
		var stat syscall.Statfs_t
		if err := syscall.Statfs(d.dir, &stat); err != nil {
			return err
		}
		// The kernel refuses if something was written meanwhile.
		if err := d.resize((stat.Blocks - stat.Bfree) * uint64(stat.Bsize)); !errors.Is(err, syscall.EINVAL) {
			return err
		}
	}
}
