// Package cachedpgx registers the driver "cachedpgx", which caches the results of SELECTs on PostgreSQL in
// front of pgx's database/sql driver.
//
//	db, err := sql.Open("cachedpgx", "postgres://app@localhost/shop?cache_redis=redis://localhost:6379")
//
// The DSN is any that pgx takes, as a URL or as keywords, with the cache_ parameters of [cachedsql.Options]
// among its own. Use [NewConnector] for options that a DSN cannot hold, and [Wrap] to keep pgx's hooks.
package cachedpgx

import (
	"database/sql"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql"
)

var cached = cachedsql.NewDriver(pgxDialect{})

func init() { sql.Register(driverName, cached) }

// NewConnector returns a connector for [sql.OpenDB]. It dials nothing.
func NewConnector(dsn string, opts cachedsql.Options) (*cachedsql.Connector, error) {
	return cached.NewConnector(dsn, opts)
}

// Wrap puts the cache in front of a connector of pgx's stdlib package, or of a driver that wraps one.
func Wrap(inner driver.Connector, opts cachedsql.Options) (*cachedsql.Connector, error) {
	return cached.Wrap(inner, opts)
}
