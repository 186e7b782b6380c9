package bus

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// ErrSyncUnknown is CheckSync's answer on a bus that does not show its settings.
var ErrSyncUnknown = errors.New("the bus does not say whether it syncs each write")

// CheckSync asks every server whether it syncs a write before acknowledging it. It takes a second.
func (c *Conn) CheckSync() error {
	answers, err := c.SubscribeSync(c.NewInbox())
	if err != nil {
		return err
	}
	defer answers.Unsubscribe() //nolint:errcheck // fails only once the connection is closed
	if err := c.PublishMsg(&nats.Msg{Subject: string(Settings), Reply: answers.Subject}); err != nil {
		return err
	}
	var careless []string
	for heard := false; ; heard = true {
		var answer struct {
			Server struct{ Name string }
			Data   struct {
				Disabled bool
				Config   struct {
					SyncAlways bool `json:"sync_always"`
				}
			}
		}
		if msg, err := answers.NextMsg(time.Second); err == nil && json.Unmarshal(msg.Data, &answer) == nil {
			if !answer.Data.Disabled && !answer.Data.Config.SyncAlways {
				careless = append(careless, answer.Server.Name)
			}
		} else if !heard {
			return ErrSyncUnknown
		} else if len(careless) > 0 {
			return fmt.Errorf("NATS servers %q acknowledge writes that are not yet on disk", careless)
		} else {
			return nil
		}
	}
}
