// Package wire holds the messages between a node's agent and its starter.
package wire

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// The starter's sockets, in the node's directory: for its agent, and for users' calls.
const (
	AgentSocket = "starter.sock"
	CallSocket  = "calls.sock"
)

// ID names an attempt.
type ID struct {
	Job           uint64
	Step, Attempt uint32
}

// IDOf converts from the message.
func IDOf(a *pb.Attempt) ID { return ID{a.GetJob(), a.GetStep(), a.GetAttempt()} }

// Proto converts to the message.
func (id ID) Proto() *pb.Attempt { return &pb.Attempt{Job: id.Job, Step: id.Step, Attempt: id.Attempt} }

func (id ID) String() string { return fmt.Sprintf("%d.%d.%d", id.Job, id.Step, id.Attempt) }

// ID is that of the attempt that ended.
func (e *Ended) ID() ID { return IDOf(e.GetReport().GetAttempt()) }

// Conn carries messages, each after its length.
type Conn struct {
	*net.UnixConn
	reader *bufio.Reader
}

// NewConn wraps a connection.
func NewConn(conn *net.UnixConn) *Conn { return &Conn{conn, bufio.NewReaderSize(conn, 8<<10)} }

// Send is safe for concurrent use, since a message is one write.
func (c *Conn) Send(message proto.Message) error {
	size := proto.Size(message)
	frame := protowire.AppendVarint(make([]byte, 0, size+10), uint64(size))
	frame, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(frame, message)
	if err == nil {
		_, err = c.Write(frame)
	}
	return err
}

// Receive reads the next message.
func (c *Conn) Receive(message proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: -1}.UnmarshalFrom(c.reader, message)
}

// More tells whether another message has begun to arrive.
func (c *Conn) More() bool { return c.reader.Buffered() > 0 }

// InterruptWhen makes reads and writes fail once ctx ends, until the function it returns is called.
func (c *Conn) InterruptWhen(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = c.SetDeadline(time.Now()) }) // fails only once closed
}
