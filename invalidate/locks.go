package invalidate

import "context"

// Locks is a connection to the database, used for the two locks that need no table and no privilege. The
// database is the one place that every process still reaches when the log is out of reach. A lock lasts until
// Release or the end of the connection, also behind a transaction pooler. After an error only Release is called.
type Locks interface {
	// Own takes the database's owner lock if it is free, and asks the server whether this connection has it.
	Own(ctx context.Context) (bool, error)
	// Raise raises the fence of the database, or with a name that of another schema on the server, and on
	// later calls confirms it. Any number of connections can raise one fence. Where the lock is exclusive and
	// taken, Raise queues on it for a quarter of a second and succeeds: the fence is up, and the caller calls
	// again at once.
	Raise(ctx context.Context, schema string) error
	// Raised reports whether anyone has raised the database's fence.
	Raised(ctx context.Context) (bool, error)
	// Release gives up all locks before it returns. It is the last call.
	Release(ctx context.Context) error
}
