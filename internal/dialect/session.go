package dialect

import (
	"context"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// Session is the state of one connection. It is read-only once returned.
type Session struct {
	// Database identifies the running server and the database on it. It is the same for every user and
	// host name, and changes when the server is restarted, restored or replaced. It does not follow USE.
	Database string
	// Key covers all else on the server's side that can change a result: the account, roles, the path, and every
	// setting that has been changed, unless it is known to leave results alone. Equal sessions give equal keys in
	// every process.
	Key    string
	Syntax sql.Syntax
	Env    catalog.Env

	// Unsafe, if it is set, says why nothing may be cached on this connection.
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
