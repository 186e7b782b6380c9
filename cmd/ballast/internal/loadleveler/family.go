// Package loadleveler is LoadLeveler's commands.
package loadleveler

import "github.com/ballast-sched/ballast/cmd/ballast/internal/cli"

// Family lists the commands.
var Family = cli.Family{Programs: map[string]cli.Program{
	"llsubmit": llsubmit.main, "llq": llq.main, "llcancel": llcancel.main, "llhold": llhold.main, "llprio": llprio.main,
	"llstatus": llstatus.main, "llfavorjob": llfavorjob.main, "llfavoruser": llfavoruser.main, "llctl": llctl.main,
}}
