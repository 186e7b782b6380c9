package client_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// This submits a job to the cluster at BALLAST_SOCKET, and follows its events to the end.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster := client.Default()

	began := time.Now()
	submitted, err := cluster.Submit(ctx, &pb.JobSpec{
		Name: "example", SubmitDir: "/", Script: "#!/bin/sh\nexit 3\n",
		Steps: []*pb.StepSpec{{Request: &pb.Request{WallLimitS: 60}, Launch: &pb.Launch{Output: "/dev/null"}}},
	})
	if err != nil {
		log.Print(err)
		return
	}
	for page, err := range cluster.Events(ctx, &pb.EventsRequest{SinceMs: began.UnixMilli(), Jobs: []uint64{submitted.GetJob()}}) {
		if err != nil {
			log.Print(err)
			return
		}
		for _, event := range page.GetEvents() {
			fmt.Println(event.GetType())
			if event.GetType() == "ballast.job.ended" {
				fmt.Println("exit code", event.GetData().GetResult().GetExitCode())
				return
			}
		}
	}
	// Output:
	// ballast.job.submitted
	// ballast.step.started
	// ballast.step.ended
	// ballast.job.ended
	// exit code 3
}
