package engine

import (
	"context"
	"math/rand/v2"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/compare"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// wantsVerifying picks the hits that also go to the database: all of them in shadow mode, and otherwise a sample.
func (l *lookup) wantsVerifying() bool {
	config := &l.engine.config
	if config.Mode == ModeShadow {
		return true
	}
	return config.Verify > 0 && l.outcome != usage.StaleHit && !l.hints.background && rand.Float64() < config.Verify
}

// verify answers a hit from the database, and compares the two.
func (c *Conn) verify(ctx context.Context, q *call, l *lookup, cached *entry, load Loader) error {
	reason, err := c.dialAndRecheck(ctx, q, l)
	if err != nil {
		return err
	}
	if reason != bypass.None {
		q.reported = true // It has been counted as a hit.
		return c.readUncached(ctx, q, load, reason)
	}
	sent := clock.Now()
	loaded, err := c.loadAhead(ctx, q, load)
	if err != nil {
		return err
	}
	l.shape.LearnCost(clock.Now() - sent)

	if loaded.complete() && compare.SameRows(loaded.Result, &cached.result) {
		l.shape.Count(usage.Verified)
		return nil
	}
	q.hints.trace.markUncacheable()
	// Reading stops at the limits for storing, but the part that was read may be too long already.
	differs := len(loaded.Result.Cells) > len(cached.result.Cells)
	if !differs && loaded.complete() {
		differs = !compare.LeavesOpen(q.statement.Statement, q.plan.Plan, q.Args, loaded.Result, &cached.result)
	}
	if differs && l.stillValid(ctx, cached) {
		l.reportDifference(ctx)
	}
	return nil
}

// stillValid reports false if a write through the driver may explain a difference. Any write that the query saw is
// known under a lease that is taken afterwards.
func (l *lookup) stillValid(ctx context.Context, e *entry) bool {
	l.now = clock.Now()
	l.leaseAsked = false
	return l.lease(ctx) && l.db.tracker.Valid(&e.dependencies)
}

// reportDifference counts and logs a wrong entry, and invalidates its tables.
func (l *lookup) reportDifference(ctx context.Context) {
	faults := l.engine.faults
	l.shape.Count(usage.Verified)
	l.shape.Count(usage.Difference)
	faults.Warn("difference "+l.shape.Text, "a cached result differs from the database's; look for writes that bypass "+
		"the driver, or a query whose result is not fixed by its tables", "query", l.shape.Text)
	change := invalidate.Change{Extent: invalidate.Tagged, Tables: l.tables, Tags: l.tables, Generation: l.generation}
	if l.db.tracker.Invalidate(ctx, change) != nil {
		faults.Add(1)
	}
}
