// Package sqlite reads SQLite's sessions and catalog, and watches a database file for commits by other programs. It
// imports no driver. SQL is enough for all of that; a driver that can reach SQLite's Internals makes it faster.
package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// Syntax is the same in every session.
var Syntax = sql.Syntax{Family: sql.SQLite}

// Database implements [dialect.Database].
type Database struct{}

// Clock reports whether the argument is a word such as 'now'.
func (Database) Clock(arg string) bool { return sql.Clock(arg, sql.SQLite) }

// Conn is what a driver provides for one of the user's connections.
type Conn struct {
	dialect.Querier
	// Open makes a connection for a watcher.
	Open Opener
	// Internals may be nil. Entries are then kept apart for each connection, and any commit drops all of them.
	Internals Internals
	// Unsafe says why the database cannot be watched through this connection, if the driver knows or cannot rule it out.
	Unsafe bypass.Reason
}

// An Opener opens a file: URI with no busy timeout, and without the user's hooks, which may write or lock. If it gives
// no HeaderReader, each hit costs a PRAGMA data_version.
type Opener func(uri string) (driver.Conn, HeaderReader, error)

// Internals tells what SQL cannot. No method takes a lock on the database.
type Internals interface {
	Details() Details
	Activity() Activity
}

// Details describe a connection to its main database.
type Details struct {
	// Path is absolute with links resolved, or empty for a database in memory or in a temporary file.
	Path     string
	ReadOnly bool
	// Moved is set if Path no longer leads to the file that is open.
	Moved bool
	// Authorizer is set if one may hide columns or refuse queries, the cache's own included.
	Authorizer bool
	// Key covers the settings that cannot be read back, such as PRAGMA case_sensitive_like.
	Key string
}

// Activity is what one connection has done to the main database. The numbers are only good for comparing.
type Activity struct {
	// Commits moves with each write transaction that is committed, whether or not it changed anything.
	Commits uint32
	// Writes moves with each page written, and Spills with each one written ahead of a commit.
	Writes, Spills uint32
	// WAL and Exclusive tell the journal mode and the locking mode. Failed is set if the last call ended in an error.
	WAL, Exclusive, Failed bool
}

// Link implements [dialect.DatabaseLink] on one of the user's connections. Nothing but Relations reads the main
// database, so a deferred transaction stays without a snapshot and without a lock.
type Link struct {
	routineSource
	conn Conn
	// counted is the activity up to which commits have been counted.
	counted Activity

	// The rest is set by Session. database is Session.Database, and place is set if that is a file.
	database  string
	place     location
	exclusive bool
	// functionsKey names the functions that were added to the connection, and volatileOperator is set if one of
	// them is behind an operator and not pure.
	functionsKey     string
	volatileOperator bool
}

// NewLink sends nothing.
func NewLink(conn Conn) *Link { return &Link{conn: conn} }

// databaseHalf finds the Link within a driver's, which embeds it.
func (l *Link) databaseHalf() *Link { return l }

// Relations is for a private database. A file's catalog is read by its watcher.
func (l *Link) Relations(_ context.Context, names []catalog.Name) ([]*catalog.Relation, error) {
	return readRelations(l.conn, names)
}

// Temporary counts temporary views too.
func (l *Link) Temporary(_ context.Context, name catalog.Name) (bool, error) {
	objects, err := l.tempObjects()
	return slices.ContainsFunc(objects, func(o []string) bool {
		isRelation := o[0] == "table" || o[0] == "view"
		return isRelation && sql.Lower(o[1]) == sql.Lower(name.Name)
	}), err
}

// tempObjects returns the type and name of all that is in the temp schema. It does not create that schema by asking.
func (l *Link) tempObjects() ([][]string, error) {
	schemas, err := query(l.conn, "PRAGMA database_list")
	if !slices.ContainsFunc(schemas, func(row []string) bool { return row[1] == "temp" }) {
		return nil, err
	}
	return query(l.conn, "SELECT type, name FROM temp.sqlite_schema")
}

// QueryTxStatus finds the transaction's status with SQL, for a driver that cannot tell it. No rows may be open. An
// empty transaction takes no lock and runs no hook.
func (l *Link) QueryTxStatus() dialect.TxStatus {
	if l.conn.Unsafe != bypass.None {
		return dialect.TxUnknown // Nothing is cached, and a wrapper might take the statements for the user's.
	}
	_, err := query(l.conn, "BEGIN")
	if err == nil {
		_, err = query(l.conn, "COMMIT")
	}
	switch {
	case err == nil:
		return dialect.TxIdle
	case strings.Contains(err.Error(), "within a transaction"):
		return dialect.TxOpen
	}
	return dialect.TxUnknown
}

// activity is zero, and so counts no commit, if the driver cannot tell it.
func (l *Link) activity() Activity {
	if l.conn.Internals == nil {
		return Activity{Exclusive: l.exclusive}
	}
	return l.conn.Internals.Activity()
}

// committed reports whether the connection has certainly advanced the commit count of a database in the given
// mode since counted was taken. It takes counted anew, so that brackets that overlap count a commit once.
func (l *Link) committed(wal bool) bool {
	before, now := l.counted, l.activity()
	l.counted = now
	// A commit that changed no page does not count, and spilled pages may have been rolled back.
	wrote := now.Commits != before.Commits && now.Writes != before.Writes && now.Spills == before.Spills
	return wrote && now.WAL == wal && !now.Failed && !now.Exclusive
}

// query takes no context: a driver cancels by interrupting the connection, which would also end the user's
// statements on it.
func query(conn dialect.Querier, text string) ([][]string, error) {
	return conn.Query(context.Background(), text)
}

// queryValue runs a query that gives one cell.
func queryValue(conn dialect.Querier, text string) (string, error) {
	table, err := query(conn, text)
	if err != nil {
		return "", err
	}
	if len(table) != 1 || len(table[0]) != 1 {
		return "", errors.New("no single value from " + text)
	}
	return table[0][0], nil
}

var errNoLocks = errors.New("SQLite has no advisory locks")

// Own fails, and is never needed: the file is watched instead.
func (*Link) Own(context.Context) (bool, error) { return false, errNoLocks }

// Raise fails as Own does.
func (*Link) Raise(context.Context, string) error { return errNoLocks }

// Raised fails as Own does.
func (*Link) Raised(context.Context) (bool, error) { return false, errNoLocks }

// Release has nothing to do.
func (*Link) Release(context.Context) error { return nil }
