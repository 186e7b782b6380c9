package api

import "github.com/ballast-sched/ballast/pkg/pb"

// Doctor checks the whole cluster. The submit service answers it.
var Doctor = Method[*pb.DoctorRequest, *pb.DoctorResponse]{"doctor"}
