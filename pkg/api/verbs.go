package api

import "github.com/ballast-sched/ballast/pkg/pb"

// Short forms of Control and Jobs, for callers who write their JSON by hand.
var (
	Cancel  = Method[*pb.Selection, *pb.ControlResponse]{"cancel"}
	Hold    = Method[*pb.Selection, *pb.ControlResponse]{"hold"}
	Release = Method[*pb.Selection, *pb.ControlResponse]{"release"}
	// Query includes ended steps, and the reasons of waiting ones.
	Query = Method[*pb.Selection, *pb.JobsResponse]{"query"}
)
