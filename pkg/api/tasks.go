package api

import (
	"net/url"

	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	// TasksName is the first part of the name of every node's Tasks method.
	TasksName = "tasks"
	// WillName is the path of the gateway's one call of its own. It takes a pb.Will, sends the
	// answer's headers at once, and makes the will's calls when the client has gone.
	WillName = "will"
)

// Tasks is the call that a node's agent answers.
func Tasks(node string) Method[*pb.TasksRequest, *pb.TasksResponse] {
	return Method[*pb.TasksRequest, *pb.TasksResponse]{TasksName + "/" + url.PathEscape(node)}
}
