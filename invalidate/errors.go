package invalidate

import (
	"context"
	"database/sql/driver"
	"errors"
)

// ErrUnannounced matches the error for a write that must not be sent, because neither the log nor the fence can be
// reached to tell other processes of it. That error also matches its cause, such as an error from [Config.Dial].
var ErrUnannounced = errors.New("cachedsql: the write was not sent, because other processes cannot be told of it")

// These are causes of an outage. They are logged and reported in a Status, and never returned to a caller.
var (
	errTimeout  = errors.New("no answer in time")
	errNotOwner = errors.New("another process caches this database")
)

// unannouncedError is ErrUnannounced together with the reason why the fence could not be raised.
type unannouncedError struct{ cause error }

func (e unannouncedError) Error() string {
	return ErrUnannounced.Error() + ": raising the fence: " + e.cause.Error()
}

// Is takes the place of Unwrap, because the cause comes from the tracker's own connection and context. It must not
// make the caller, or database/sql, believe that the caller's connection is bad or that its context has ended.
func (e unannouncedError) Is(target error) bool {
	switch target {
	case ErrUnannounced:
		return true
	case driver.ErrBadConn, context.Canceled, context.DeadlineExceeded:
		return false
	}
	return errors.Is(e.cause, target)
}
