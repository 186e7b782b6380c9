package bus

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// Turnover says that a service has started, or has come back to the bus by another server.
const Turnover Subject = "ballast.turnover"

// turnoverGrace is the time left to the calls made before a turnover, which may have gone to one that is no more.
const turnoverGrace = time.Second

// era is the stretch between two turnovers. Ending it spares its lost calls their whole time-out.
type era struct {
	mutex   sync.Mutex
	current context.Context
	end     context.CancelFunc
}

func (e *era) turn() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.end != nil {
		time.AfterFunc(turnoverGrace, e.end)
	}
	e.current, e.end = nil, nil
}

func (e *era) context() context.Context {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.current == nil {
		e.current, e.end = context.WithCancel(context.Background())
	}
	return e.current
}

// WatchTurnover makes calls fail soon, for their callers to repeat, once whoever was to answer
// may have been replaced. It is for a service or host in a process of its own.
func (c *Conn) WatchTurnover() error {
	turn := func(*nats.Msg) { c.era.turn() }
	_, dispatcherErr := c.Subscribe(string(DispatcherStarted), turn)
	_, err := c.Subscribe(string(Turnover), turn)
	c.SetReconnectHandler(func(*nats.Conn) {
		c.era.turn()
		c.AnnounceTurnover()
	})
	return errors.Join(dispatcherErr, err)
}

// AnnounceTurnover does nothing on a host: there are too many, and they answer few calls.
func (c *Conn) AnnounceTurnover() {
	if c.Host.Name == "" {
		_ = c.Publish(string(Turnover), nil) // without it, calls take their time-out
	}
}
