package bus

import (
	"strings"

	"github.com/ballast-sched/ballast/pkg/api"
)

// TasksMethod stands for a node's api.Tasks in a subject.
func TasksMethod(node string) string { return api.TasksName + "." + string(Name(node)) }

// Vouched is where a compute node calls a method for one of its users. The submit service passes
// the call on if the user has a job there, so a node needs no right to publish under API.
func Vouched(node, user Token, method string) Subject {
	return Node(node, "api."+string(user)+"."+method)
}

// Call is the subject under API that a Vouched subject stands for.
func (s Subject) Call() Subject {
	parts := strings.SplitN(string(s), ".", 4)
	return Subject(parts[0] + "." + parts[len(parts)-1])
}
