package api

import "github.com/ballast-sched/ballast/pkg/pb"

// The calls that the submit service answers from a forecast.
var (
	Estimates = Method[*pb.EstimatesRequest, *pb.EstimatesResponse]{"estimates"}
	Windows   = Method[*pb.WindowsRequest, *pb.WindowsResponse]{"windows"}
)
