package state

import (
	"encoding/binary"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// Shape is a request that any number of steps share, so that one refusal covers them all.
// Two steps in a state have equal requests exactly when they have the same *Shape.
type Shape struct {
	Request *pb.Request
	// Slot is the matcher's, to find its own record of the shape without a map.
	Slot uint32

	steps int
	key   string
}

// shapeOf returns the shape of a request and counts steps more as having it.
func (s *State) shapeOf(request *pb.Request, steps int) *Shape {
	s.keyBuffer = appendKey(s.keyBuffer[:0], request)
	shape := s.shapes[string(s.keyBuffer)]
	if shape == nil {
		shape = &Shape{Request: request, key: string(s.keyBuffer)}
		s.shapes[shape.key] = shape
	}
	shape.steps += steps
	return shape
}

func (s *State) dropShape(shape *Shape) {
	if shape.steps--; shape.steps == 0 {
		delete(s.shapes, shape.key)
	}
}

// appendKey encodes every field of a request, several times faster than marshalling it.
// A test fails if a field is left out.
func appendKey(key []byte, r *pb.Request) []byte {
	for _, n := range [...]uint64{
		uint64(r.GetMinNodes()), uint64(r.GetMaxNodes()), uint64(r.GetTasksPerNode()), uint64(r.GetTotalTasks()),
		uint64(r.GetBlocking()), uint64(r.GetCpusPerTask()), r.GetMemoryPerTaskMb(), r.GetMemoryPerNodeMb(),
		uint64(r.GetGpusPerTask()), uint64(r.GetGpusPerNode()), uint64(r.GetSharing()), uint64(r.GetWallLimitS()),
		uint64(len(r.GetNodeTasks())),
	} {
		key = binary.AppendUvarint(key, n)
	}
	for _, tasks := range r.GetNodeTasks() {
		key = binary.AppendUvarint(key, uint64(tasks))
	}
	for _, text := range [...]string{
		r.GetClass(), r.GetAccount(), r.GetGroup(), r.GetQos(),
		r.GetRequirements(), r.GetPreferences(), r.GetArch(), r.GetReservation(),
	} {
		key = appendText(key, text)
	}
	for _, amount := range r.GetResources() {
		key = append(binary.AppendUvarint(appendText(key, amount.GetName()), amount.GetCount()), byte(amount.GetPer()))
	}
	return key
}

func appendText(key []byte, text string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}
