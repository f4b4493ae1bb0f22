// Package postgres has the SQL with which the cache reads PostgreSQL's sessions, catalog, statistics and replication
// state, and takes its locks there. It imports no driver.
package postgres

import (
	"context"
	"errors"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// DefaultSyntax is that of a server with standard_conforming_strings on.
var DefaultSyntax = sql.Syntax{Family: sql.PostgreSQL}

// Database implements [dialect.Database].
type Database struct{}

// Clock reports whether the argument has a word such as 'now' or 'today'.
func (Database) Clock(arg string) bool { return sql.Clock(arg, sql.PostgreSQL) }

// DriverConn is what a driver provides. It must never name a prepared statement, so that a transaction pooler may move it
// from one server connection to another.
type DriverConn interface {
	dialect.Querier
	// Run sends a script and reports whether its last statement found a row. It uses the simple protocol, since
	// the portal of the extended one would keep a snapshot for as long as a transaction stays open.
	Run(ctx context.Context, script string) (bool, error)
	// PID returns the process ID that was announced when the connection was made, or zero if that is not known.
	PID() uint32
	// Disconnect ends the session, also where closing the connection would only return it to a pool.
	Disconnect(ctx context.Context) error
}

// Link implements [dialect.DatabaseLink] and the optional interfaces of that half.
type Link struct {
	conn     DriverConn
	locks    lockState
	settings customSettings
	// planner has the planner's settings as of the latest Session.
	planner map[string]string
	// sessionRead is set once Session has succeeded, and loginTables if a login trigger had made temporary tables then.
	sessionRead, loginTables bool
}

// NewLink sends nothing.
func NewLink(conn DriverConn) *Link {
	return &Link{conn: conn, settings: customSettings{names: map[string]bool{}}}
}

// queryRow runs a statement that gives one row of the given width.
func (l *Link) queryRow(ctx context.Context, width int, text string, args ...string) ([]string, error) {
	table, err := l.conn.Query(ctx, text, args...)
	if err != nil {
		return nil, err
	}
	if len(table) != 1 || len(table[0]) != width {
		return nil, errors.New("the server does not answer as PostgreSQL does")
	}
	return table[0], nil
}
