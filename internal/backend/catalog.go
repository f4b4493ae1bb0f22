package backend

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/invalidate"
)

// catalogWait bounds a catalog query, which can meet a lock that the waiting caller holds. If it is out of reach, the
// catalog is left alone for catalogRest.
const (
	catalogWait = 2 * time.Second
	catalogRest = time.Second
)

// A catalogReader reads the catalog on a connection of its own. On the user's, it would see uncommitted DDL or
// an old snapshot, and disturb the transaction.
type catalogReader struct {
	db *Database
	// outdated says that the link may remember what has changed since.
	outdated atomic.Bool

	mu      sync.Mutex
	own     *ownConn
	err     error
	retryAt invalidate.Instant
}

func (r *catalogReader) renewed() catalog.Source {
	r.outdated.Store(true)
	return r
}

func (r *catalogReader) Relations(ctx context.Context, names []catalog.Name) (found []*catalog.Relation, err error) {
	err = r.use(ctx, func(ctx context.Context) (err error) {
		found, err = r.own.Relations(ctx, names)
		return err
	})
	return found, err
}

func (r *catalogReader) Routines(ctx context.Context, names []catalog.Name) (found []*catalog.Routine, err error) {
	err = r.use(ctx, func(ctx context.Context) (err error) {
		found, err = r.own.Routines(ctx, names)
		return err
	})
	return found, err
}

func (r *catalogReader) use(caller context.Context, read func(context.Context) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.db.open.Load() {
		return errClosed // A replica's handle has outlived this one.
	}
	if invalidate.Now() < r.retryAt {
		return r.err
	}
	ctx, cancel := context.WithTimeout(caller, catalogWait)
	defer cancel()

	// The server may have dropped a connection that was idle, so one that fails gets a successor.
	if r.own != nil {
		if !r.outdated.Swap(false) || r.db.attach(ctx, r.own) == nil {
			if err := read(ctx); err == nil || r.own.Alive() {
				return err
			}
		}
		r.drop()
	}
	r.outdated.Store(false)
	if r.own, r.err = r.db.dial(ctx); r.err == nil {
		r.err = read(ctx)
	}
	// An error from a live connection is about these names, such as a lock on one of them.
	if r.err != nil && caller.Err() == nil && (r.own == nil || !r.own.Alive() || ctx.Err() != nil) {
		r.retryAt = invalidate.Now() + catalogRest
	}
	return r.err
}

func (r *catalogReader) drop() {
	if r.own != nil {
		_ = r.own.conn.Close() // It has only read.
		r.own = nil
	}
}

func (r *catalogReader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop()
}
