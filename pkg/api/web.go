package api

import "github.com/ballast-sched/ballast/pkg/pb"

// The calls that the submit service answers for the web page's views.
var (
	Browse   = Method[*pb.BrowseRequest, *pb.BrowseResponse]{"browse"}
	Machines = Method[*pb.MachinesRequest, *pb.MachinesResponse]{"machines"}
	Schedule = Method[*pb.ScheduleRequest, *pb.ScheduleResponse]{"schedule"}
	Services = Method[*pb.ServicesRequest, *pb.ServicesResponse]{"services"}
)

// WebLink is answered by a gateway itself, and only on its socket.
var WebLink = Method[*pb.WebLinkRequest, *pb.WebLinkResponse]{"web-link"}
