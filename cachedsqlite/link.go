package cachedsqlite

import (
	"context"
	"database/sql/driver"

	"modernc.org/sqlite"

	"github.com/cachedsql/cachedsql/internal/bypass"
	sqlitedb "github.com/cachedsql/cachedsql/internal/db/sqlite"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

// link adds the driver's half to the database's.
type link struct {
	*sqlitedb.Link
	dialect.LinkDefaults
	// handle is nil if a wrapper hides the driver's connection, or if SQLite's internals are out of reach.
	handle *handle
}

func (sqliteDialect) Link(conn driver.Conn, _ dialect.Settings) dialect.Link {
	l := &link{LinkDefaults: dialect.LinkDefaults{Dialled: conn}}
	half := sqlitedb.Conn{Querier: l.LinkDefaults, Open: openForWatcher, Unsafe: bypass.NoUnwrap}
	inner := dialect.Unwrap[sqlite.Driver](l.LinkDefaults)
	if internalsWork() {
		l.handle = handleOf(inner)
	}
	if l.handle.usable() {
		half = sqlitedb.Conn{Querier: l.handle, Open: openForWatcher, Internals: l.handle, Unsafe: l.handle.whyUnsafe()}
	} else if reason, ok := justDialled.LoadAndDelete(inner); ok {
		half.Unsafe = reason.(bypass.Reason)
	}
	l.Link = sqlitedb.NewLink(half)
	return l
}

// openForWatcher uses a driver of its own, which has none of the user's hooks.
func openForWatcher(uri string) (driver.Conn, sqlitedb.HeaderReader, error) {
	conn, err := new(sqlite.Driver).Open(uri)
	if err != nil || !internalsWork() {
		return conn, nil, err
	}
	return conn, newHeaderReader(handleOf(conn)), nil
}

func (l *link) TxStatus(context.Context) dialect.TxStatus {
	switch {
	case !l.handle.usable():
		return l.QueryTxStatus()
	case !l.handle.autocommit():
		return dialect.TxOpen
	case l.handle.hasSnapshot():
		// Rows are still open. A query would see their snapshot, yet a write may commit at once.
		return dialect.TxUnknown
	}
	return dialect.TxIdle
}

// Settled is always true: a statement runs on the caller's goroutine.
func (*link) Settled(error) bool { return true }
