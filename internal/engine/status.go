package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Status is the state of what the processes on a database share.
type Status struct {
	Log                invalidate.Status
	Embedded, HasRedis bool
	// Fence and Owned say which of the database's two locks someone has.
	Fence, Owned bool
	// Unsafe says why nothing may be cached on a new connection.
	Unsafe bypass.Reason
}

// Status asks the log and the database.
func (e *Engine) Status(ctx context.Context) (Status, error) {
	s, err := e.holdSession(ctx)
	if err != nil {
		return Status{}, err
	}
	defer e.releaseSession(s.db)
	return e.statusOf(ctx, s)
}

func (e *Engine) statusOf(ctx context.Context, s *sessionInfo) (status Status, err error) {
	status = Status{Embedded: e.traits.Embedded, HasRedis: e.redis != nil, Unsafe: s.bypassReason()}
	status.Log, err = s.db.tracker.Status(ctx)
	if err != nil || status.Embedded {
		return status, err
	}
	status.Fence, status.Owned, err = s.db.lockStatus(ctx)
	if err != nil {
		return status, fmt.Errorf("cachedsql: asking the database for its locks: %w", err)
	}
	return status, nil
}

// lockStatus looks on a new connection, since an error on the tracker's own would cost it the owner lock.
func (db *database) lockStatus(ctx context.Context) (fence, owned bool, err error) {
	own, err := db.dial(ctx)
	if err != nil {
		return false, false, err
	}
	fence, err = own.Raised(ctx)
	if checker, ok := own.Link.(dialect.OwnerChecker); ok && err == nil {
		owned, err = checker.Owned(ctx)
	}
	return fence, owned, errors.Join(err, own.Release(ctx))
}

// Totals are the figures of an engine that belong to no one shape.
type Totals struct {
	WriteWait time.Duration
	Faults    uint64
	// Entries and Bytes measure the in-process tier.
	Entries int
	Bytes   int64
}

// Totals sends nothing.
func (e *Engine) Totals() Totals {
	totals := Totals{WriteWait: time.Duration(e.writeWait.Load()), Faults: e.faults.Count()}
	// The faults of a database that has been freed are in that count already.
	for _, db := range e.databases.started() {
		totals.Faults += db.tracker.Faults()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.shared != nil {
		totals.Faults += e.shared.Faults()
	}
	if e.memory != nil {
		totals.Entries, totals.Bytes = e.memory.Len(), e.memory.Bytes()
	}
	return totals
}

// Shapes has the counts for each shape of statement.
func (e *Engine) Shapes() *usage.Shapes { return &e.shapes }
