package bus

import (
	"context"
	"os"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	// roll takes a pb.ServicesRequest, which every service answers with a pb.ServiceInstance.
	roll Subject = "ballast.roll"
	// rollPatience is the silence after which all are taken to have answered.
	rollPatience = 300 * time.Millisecond
)

// Short names for the roles.
const (
	Peer    = pb.ServiceRole_SERVICE_ROLE_UNSPECIFIED
	Standby = pb.ServiceRole_SERVICE_ROLE_STANDBY
	Leader  = pb.ServiceRole_SERVICE_ROLE_LEADER
)

// Attend answers roll calls until ctx ends. A joined host may not listen in, and so does not.
func (c *Conn) Attend(ctx context.Context, service, scope string, role pb.ServiceRole) error {
	if c.Host.Name != "" {
		return nil
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	return Listen(ctx, c, roll, "", func(caller Caller, _ *pb.ServicesRequest) {
		caller.Answer(&pb.ServiceInstance{Service: service, Scope: scope, Role: role, Host: host, Pid: uint32(os.Getpid()), ClockMs: time.Now().UnixMilli()}, nil)
	})
}

// CallRoll returns all who attend.
func (c *Conn) CallRoll() (present []*pb.ServiceInstance, err error) {
	answers, err := c.SubscribeSync(c.NewInbox())
	if err != nil {
		return nil, err
	}
	defer answers.Unsubscribe() //nolint:errcheck // fails only once the connection is closed
	question, err := encode(roll, &pb.ServicesRequest{})
	if err != nil {
		return nil, err
	}
	question.Reply = answers.Subject
	if err := c.PublishMsg(question); err != nil {
		return nil, err
	}
	for answer, silence := answers.NextMsg(rollPatience); silence == nil; answer, silence = answers.NextMsg(rollPatience) {
		if instance := new(pb.ServiceInstance); proto.Unmarshal(answer.Data, instance) == nil {
			present = append(present, instance)
		}
	}
	return present, nil
}
