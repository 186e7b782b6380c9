// Package api names the calls that users make, through the gateway or on the bus.
package api

import (
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// Method is a call with its request and response types. Whichever service has the answer serves it.
type Method[Request, Response proto.Message] struct {
	// Name is the last part of the call's HTTP path and of its subject.
	Name string
}

// The calls that the submit service answers.
var (
	Submit  = Method[*pb.SubmitRequest, *pb.SubmitResponse]{"submit"}
	Control = Method[*pb.ControlRequest, *pb.ControlResponse]{"control"}
	Jobs    = Method[*pb.JobsRequest, *pb.JobsResponse]{"jobs"}
	Wait    = Method[*pb.WaitRequest, *pb.WaitResponse]{"wait"}
	Nodes   = Method[*pb.NodesRequest, *pb.NodesResponse]{"nodes"}
	Cluster = Method[*pb.ClusterRequest, *pb.ClusterResponse]{"cluster"}
	Admin   = Method[*pb.AdminRequest, *pb.AdminResponse]{"admin"}
)

const (
	// PathPrefix comes before a method's name in its HTTP path.
	PathPrefix = "/v1/"
	// Protobuf is the content type of a binary request and of its answer. Any other request is JSON.
	Protobuf = "application/proto"
	// MaxRequestBytes bounds a request, script and environment included.
	MaxRequestBytes = 4 << 20
	// PageBytes is the size at which a listing is cut into pages.
	PageBytes = 1 << 20
)

// New returns an empty message of a generated type.
func New[M proto.Message]() M {
	var none M
	return none.ProtoReflect().New().Interface().(M) //nolint:forcetypeassert // New keeps the type
}

// TooLarge is the refusal of a request past MaxRequestBytes.
func TooLarge() *pb.Error {
	return pb.OverLimit.Errorf("the request is larger than %d MiB: keep data in files of its own, or submit it in parts", MaxRequestBytes>>20)
}
