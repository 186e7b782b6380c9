package main

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

var _ = register("mail", "Ballast's burst when every job asks for mail and the mail server is dead", deadMail)

func deadMail(ctx context.Context, b *bench) error {
	silent, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer silent.Close()
	return b.try(ctx, trial{
		systems: onlyBallast,
		rows: []row{
			{Label: "Burst with mail to a dead server, jobs/s"},
			{Label: "  against one with no mail, %", Bound: 95},
			{Label: "  added CPU, µs a job", LowerIsBetter: true},
		},
		configure: func(_ cluster.System, options *cluster.Options) {
			// The cap is lifted, so that every job's mail reaches the outbox.
			options.Env = append(options.Env, "BALLAST_SMTP_URL=smtp://"+silent.Addr().String(), fmt.Sprint("BALLAST_MAIL_PER_HOUR=", 2**burstJobs))
		},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			if err := warm(ctx, c); err != nil {
				return nil, err
			}
			rates, cpu := map[string]float64{}, map[string]float64{}
			for _, when := range []string{"never", "complete", "complete", "never"} { // in this order, drift cancels out
				file, err := c.Write("job", "#!/bin/sh\n"+tally+"\nexit\n# @ notification = "+when+"\n"+cluster.Directives(*burstJobs))
				before, beforeErr := c.Usage()
				if err = errors.Join(err, beforeErr); err != nil {
					return nil, err
				}
				jobsPerSecond, err := rate(ctx, c, *burstJobs, llsubmit(c, file))
				after, afterErr := c.Usage()
				if err = errors.Join(err, afterErr); err != nil {
					return nil, err
				}
				rates[when] += jobsPerSecond / 2
				cpu[when] += float64((after.CPU - before.CPU).Microseconds()) / float64(2**burstJobs)
			}
			return []float64{rates["complete"], 100 * rates["complete"] / rates["never"], cpu["complete"] - cpu["never"]}, nil
		},
	})
}
