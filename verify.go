package cachedsql

import (
	"context"
	"database/sql/driver"
	"math/rand/v2"

	"github.com/cachedsql/cachedsql/internal/compare"
	"github.com/cachedsql/cachedsql/internal/lookup"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

func (c *Cache) verifies(s *lookup.Search) bool {
	return c.opts.Mode == ModeShadow ||
		c.opts.Verify > 0 && s.Outcome != usage.StaleHit && !s.Hints.Background && rand.Float64() < c.opts.Verify
}

// verify answers a hit from the database, and compares the two.
func (c *conn) verify(ctx context.Context, q *call, e *lookup.Entry) (driver.Rows, error) {
	s := &q.search
	if bypass, err := c.wake(ctx, q); err != nil {
		return nil, err
	} else if bypass != "" {
		s.Hints.Background = true // The call has been reported, as a hit.
		return c.pass(ctx, q, bypass)
	}
	sent := invalidate.Now()
	rows, err := c.readAhead(ctx, q)
	if err != nil {
		return nil, err
	}
	s.Shape.LearnCost(invalidate.Now() - sent)

	if rows.complete() && compare.SameRows(rows.read, &e.Result) {
		s.Shape.Count(usage.Verified)
		return rows.resume(), nil
	}
	s.Hints.Sources.Spoil()
	// Reading stops at the limits for storing, and the part read may be too long already.
	wrong := len(rows.read.Cells) > len(e.Result.Cells) ||
		rows.complete() && !compare.LeavesOpen(q.Statement.Statement, q.Plan.Plan, q.Args, rows.read, &e.Result)
	// A write through the driver may explain it. Any that the query saw is known under a lease taken afterwards.
	if wrong && s.StillValid(ctx, e) {
		c.cache.differs(ctx, s)
	}
	return rows.resume(), nil
}

func (c *Cache) differs(ctx context.Context, s *lookup.Search) {
	s.Shape.Count(usage.Verified)
	s.Shape.Count(usage.Difference)
	c.faults.Warn("difference "+s.Shape.Text, "a cached result differs from the database's; look for writes that go round "+
		"the driver, or a query whose result is not fixed by its tables", "query", s.Shape.Text)
	change := invalidate.Change{Reach: invalidate.Tagged, Tables: s.Tables, Tags: s.Tables, Generation: s.Generation}
	if s.DB.Tracker.Void(ctx, change) != nil {
		c.faults.Add(1)
	}
}
