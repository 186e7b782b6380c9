// Package footprint keeps a node's processes small.
package footprint

import (
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Trim lets go of the pages of the executable that starting up has touched. Most belong to
// services that a node does not run, and those still needed come back as they are used.
// It is only advice, so a failure is ignored.
func Trim() {
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	// A dynamic loader changes pages before it makes them read-only, and those would be lost.
	if len(mappings) == 0 || mappings[0].Inode == 0 || slices.ContainsFunc(mappings, func(m *procfs.ProcMap) bool {
		return m.Perms.Execute && m.Inode != 0 && m.Inode != mappings[0].Inode
	}) {
		return
	}
	for _, m := range mappings {
		if m.Inode == mappings[0].Inode && !m.Perms.Write {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
