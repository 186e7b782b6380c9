package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os/user"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/loadtest/cluster"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/replicated"
)

var (
	submitCount = flag.Int("submits", 200_000, "the jobs that the client submits")
	inFlight    = flag.Int("in-flight", 2000, "the requests that it keeps unanswered")
)

func submitsUp(ctx context.Context) error {
	c, err := cluster.Start(ctx, cluster.Ballast, cluster.Options{Bin: *bin, Parent: *parent})
	if err != nil {
		return err
	}
	return errors.Join(submits(ctx, "ballastd up", filepath.Join(c.Dir, api.SocketName)), c.Stop())
}

func submitsReplicated(ctx context.Context, c *replicated.Cluster) error {
	return submits(ctx, "replicated", c.Socket())
}

// submits sends separate JSON jobs, each with its own key and script, over one connection with a user's credentials.
// Scheduling is paused, since running them would take the processors that are being measured.
func submits(ctx context.Context, form, socket string) error {
	gateway := client.New(socket)
	_, pauseErr := client.Call(ctx, gateway, api.Admin, &pb.AdminRequest{Action: &pb.AdminRequest_Pause{Pause: &pb.SchedulingPaused{Paused: true}}})
	issued, issueErr := client.Call(ctx, gateway, api.CreateCredential, &pb.CreateCredentialRequest{})
	me, err := user.Current()
	if err := errors.Join(pauseErr, issueErr, err); err != nil {
		return err
	}
	conn, err := bus.Access{URL: issued.GetBusUrl(), Credentials: []byte(issued.GetSecret())}.Connect("submits")
	if err != nil {
		return err
	}
	defer conn.Close()
	began := time.Now()
	if err := pump(ctx, conn, string(conn.API(me.Username, api.Submit.Name))); err != nil {
		return err
	}
	fmt.Printf("%s: %.0f durable submits a second (%d jobs, %d in flight)\n", form, float64(*submitCount)/time.Since(began).Seconds(), *submitCount, *inFlight)
	return nil
}

// pump fails unless every request is answered with a job number of its own.
func pump(ctx context.Context, conn *bus.Conn, subject string) error {
	answers := make(chan *nats.Msg, *inFlight)
	inbox, err := conn.ChanSubscribe(conn.NewInbox(), answers)
	if err != nil {
		return err
	}
	seen := make([]bool, *submitCount+1)
	var job []byte
	for sent, answered := 0, 0; answered < *submitCount; answered++ {
		for ; sent < min(answered+*inFlight, *submitCount); sent++ {
			job = fmt.Appendf(job[:0], `{"idempotency_key":"run-%d","job":{"name":"run-%[1]d","script":"#!/bin/sh\nsimulate --seed %[1]d\n",`+
				`"steps":[{"request":{"wall_limit_s":%d}}]}}`, sent, 60*(1+sent%1000))
			if err := conn.PublishRequest(subject, inbox.Subject, job); err != nil {
				return err
			}
		}
		select {
		case msg := <-answers:
			var answer struct{ Job string }
			err := json.Unmarshal(msg.Data, &answer)
			id, _ := strconv.Atoi(answer.Job) // zero is refused below
			if err != nil || id <= 0 || id >= len(seen) || seen[id] {
				return fmt.Errorf("answer %d is no new job: %s", answered+1, msg.Data)
			}
			seen[id] = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
