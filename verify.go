package cachedsql

import (
	"context"
	"database/sql/driver"
	"math/rand/v2"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/invalidate"
)

func (c *Cache) verifies(q *call) bool {
	if c.opts.Mode == ModeShadow {
		return true
	}
	return c.opts.Verify > 0 && q.outcome != StaleHit && !q.hints.background && rand.Float64() < c.opts.Verify
}

// verify answers a hit from the database, and compares the two.
func (c *conn) verify(ctx context.Context, q *call, e *entry) (driver.Rows, error) {
	if err := c.wake(ctx); err != nil {
		return nil, err
	}
	if c.session.identity != q.identity || c.session.db != q.db || q.now >= q.plan.expires || c.obstacle(ctx, q) != "" {
		// The plan may not hold on the real connection. The call has been reported, as a hit.
		q.hints.background = true
		q.hints.sources.spoil()
		return c.pass(ctx, q, schemaMoved)
	}
	sent := invalidate.Now()
	rows, result, failure, err := c.fetch(ctx, q)
	if err != nil {
		return nil, err
	}
	q.shape.learnCost(invalidate.Now() - sent)

	// Reading stops at the limits for storing, and the part read may be too long already.
	complete := rows.closed && failure == nil
	if complete && sameRows(result, &e.result) {
		q.shape.verified.Add(1)
	} else {
		q.hints.sources.spoil()
		if complete && !q.leavesOpen(result, &e.result) || outgrown(result, &e.result) {
			c.cache.differs(ctx, q, e)
		}
	}
	return rows.resume(result, failure), nil
}

func outgrown(fresh, cached *codec.Result) bool { return len(fresh.Cells) > len(cached.Cells) }

// differs reports a wrong entry, unless a write through the driver explains it. Any such write that the query
// saw is known under a lease that is taken after the query.
func (c *Cache) differs(ctx context.Context, q *call, e *entry) {
	if q.now = invalidate.Now(); q.lease(ctx) != "" || !q.db.tracker.Valid(&e.proof) {
		return
	}
	q.shape.verified.Add(1)
	q.shape.differences.Add(1)
	c.warn("difference "+q.shape.text, "a cached result differs from the database's; look for writes that go round "+
		"the driver, or a query whose result is not fixed by its tables", "query", q.shape.text)
	change := invalidate.Change{Reach: invalidate.Tagged, Tables: q.tables, Tags: q.tables, Generation: q.generation}
	if q.db.void(ctx, change) != nil {
		c.faults.Add(1)
	}
}
