package invalidate

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"
)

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

// A lockConn is one connection for locks. It is dialled when it is needed, and dropped after an error.
type lockConn struct {
	dial func(context.Context) (Locks, error)
	// mu is a mutex that a context can give up on. It guards locks, which is nil while there is no connection.
	mu    *semaphore.Weighted
	locks Locks
}

func newLockConn(dial func(context.Context) (Locks, error)) *lockConn {
	return &lockConn{dial: dial, mu: semaphore.NewWeighted(1)}
}

// use gives f the connection to itself. Waiting, dialling and f together have callLimit.
func (c *lockConn) use(ctx context.Context, f func(context.Context, Locks) error) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if err := c.mu.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.mu.Release(1)
	if c.locks == nil {
		locks, err := c.dial(ctx)
		if err != nil {
			return err
		}
		c.locks = locks
	}
	err := f(ctx, c.locks)
	if err != nil && !errors.Is(err, errNotOwner) {
		c.drop()
	}
	return err
}

// drop needs the connection's mutex.
func (c *lockConn) drop() {
	ctx, cancel := context.WithTimeout(context.Background(), exchangeWait)
	defer cancel()
	_ = c.locks.Release(ctx) // The server frees the locks of a closed connection anyway, only later.
	c.locks = nil
}

// close waits for the use under way, and gives up the connection.
func (c *lockConn) close() {
	_ = c.mu.Acquire(context.Background(), 1) // It fails only when its context ends.
	defer c.mu.Release(1)
	if c.locks != nil {
		c.drop()
	}
}
