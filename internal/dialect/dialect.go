// Package dialect is the boundary between the cache and all that is particular to one database or one driver.
//
// A dialect has a database half and a driver half. The database half is the same whichever driver carries its SQL,
// and is implemented in internal/db. The driver half is implemented by cachedmysql, cachedpgx and cachedsqlite,
// which also join the two:
//
//	                  database half   driver half   joined
//	process-wide      Database        Driver        Dialect
//	one connection    DatabaseLink    DriverLink    Link
//
// To support another driver of a known database, implement Dialect and DriverLink, and embed the Database and the Link
// of that database's package, whose NewLink says what it needs of a connection. The interfaces in optional.go add what
// only some databases or drivers can do.
package dialect

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A Dialect is one database as reached through one inner driver.
type Dialect interface {
	Database
	Driver
	Traits() Traits
	// Link attaches to a connection just dialled, which may be wrapped by another driver. It sends nothing.
	Link(conn driver.Conn, settings Settings) Link
}

// Database is what a kind of database can tell without a connection.
type Database interface {
	// Clock reports whether the server may read the string argument as the current time.
	Clock(arg string) bool
}

// Driver is what an inner driver can tell without a connection.
type Driver interface {
	// SplitDSN takes out the cache's own parameters and leaves the rest as written. Its errors never quote the DSN.
	SplitDSN(dsn string) (inner string, params []Param, err error)
	// Connector prepares to dial, without dialling. Identity covers every client-side option that can
	// change the values returned, and no password. It is empty if the DSN does not reveal them, or if it
	// may carry hooks; the connector is then treated like one that the user supplied.
	Connector(dsn string) (c driver.Connector, identity string, err error)
	// AppendArg appends an exact, self-delimiting form of an argument whose type the core does not know.
	// It reports false for a type outside its closed list, and the query is then not cached.
	AppendArg(key []byte, arg driver.Value) ([]byte, bool)
}

// Param is one cache_ parameter of a DSN, with its value unescaped.
type Param struct{ Name, Value string }

// Traits are fixed facts about a Dialect. The first group is about the database, and the second about the driver.
type Traits struct {
	// Syntax holds until a session has been read.
	Syntax sql.Syntax
	// Embedded is set if the database runs in the process. It then needs neither Redis nor locks.
	Embedded bool
	// Rebinds is set if a prepared statement follows its session to another path or role.
	Rebinds bool
	// Recalls is set if a statement can ask about the query before it, as FOUND_ROWS() does.
	Recalls bool

	// Name is the registered name of the caching driver.
	Name string
	// CloseDrains is set if Rows.Close reads the rows that are left and reports an error among them.
	CloseDrains bool
	// FreeTxStatus is set if Link.TxStatus normally sends nothing, so that it can be asked every time.
	FreeTxStatus bool
	// LearnsTypes is set if a prepared statement may convert its arguments to the types of earlier ones.
	LearnsTypes bool
}

// Settings are the user's options that a dialect acts on.
type Settings struct {
	// NoHiddenTriggers is the user's promise that the account sees every trigger and foreign key that there is.
	NoHiddenTriggers bool
}

// A Link is the cache's view of one real connection. Its calls never overlap with each other or with other use of
// the connection.
type Link interface {
	DatabaseLink
	DriverLink
}

// DatabaseLink is what the cache asks of the database, in SQL. The cache keeps connections of its own for the Source
// and Locks methods, except that a Private database is asked for its catalog on the user's connection.
type DatabaseLink interface {
	catalog.Source
	invalidate.Locks

	// Session reads the connection's state, in one round trip where it can, and changes none of it. It may
	// be called inside a transaction.
	Session(ctx context.Context) (*Session, error)
	// Temporary reports whether a temporary table of this connection hides the relation.
	Temporary(ctx context.Context, name catalog.Name) (bool, error)
}

// DriverLink is what the cache asks of the inner driver. [LinkDefaults] has defaults for Reset and Alive.
type DriverLink interface {
	// TxStatus asks the driver or the server, and changes nothing.
	TxStatus(ctx context.Context) TxStatus
	// Reset calls the connection's ResetSession, and reports whether that may have changed the session.
	Reset(ctx context.Context) (changed bool, err error)
	// Alive reports, without sending anything, whether the connection may still be usable.
	Alive() bool
	// Settled reports whether a statement that failed with err is over on the server, so that it cannot
	// commit later.
	Settled(err error) bool
}

// A Querier carries a database package's SQL over one connection.
type Querier interface {
	// Query runs one statement and returns every cell as text, with NULL as the empty string.
	Query(ctx context.Context, text string, args ...string) ([][]string, error)
}

// TxStatus is where a connection stands in a transaction.
type TxStatus uint8

// The transaction states.
const (
	TxUnknown TxStatus = iota
	// TxIdle means that the next statement commits by itself.
	TxIdle
	// TxOpen means that it does not. That includes autocommit=0 before the first statement.
	TxOpen
	// TxFailed is an open transaction that refuses statements.
	TxFailed
)
