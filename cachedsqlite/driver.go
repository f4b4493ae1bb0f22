// Package cachedsqlite registers "cachedsqlite", a caching driver over modernc.org/sqlite.
//
//	db, err := sql.Open("cachedsqlite", "app.db?_pragma=journal_mode(wal)&cache_ttl=5m")
//
// The DSN is that of the driver "sqlite", plus the cache_ parameters of package cachedsql. Functions, collations
// and hooks registered with package sqlite apply as usual.
//
// Results are kept in the process and Redis is not used. Before each hit the driver looks at the database's
// change counter, so a commit by any other program shows in the next read. That takes one more connection to
// the file. Each connection to :memory: has a cache of its own, as it has a database of its own.
//
// The counter is read from SQLite's internal structures, which are checked before first use. If a version of
// modernc.org/sqlite fails that check, each hit runs PRAGMA data_version instead, connections share no entries, every
// commit drops all entries, and a connector given to [Wrap] is not cached.
//
// Reads of attached databases, temporary tables and virtual tables are not cached. Nor is any read on a
// connection with a shared cache, a VFS other than the default, immutable or nolock, exclusive locking mode, a
// writable schema or an authorizer.
package cachedsqlite

import (
	"database/sql"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql"
)

var cachingDriver = cachedsql.NewDriver(sqliteDialect{})

func init() { sql.Register(driverName, cachingDriver) }

// NewConnector returns a connector for sql.OpenDB, with options that a DSN cannot hold.
func NewConnector(dsn string, opts cachedsql.Options) (*cachedsql.Connector, error) {
	return cachingDriver.NewConnector(dsn, opts)
}

// Wrap adds the cache to a connector of modernc.org/sqlite. If that wraps the driver's connections, nothing is
// cached unless the wrappers have a method Unwrap or Raw that returns the driver.Conn inside.
func Wrap(inner driver.Connector, opts cachedsql.Options) (*cachedsql.Connector, error) {
	return cachingDriver.Wrap(inner, opts)
}
