// Package pb holds the Go form of the messages in schemas/.
package pb

import (
	"errors"
	"fmt"
)

// Error makes the wire error a Go error, so that it crosses the bus and the gateway unchanged.
func (e *Error) Error() string { return e.GetMessage() }

// Errorf returns an error with this code.
func (c ErrorCode) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
}

// Short names for the error codes.
const (
	Invalid     = ErrorCode_ERROR_CODE_INVALID
	NotFound    = ErrorCode_ERROR_CODE_NOT_FOUND
	Denied      = ErrorCode_ERROR_CODE_DENIED
	OverLimit   = ErrorCode_ERROR_CODE_LIMIT
	Unavailable = ErrorCode_ERROR_CODE_UNAVAILABLE
)

// AsError returns the wire error in err's chain, or one with no code and err's text.
func AsError(err error) *Error {
	if wire, ok := errors.AsType[*Error](err); ok {
		return wire
	}
	return &Error{Message: err.Error()}
}
