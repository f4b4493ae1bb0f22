// Package feed is the boundary between the cache and the replication follower, which is a module of its own.
package feed

import (
	"database/sql/driver"
	"log/slog"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A Target is a cache as seen by one who reports changes to it.
type Target struct {
	Dialect dialect.Dialect
	// Inner dials the database without the cache.
	Inner  driver.Connector
	Log    *invalidate.Appender
	Logger *slog.Logger
	// Close frees what the Target has dialled for the log.
	Close func() error
}
