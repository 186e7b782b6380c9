package cli

import (
	"fmt"
	"time"
)

// MoabSpan writes a length of time as Moab does: 00:05:00, 3:31:22 or 1:12:00:00, with a sign if it is past.
func MoabSpan(length time.Duration) string {
	seconds, sign := int64(length.Round(time.Second)/time.Second), ""
	if seconds < 0 {
		seconds, sign = -seconds, "-"
	}
	hours := fmt.Sprint(seconds / 3600)
	if days := seconds / 86400; days > 0 {
		hours = fmt.Sprintf("%d:%02d", days, seconds/3600%24)
	} else if seconds < 3600 {
		hours = "00"
	}
	return fmt.Sprintf("%s%s:%02d:%02d", sign, hours, seconds/60%60, seconds%60)
}
