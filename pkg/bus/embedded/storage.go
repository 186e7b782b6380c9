package embedded

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrStorage means that the server has given up a store, as it does after any failed write. Only a new start brings it back.
var ErrStorage = errors.New("the bus can no longer store messages")

// noteFailure reads an error of the server's, which has no other way to say that one stream has stopped.
func (l *logger) noteFailure(message string) {
	if strings.Contains(message, "Critical write error") {
		l.fail(fmt.Errorf("%w: %s", ErrStorage, message))
	}
}

// WhileStoring returns a context that also ends when StorageError is no longer nil.
func (s *Server) WhileStoring(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for s.StorageError() == nil && ctx.Err() == nil {
			select {
			case <-s.storing.Done():
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}()
	return ctx, cancel
}

// StorageError is nil while a running server keeps its streams, and otherwise an ErrStorage.
func (s *Server) StorageError() error {
	if s.storing.Err() == nil && !s.server.JetStreamEnabled() {
		return ErrStorage
	}
	return context.Cause(s.storing)
}
