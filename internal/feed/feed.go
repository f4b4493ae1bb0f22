// Package feed is the boundary between the cache and the replication follower, which is a module of its own.
package feed

import (
	"database/sql/driver"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// A Target is a cache as seen by one who reports changes to it.
type Target struct {
	Dialect dialect.Dialect
	// Inner dials the database without the cache.
	Inner  driver.Connector
	Logger *slog.Logger
	// Redis is nil if there is none. Unless the user gave it, it is the caller's to close.
	Redis  redis.UniversalClient
	Prefix string
}

// TargetOf takes a *cachedsql.Connector, and dials nothing. That package sets it, so as to keep it out of its API.
var TargetOf func(driver.Connector) Target
