package nodeagent

import (
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// load is the kernel's one-minute average.
func load() float64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // cannot fail
	return float64(info.Loads[0]) / (1 << unix.SI_LOAD_SHIFT)
}

// keyboardIdleSeconds is the time since anyone typed at a terminal, or else since the machine started.
func keyboardIdleSeconds() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // cannot fail
	idle := info.Uptime
	terminals, _ := filepath.Glob("/dev/pts/[0-9]*") // the pattern is valid
	for _, terminal := range append(terminals, "/dev/tty1", "/dev/console") {
		if stat := (unix.Stat_t{}); unix.Stat(terminal, &stat) == nil {
			idle = min(idle, max(time.Now().Unix()-stat.Atim.Sec, 0))
		}
	}
	return idle
}
