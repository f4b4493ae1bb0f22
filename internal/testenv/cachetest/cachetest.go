// Package cachetest opens caching handles for tests, and registers the three caching drivers. It is apart from
// testenv, which the tests of the cache's own parts import.
package cachetest

import (
	"database/sql"
	"testing"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedmysql"
	"github.com/cachedsql/cachedsql/cachedpgx"
	"github.com/cachedsql/cachedsql/cachedsqlite"
)

var connectors = map[string]func(string, cachedsql.Options) (*cachedsql.Connector, error){
	"cachedmysql":  cachedmysql.NewConnector,
	"cachedpgx":    cachedpgx.NewConnector,
	"cachedsqlite": cachedsqlite.NewConnector,
}

// NewConnector is that of the named caching driver.
func NewConnector(driver, dsn string, opts cachedsql.Options) (*cachedsql.Connector, error) {
	return connectors[driver](dsn, opts)
}

// Open returns a handle that is closed when the test ends, and its cache.
func Open(t testing.TB, driver, dsn string, opts cachedsql.Options) (*sql.DB, *cachedsql.Cache) {
	t.Helper()
	connector, err := NewConnector(driver, dsn, opts)
	if err != nil {
		t.Fatal(err)
	}
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db, connector.Cache()
}

// Stats returns the counts of a caching handle.
func Stats(db *sql.DB) cachedsql.Stats {
	cache, _ := cachedsql.From(db)
	return cache.Stats()
}

// Hit reports whether a caching handle had a hit during read.
func Hit(db *sql.DB, read func()) bool {
	before := Stats(db).Hits
	read()
	return Stats(db).Hits > before
}
