package cachedsql

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/connection"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// exec is the one path of every Exec: understand, open, run, close.
func (c *conn) exec(ctx context.Context, q *call) (result driver.Result, err error) {
	if sources := q.start(ctx).search.Hints.Sources; sources != nil {
		defer func() { sources.SpoilUnless(result != nil && err == nil) }()
	}
	x, err := c.begin(ctx, q, "no rows asked for")
	if err != nil {
		return nil, err
	}
	return x.Exec(ctx, &q.Call)
}

// begin understands and opens any statement whose result is not stored. If that turns out to be a read, it has
// bypassed the cache for the reason given.
func (c *conn) begin(ctx context.Context, q *call, bypass string) (x connection.Execution, err error) {
	if err := c.live.Approach(ctx, &q.Call); err != nil {
		return x, err
	}
	var change invalidate.Change
	if s := &q.search; q.Plan == nil {
		s.Hints.Sources.Spoil()
	} else {
		st := q.Statement
		switch s.Shape, change = st.Usage, c.live.Change(ctx, &q.Call); {
		case change.Reach != invalidate.Nothing:
			c.cache.report(ctx, s, usage.Write, "")
			s.Shape.Wrote(q.Now, &change)
			s.Hints.Sources.Spoil()
		case st.Kind == sqltext.Read:
			c.cache.report(ctx, s, usage.Bypass, bypass)
			if c.dependsUnseen(q); s.Hints.Sources != nil && c.live.Mistyped(ctx, &q.Call) {
				s.Hints.Sources.Spoil()
			}
		case st.Kind == sqltext.Harmless && len(st.Tables)+len(st.Calls) > 0:
			s.Hints.Sources.Spoil()
		}
	}
	return c.live.Open(ctx, &q.Call, &change)
}
