package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

const (
	// catalogLife bounds how long outside DDL that polling misses goes unnoticed.
	catalogLife = 30 * time.Second
	// The catalog is forgotten at most catalogBurst times in a row, and then once in catalogInterval, so that
	// statements that might be DDL do not each cost a new reading.
	catalogBurst    = 20
	catalogInterval = 100 * time.Millisecond
	// catalogTimeout bounds a catalog query, which can meet a lock that the waiting caller holds.
	catalogTimeout = 2 * time.Second
	// catalogBackoff is how long a catalog that was out of reach is left alone.
	catalogBackoff = time.Second
)

// A catalogView is what has been read of the catalog since a generation began. Its planner reads more as needed.
type catalogView struct {
	planner    *deps.Planner
	generation uint64
	expires    clock.Instant
}

// A catalogCache has a database's current view.
type catalogCache struct {
	view atomic.Pointer[catalogView]

	mu sync.Mutex
	// paidUntil runs ahead of the clock by catalogInterval for each view that was made lately.
	paidUntil clock.Instant
}

// currentCatalog returns what is known of the catalog. While that keeps changing, it may be of an older generation.
func (db *database) currentCatalog(now clock.Instant) *catalogView {
	cache := &db.catalog
	view := cache.view.Load()
	if view != nil && view.generation == db.tracker.Generation() && now < view.expires {
		return view
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.view.Load() == view && cache.paidUntil < now+catalogBurst*catalogInterval {
		cache.paidUntil = max(cache.paidUntil, now) + catalogInterval
		warn := func(key, message string) { db.engine.faults.Warn(key, message) }
		cache.view.Store(&catalogView{deps.NewPlanner(db.catalogSource(), warn), db.tracker.Generation(), now + catalogLife})
	}
	return cache.view.Load()
}

// A catalogReader reads the catalog on a connection of its own. On the user's, it would see uncommitted DDL or an old
// snapshot, and disturb the transaction. The poller and the replica monitor use that connection too.
type catalogReader struct {
	db *database
	// outdated says that the connection's link may remember what has changed since.
	outdated atomic.Bool

	mu  sync.Mutex
	own *ownConn
	// err is returned without another try until retryAt.
	err     error
	retryAt clock.Instant
}

// renewed returns the reader for a new view of the catalog.
func (r *catalogReader) renewed() catalog.Source {
	r.outdated.Store(true)
	return r
}

// Relations implements catalog.Source.
func (r *catalogReader) Relations(ctx context.Context, names []catalog.Name) ([]*catalog.Relation, error) {
	return ask(ctx, r, func(ctx context.Context, link dialect.Link) ([]*catalog.Relation, error) {
		return link.Relations(ctx, names)
	})
}

// Routines implements catalog.Source.
func (r *catalogReader) Routines(ctx context.Context, names []catalog.Name) ([]*catalog.Routine, error) {
	return ask(ctx, r, func(ctx context.Context, link dialect.Link) ([]*catalog.Routine, error) {
		return link.Routines(ctx, names)
	})
}

// ask runs a query on the reader's connection, which it dials if need be.
func ask[T any](caller context.Context, r *catalogReader, query func(context.Context, dialect.Link) (T, error)) (answer T, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.db.open.Load() {
		return answer, ErrClosed // The engine of a replica has outlived that of its primary.
	}
	if clock.Now() < r.retryAt {
		return answer, r.err
	}
	ctx, cancel := context.WithTimeout(caller, catalogTimeout)
	defer cancel()

	outdated := r.outdated.Swap(false)
	if r.own != nil && outdated && r.own.relink(ctx) != nil {
		r.disconnect()
	}
	if r.own != nil {
		answer, err = query(ctx, r.own.Link)
		if err == nil || r.own.Alive() {
			return answer, err
		}
		r.disconnect() // The server may have dropped it while it was idle, so a new one gets a try.
	}

	r.own, err = r.db.dial(ctx)
	if err == nil {
		answer, err = query(ctx, r.own.Link)
	}
	// An error from a live connection is about this query alone, such as a lock on one of its tables.
	outOfReach := r.own == nil || !r.own.Alive() || ctx.Err() != nil
	if err != nil && outOfReach && caller.Err() == nil {
		r.err = err
		r.retryAt = clock.Now() + catalogBackoff
	}
	return answer, err
}

func (r *catalogReader) disconnect() {
	if r.own != nil {
		_ = r.own.transport.Close() // It has only read.
		r.own = nil
	}
}

func (r *catalogReader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disconnect()
}
