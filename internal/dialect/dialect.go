// Package dialect is the boundary between the cache and all that is particular to one database. The packages
// cachedmysql, cachedpgx and cachedsqlite implement it.
package dialect

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Param is one cache_ parameter of a DSN, with its value unescaped.
type Param struct{ Name, Value string }

// Dialect stands for one inner driver.
type Dialect interface {
	Traits() Traits
	// SplitDSN takes out every parameter whose name starts with cache_ and leaves the rest as written.
	// Its errors never quote the DSN.
	SplitDSN(dsn string) (inner string, params []Param, err error)
	// Connector prepares to dial, without dialling. Identity covers every client-side option that can
	// change the values returned, and no password. It is empty if the DSN does not reveal them, or if it
	// may carry hooks; the connector is then treated like one that the user supplied.
	Connector(dsn string) (c driver.Connector, identity string, err error)
	// Link attaches to a connection just dialled, which may be wrapped by another driver. It sends nothing.
	Link(conn driver.Conn, settings Settings) Link
	// AppendArg appends an exact, self-delimiting form of an argument whose type the core does not know.
	// It reports false for a type outside its closed list, and the query is then not cached.
	AppendArg(key []byte, arg driver.Value) ([]byte, bool)
	// Clock reports whether the server may read the string argument as the current time.
	Clock(arg string) bool
}

// Traits are fixed facts about an inner driver.
type Traits struct {
	// Name is the registered name of the caching driver.
	Name string
	// Syntax holds until a session has been read.
	Syntax sqltext.Syntax
	// Embedded is set if the database runs in the process. It then needs neither Redis nor locks.
	Embedded bool
	// CloseDrains is set if Rows.Close reads the rows that are left and reports an error among them.
	CloseDrains bool
	// Rebinds is set if a prepared statement follows its session to another path or role.
	Rebinds bool
	// FreeTxStatus is set if Link.TxStatus normally sends nothing, so that it can be asked every time.
	FreeTxStatus bool
	// LearnsTypes is set if a prepared statement may convert its arguments to the types of earlier ones.
	LearnsTypes bool
}

// Settings are the user's options that a dialect acts on.
type Settings struct {
	// NoHiddenTriggers is the user's word that the account sees every trigger and foreign key that there is.
	NoHiddenTriggers bool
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

// Link is a dialect's hold on one real connection. Calls never overlap with each other or with other use of
// the connection. The cache keeps connections of its own for the Source and Locks methods, except that a
// Private database is asked for its catalog on the user's connection.
type Link interface {
	catalog.Source
	invalidate.Locks

	// Session reads the connection's state, in one round trip where it can, and changes none of it. It may
	// be called inside a transaction.
	Session(ctx context.Context) (*Session, error)
	// Temporary reports whether a temporary table of this connection hides the relation.
	Temporary(ctx context.Context, name catalog.Name) (bool, error)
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

// Session is the state of one connection. It is read-only once returned.
type Session struct {
	// Database identifies the running server and the database on it. It is the same for every user and
	// host name, and changes when the server is restarted, restored or replaced. It does not follow USE.
	Database string
	// Key covers all else on the server's side that can change a result: the account, roles, the path,
	// the time zone, modes and formats. Equal sessions give equal keys in every process.
	Key    string
	Syntax sqltext.Syntax
	Env    catalog.Env

	// Unsafe says why nothing may be cached on this connection, in a few fixed words such as "replica".
	Unsafe bypass.Reason
	// Replica is set if the server takes no writes but another server's. The Link is then a Replicator.
	Replica bool
	// Opaque is set if a write may reach tables that the catalog does not show, as by a temporary trigger.
	Opaque bool
	// Temporary is set if the connection may have temporary tables that no statement has announced.
	Temporary bool
	// ManualCommit is set if a transaction is open again after COMMIT, as with autocommit=0.
	ManualCommit bool
	// ReadCommitted is set if, in a transaction at the default level, each query sees the latest commits.
	ReadCommitted bool
	// Levels is set if the driver honours the isolation level given to BeginTx.
	Levels bool

	// Private is set if no other connection can reach the database. Database is then unique in the process.
	Private bool
	// OpenFile is set for a database that is a shared file and has no locks to offer. It does no I/O.
	OpenFile func() File
}

// Change is what a File has seen.
type Change uint8

// The changes that a File reports.
const (
	RowsChanged Change = iota
	SchemaChanged
)

// File watches an embedded database for commits from outside the process. One File serves all handles on the
// database and is safe for concurrent use. It never waits for a lock.
type File interface {
	catalog.Source
	// Check looks for commits that finished before the call and were not bracketed. If there were any, it
	// calls changed, and no concurrent Check returns before that has. It reports false if it cannot tell.
	Check(ctx context.Context, changed func(Change)) bool
	// Bracket is called before a statement on link that may commit, and the function that it returns once
	// that is over, so that the commit is not taken for an outside one. With exclusive set the statement is
	// not understood, and may need to be the only one with the file open.
	Bracket(ctx context.Context, link Link, exclusive bool) (done func())
	Close() error
}

// Scanner is implemented by a Dialect whose driver, on Go 1.27, scans into destinations that database/sql
// cannot.
type Scanner interface {
	// Native reports whether the driver scans into dest by its own rules.
	Native(dest any) bool
	// Scan stores a value that the driver's Rows.Next gave for the column in such a destination. It has link
	// dial only if it needs what a real connection knows. Otherwise link may return nil.
	Scan(link func(dial bool) (Link, error), column *codec.Column, value driver.Value, dest any) error
}

// Rewriter is implemented by a Dialect whose driver lets an argument replace the statement.
type Rewriter interface {
	// Rewrites reports whether these arguments may make a statement do something else than its text says.
	Rewrites(args []driver.NamedValue) bool
}

// Locator is implemented by a connector whose DSN can come to name another database while the old one lives on.
type Locator interface {
	// Reaches reports, without dialling, whether a new connection would be on this Session.Database.
	Reaches(database string) bool
}

// Drifter is implemented by a Link whose server can change a session's settings with no statement from it.
type Drifter interface {
	// Drifted reports, without sending anything, whether the server has told of a change since Session. It does
	// not tell of every setting.
	Drifted() bool
}

// Keeper is implemented by a Link whose driver keeps statements prepared, which DDL and settings can outdate.
type Keeper interface {
	// Reprepares reports whether a query failed, without running, on such a statement, and may be sent again.
	// GORM's migrator avoids them only if it knows the driver's name.
	Reprepares(err error) bool
	// Notes returns a place that lasts as long as those statements. Over a pool, that is longer than the Link.
	Notes() *any
	// KeptTypes returns the types of the parameters in each form of the text that the driver keeps and may use.
	// It sends nothing, and reports false if it cannot tell.
	KeptTypes(text string) (kept [][]uint32, ok bool)
	// FreshTypes returns the types that preparing the text now would give. Its failure spares the transaction.
	FreshTypes(ctx context.Context, text string) ([]uint32, error)
}
