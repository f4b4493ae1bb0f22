package cachedsql

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"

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
	rows, result, failure, err := c.fetch(ctx, q)
	if err != nil {
		return nil, err
	}
	q.shape.verified.Add(1)
	if rows.closed && failure == nil && c.session.identity == q.identity && !sameRows(result, &e.result) {
		// A write through the driver that the query may have seen is known under a new lease.
		if q.now = invalidate.Now(); q.lease(ctx) == "" && q.db.tracker.Valid(&e.proof) {
			c.cache.differs(ctx, q)
		}
	}
	return rows.resume(result, failure), nil
}

func (c *Cache) differs(ctx context.Context, q *call) {
	q.shape.differences.Add(1)
	q.hints.sources.spoil()
	c.warn("difference "+q.shape.text, "a cached result differs from the database's; look for writes that go round "+
		"the driver, or a query whose result is not fixed by its tables", "query", q.shape.text)
	change := invalidate.Change{Reach: invalidate.Tagged, Tables: q.tables, Tags: q.tables, Generation: q.generation}
	if q.db.void(ctx, change) != nil {
		c.faults.Add(1)
	}
}

// sameRows ignores the order of rows, which even ORDER BY leaves open among equals.
func sameRows(a, b *codec.Result) bool {
	sorted := func(r *codec.Result) (rows []string) {
		for row := range slices.Chunk(r.Cells, len(r.Columns)) {
			rows = append(rows, fmt.Sprintf("%#v", row))
		}
		slices.Sort(rows)
		return rows
	}
	return len(a.Columns) == len(b.Columns) && (reflect.DeepEqual(a.Cells, b.Cells) || slices.Equal(sorted(a), sorted(b)))
}
