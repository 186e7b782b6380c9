package accounts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// keyWords name pb.UsageKey from 1 on.
var keyWords = []string{"user", "account", "class", "group", "day", "month", "period"}

type usageReport struct {
	request              *pb.UsageRequest
	by                   []string
	dates                dates
	format               format
	efficiency, capacity bool
}

func usageCommand() *cobra.Command {
	u := &usageReport{request: &pb.UsageRequest{}}
	command := &cobra.Command{
		Use: "usage", Short: "Report hours by user, project and period", Args: cobra.NoArgs,
		Long: "Reports what was allocated, in hours that never decay, up to this moment. A job that runs past midnight in the\n" +
			"site's time zone is split between the days. Billed hours are weighted as the policy says; projects pay in them.\n" +
			"Below the table, the cluster's CPU hours are divided into used, idle and down.",
		Example: "  ballast usage --from 2027-04 --to 2027-06 --by month,account\n  ballast usage --user ann --efficiency\n  ballast usage --capacity --by month --csv",
		RunE:    u.run,
	}
	flags := command.Flags()
	flags.StringSliceVar(&u.by, "by", []string{"account", "user"}, "one row for each of these `keys`: "+strings.Join(keyWords, ", ")+"; or total")
	u.dates.addTo(flags)
	flags.StringSliceVarP(&u.request.Users, "user", "u", nil, "only these `users`")
	flags.StringSliceVar(&u.request.Accounts, "account", nil, "only these `accounts` and those below them")
	flags.StringSliceVar(&u.request.Classes, "class", nil, "only these `classes`")
	flags.StringSliceVar(&u.request.Groups, "group", nil, "only these `groups`")
	flags.BoolVar(&u.efficiency, "efficiency", false, "show requested against used CPU, memory and time, which --json and --csv always do")
	flags.BoolVar(&u.capacity, "capacity", false, "show only the cluster's used, idle and down hours")
	return u.format.addTo(command)
}

func (u *usageReport) run(command *cobra.Command, _ []string) error {
	first, last, err := u.dates.days()
	if err != nil {
		return err
	}
	u.request.FirstDay, u.request.LastDay = uint32(first), uint32(last)
	timeWord, err := u.readKeys()
	if err != nil {
		return err
	}
	response, err := client.Default().Usage(command.Context(), u.request)
	if err != nil {
		return err
	}
	if !u.capacity {
		if err := printReport(u.format, u.columns(), response.GetRows()); err != nil {
			return err
		}
		if picked := len(u.request.Users) + len(u.request.Accounts) + len(u.request.Classes) + len(u.request.Groups); picked > 0 || u.efficiency || !u.format.forPeople() {
			return nil
		}
		fmt.Println()
	}
	return printReport(u.format, capacityColumns(timeWord), response.GetCapacity())
}

// readKeys returns the word for the key that is a length of time, if any is.
func (u *usageReport) readKeys() (timeWord string, err error) {
	for _, word := range u.by {
		if word = strings.ToLower(strings.TrimSpace(word)); word == "project" {
			word = "account"
		}
		key := pb.UsageKey(slices.Index(keyWords, word) + 1)
		switch {
		case word == "total" || slices.Contains(u.request.By, key):
			continue
		case key == pb.UsageKey_USAGE_KEY_UNSPECIFIED:
			return "", fmt.Errorf("--by: %s is not one of %s or total%s", jobfile.Quote(word), strings.Join(keyWords, ", "), jobfile.DidYouMean(word, keyWords))
		case key >= pb.UsageKey_USAGE_KEY_DAY && timeWord != "":
			return "", fmt.Errorf("--by: choose either %s or %s", timeWord, word)
		case key >= pb.UsageKey_USAGE_KEY_DAY:
			timeWord = word
		}
		u.request.By = append(u.request.By, key)
	}
	return timeWord, nil
}

func when(word string, number uint32) cell {
	if word == "day" {
		return text(accounts.Day(number).String())
	}
	return month(number)
}

func gigabyteHours(mbSeconds int64) cell { return decimal(float64(mbSeconds)/1024/3600, 2) }

func (u *usageReport) columns() (columns []column[*pb.UsageRow]) {
	type row = *pb.UsageRow
	for _, key := range u.request.GetBy() {
		word := keyWords[key-1]
		columns = append(columns, column[row]{word, func(r row) cell {
			if key >= pb.UsageKey_USAGE_KEY_DAY {
				return when(word, r.GetWhen())
			}
			return text([...]string{r.GetUser(), r.GetAccount(), r.GetClass(), r.GetGroup()}[key-1])
		}})
	}
	add := func(name string, get func(row) int64, show func(int64) cell) {
		columns = append(columns, column[row]{name, func(r row) cell { return show(get(r)) }})
	}
	compare := func(name, unit string, requested, used func(row) int64, show func(int64) cell) {
		add(name+"_"+unit+"_requested", requested, show)
		add(name+"_"+unit+"_used", used, show)
		columns = append(columns, column[row]{name + "_percent", func(r row) cell { return percent(used(r), requested(r)) }})
	}
	add("jobs", row.GetJobs, count)
	add("steps", row.GetSteps, count)
	if !u.efficiency || !u.format.forPeople() {
		add("billed_hours", row.GetBilledUnitMs, hours)
		add("cpu_hours", row.GetCpuMs, hours)
		add("gpu_hours", row.GetGpuMs, hours)
		add("memory_gb_hours", row.GetMemoryMbS, gigabyteHours)
	}
	if u.efficiency || !u.format.forPeople() {
		compare("cpu", "h", row.GetRequestedCpuMs, row.GetUsedCpuMs, hours)
		compare("memory", "gb_h", row.GetRequestedMemoryMbS, row.GetUsedMemoryMbS, gigabyteHours)
		compare("wall", "h", row.GetRequestedWallMs, row.GetUsedWallMs, hours)
	}
	return columns
}

func capacityColumns(timeWord string) (columns []column[*pb.CapacityRow]) {
	type row = *pb.CapacityRow
	if timeWord != "" {
		columns = append(columns, column[row]{timeWord, func(r row) cell { return when(timeWord, r.GetWhen()) }})
	}
	return append(columns, []column[row]{
		{"capacity_cpu_hours", func(r row) cell { return hours(r.GetCapacityCpuMs()) }},
		{"used", func(r row) cell { return hours(r.GetUsedCpuMs()) }},
		{"idle", func(r row) cell { return hours(r.GetIdleCpuMs()) }},
		{"down", func(r row) cell { return hours(r.GetDownCpuMs()) }},
		{"used_percent", func(r row) cell { return percent(r.GetUsedCpuMs(), r.GetCapacityCpuMs()) }},
	}...)
}
