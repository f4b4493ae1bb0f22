// Package cachedmysql registers "cachedmysql", a database/sql driver that puts a cache in front of
// github.com/go-sql-driver/mysql. It works with MySQL and MariaDB.
//
//	import _ "github.com/cachedsql/cachedsql/cachedmysql"
//
//	db, err := sql.Open("cachedmysql", "app:secret@tcp(db:3306)/shop?parseTime=true&cache_redis=redis://cache:6379/0")
//
// The DSN is the plain driver's, plus parameters that start with cache_. Only tables of the database that it
// names are cached.
//
// The cache learns of triggers, foreign keys, views and routines from information_schema, which shows an account
// only what it has privileges on. MySQL hides triggers from an account without the TRIGGER privilege, and each of
// that account's writes then invalidates every table. Grant it, or set cache_no_hidden_triggers=true.
package cachedmysql

import (
	"database/sql"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql"
)

var cachingDriver = cachedsql.NewDriver(mysqlDialect{})

func init() { sql.Register(driverName, cachingDriver) }

// NewConnector returns a connector for [sql.OpenDB], for options that a DSN cannot carry. It does not dial.
func NewConnector(dsn string, opts cachedsql.Options) (*cachedsql.Connector, error) {
	return cachingDriver.NewConnector(dsn, opts)
}

// Wrap puts the cache in front of a connector of the MySQL driver, or of a driver that wraps it.
func Wrap(inner driver.Connector, opts cachedsql.Options) (*cachedsql.Connector, error) {
	return cachingDriver.Wrap(inner, opts)
}
