package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/swf"
	"github.com/ballast-sched/ballast/pkg/workload"
)

const maxWorkloadJobs = 10_000_000

func workloadCommand() *cobra.Command {
	var config workload.Config
	command := &cobra.Command{
		Use: "workload", Short: "Make up a workload log for `simulate`, on standard output", Args: cobra.NoArgs,
		Long: "Make up a log in the Standard Workload Format, on standard output. It is shaped for the Potsdam\n" +
			"Institute's iDataPlex cluster: --nodes 320 --cpus 8 --memory 28000MB --domains 2.",
		RunE: func(*cobra.Command, []string) error {
			if valid := config.Jobs >= 1 && config.Jobs <= maxWorkloadJobs && config.Load >= 0.01 && config.Load <= 10; !valid {
				return fmt.Errorf("--jobs must be from 1 to %d, and --load from 0.01 to 10, where 1 is all of the machine", maxWorkloadJobs)
			}
			log := workload.Generate(config)
			out := swf.NewWriter(os.Stdout, log.Header...)
			for _, record := range log.Records {
				out.Write(record)
			}
			return out.Flush()
		},
	}
	command.Flags().Uint64Var(&config.Seed, "seed", 1, "the same seed gives the same log")
	command.Flags().IntVar(&config.Jobs, "jobs", 50_000, "how many jobs")
	command.Flags().Float64Var(&config.Load, "load", 0.75, "the share of the machine's CPU time that they ask for")
	return command
}
