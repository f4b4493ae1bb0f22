package cachedsql

import (
	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/value"
	"github.com/cachedsql/cachedsql/invalidate"
)

// The cache's own errors wrap these, for [errors.Is]. The inner driver's errors are passed on untouched.
var (
	// ErrClosed comes from a [Cache] or a [Connector] whose sql.DB has been closed.
	ErrClosed = engine.ErrClosed
	// ErrSessionUnreadable means that the server did not tell which database and settings a connection has. A write
	// that fails with it was not sent.
	ErrSessionUnreadable = engine.ErrSessionUnreadable
	// ErrWriteUnannounced means that a write was not sent, because neither Redis nor the database could be used to tell
	// other processes of it.
	ErrWriteUnannounced = invalidate.ErrUnannounced
	// ErrValueTooLarge comes from [Set], for a value over [Options.MaxResultBytes].
	ErrValueTooLarge = value.ErrTooLarge
	// ErrValueNotCopyable comes from [Set], for a value that would not come back from the cache as it is.
	ErrValueNotCopyable = value.ErrInexact
)
