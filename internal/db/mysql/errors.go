package mysql

import (
	"errors"
	"slices"
	"strings"
)

// ErrTooLong says that a statement was not sent because it exceeds the largest packet that is allowed.
var ErrTooLong = errors.New("one of the cache's own statements is longer than the largest packet allowed")

// Error numbers of the servers.
const (
	erDBAccessDenied    = 1044
	erBadDB             = 1049
	erTableNotLocked    = 1100
	erTooBigSelect      = 1104
	erUnknownTable      = 1109
	erTableAccessDenied = 1142
	erNoSuchTable       = 1146
	erLockDeadlock      = 1213
	erSpecificAccess    = 1227
	erOptionPrevents    = 1290
	erDoesNotExist      = 1305
	erNoSuchTrigger     = 1360
	erConnectionKilled  = 1927
	erQueryTimeout      = 3024
	erUserLockDeadlock  = 3058
	erSeveralChannels   = 3079
	erSessionKilled     = 3169
	erClientInactive    = 4031
)

// An Error is one that the server, or a proxy in front of it, has sent. It wraps the driver's own form of it.
type Error struct {
	Number   uint16
	SQLState string
	Err      error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// ConnectionLost reports whether the error says that the session has ended or is out of reach, so that the fate of
// the statement is unknown.
func (e *Error) ConnectionLost() bool {
	const connectionClass, userDefinedClass = "08", "45"
	if strings.HasPrefix(e.SQLState, userDefinedClass) {
		return false // SIGNAL can give any number.
	}
	// A proxy that has lost the server says so with a number from the clients' range, or with one of its own.
	fromClient := 2000 <= e.Number && e.Number <= 2999
	fromProxy := e.Number >= 9000
	killed := isError(e, erConnectionKilled, erSessionKilled, erClientInactive)
	return fromClient || fromProxy || killed || strings.HasPrefix(e.SQLState, connectionClass)
}

// isError reports whether the server answered with one of the numbers.
func isError(err error, numbers ...uint16) bool {
	answer, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(numbers, answer.Number)
}
