package bus

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Refused carries a pb.IntakeRefused.
const Refused Subject = "ballast.refused"

// RefusedStream keeps what is sent to Refused until the notifier has made an event of it.
var RefusedStream = jetstream.StreamConfig{
	Name: "BALLAST_REFUSED", Subjects: []string{string(Refused)}, MaxAge: 7 * 24 * time.Hour, MaxMsgs: 1_000_000,
}
