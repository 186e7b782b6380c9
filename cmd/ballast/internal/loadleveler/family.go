// Package loadleveler is LoadLeveler's commands.
package loadleveler

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
)

// Family lists the commands.
var Family = cli.Family{Programs: map[string]cli.Program{
	"llsubmit": llsubmit.main, "llq": llq.main, "llcancel": llcancel.main, "llhold": llhold.main, "llprio": llprio.main,
	"llstatus": llstatus.main, "llclass": llclass.main, "llfavorjob": llfavorjob.main, "llfavoruser": llfavoruser.main, "llctl": llctl.main,
	"llsummary": llsummary.main,
}}

// Manuals describes the programs for their man pages.
func Manuals() (manuals []*cobra.Command) {
	for _, c := range []*command{&llsubmit, &llq, &llcancel, &llhold, &llprio, &llstatus, &llclass, &llfavorjob, &llfavoruser, &llctl, &llsummary} {
		manual := &cobra.Command{Use: c.usage(), Short: c.summary, Long: c.description(), Example: c.examples, DisableFlagsInUseLine: true}
		// Else cobra would add its own, as -h, which here names hosts.
		manual.Flags().AddFlag(&pflag.Flag{Name: "help", Hidden: true})
		manuals = append(manuals, manual)
	}
	return manuals
}
