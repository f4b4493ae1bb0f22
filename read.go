package cachedsql

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/connection"
	"github.com/cachedsql/cachedsql/internal/lookup"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/internal/value"
	"github.com/cachedsql/cachedsql/invalidate"
)

// query is the one path of every Query: understand, look up, run, store.
func (c *conn) query(ctx context.Context, q *call) (rows driver.Rows, err error) {
	const attempts = 3
	if sources := q.start(ctx).search.Hints.Sources; sources != nil {
		defer func() { sources.SpoilUnless(rows != nil) }()
	}
	bypass := lookup.SchemaMoved
	for attempt := 0; bypass == lookup.SchemaMoved && attempt < attempts && c.live.Session() != nil; attempt++ {
		if err = c.live.UnderstandQuery(ctx, &q.Call, attempt > 0); err != nil {
			break
		}
		if bypass = c.admit(ctx, q); bypass != "" {
			break
		}
		var e *lookup.Entry
		if e, bypass = q.search.Find(ctx); e != nil {
			rows, err = c.serve(ctx, q, e)
		} else if bypass == "" {
			rows, bypass, err = c.miss(ctx, q)
		}
	}
	if rows == nil && err == nil {
		return c.pass(ctx, q, bypass)
	}
	return rows, err
}

// admit says why the call must go to the database, or else sets up its search. Either way it sets the search's
// database only if the plan's tags cover all that the result depends on.
func (c *conn) admit(ctx context.Context, q *call) (bypass string) {
	s, st, opts := &q.search, q.Statement, &c.cache.opts
	s.DB = nil
	if bypass = c.live.Obstacle(ctx, &q.Call, s.Hints.Scope != ""); bypass != "" {
		return bypass
	}
	s.Tiers, s.DB, s.Shape = c.cache.tiers, c.live.Session().DB, st.Usage
	s.Identity, s.Query, s.Tables, s.Generation = st.Identity, st.Text, q.Plan.Reads, q.Plan.Generation

	switch s.Hints.Add(&st.Hints); {
	case opts.Mode == ModeOff:
		return "cache off"
	case s.Hints.Off:
		s.DB = nil
		return "hint"
	case opts.Mode == ModeHinted && !s.Hints.Given():
		return "no hint"
	}
	if c.key, bypass = appendArgs(c.key[:0], c.cache.dialect, q); bypass != "" {
		s.DB = nil
		return bypass
	}
	s.Key, s.Hash = c.key, memoryKey(st.Hash, c.key)
	s.TTL, s.Alone = cmp.Or(s.Hints.TTL, opts.TTL), c.live.InTransaction()
	s.Reloadable = c.live.Reproducible() && !q.Plan.Scoped
	if s.Hints.Background && s.Hints.Sources == nil && !s.Reloadable {
		return "row-level security" // It began after the hit, and this connection lacks the scope's settings.
	}
	return ""
}

func (c *conn) serve(ctx context.Context, q *call, e *lookup.Entry) (driver.Rows, error) {
	s := &q.search
	c.cache.report(ctx, s, s.Outcome, "")
	s.Served(e)
	if c.cache.verifies(s) {
		return c.verify(ctx, q, e)
	}
	if s.Due(e) {
		c.reload(ctx, q, e)
	}
	c.live.Skip(&q.Call)
	return c.replay(&e.Result, nil), nil
}

// miss gets the result from whoever has it or is fetching it, or else fetches and stores it.
func (c *conn) miss(ctx context.Context, q *call) (rows driver.Rows, bypass string, err error) {
	defer func() { q.search.Release(ctx.Err() != nil || bypass == lookup.SchemaMoved) }()
	e, bypass := q.search.Claim(ctx)
	if e != nil {
		q.search.Release(false)
		rows, err = c.serve(ctx, q, e)
	} else if bypass == "" {
		if bypass, err = c.wake(ctx, q); bypass == "" && err == nil {
			rows, err = c.fill(ctx, q)
		}
	}
	return rows, bypass, err
}

// wake dials, and checks the key and the plan, which came from what the connection was thought to be.
func (c *conn) wake(ctx context.Context, q *call) (bypass string, err error) {
	if err := c.live.Wake(ctx); err != nil {
		return "", err
	}
	c.live.AgeSession(q.Now)
	s, session := &q.search, c.live.Session()
	if session.Identity != s.Identity || session.DB != s.DB || q.Now >= q.Plan.Expires || c.live.Obstacle(ctx, &q.Call, s.Hints.Scope != "") != "" {
		return lookup.SchemaMoved, nil
	}
	if c.live.Mistyped(ctx, &q.Call) {
		bypass, err = "prepared for other types", ctx.Err()
	}
	return bypass, err
}

// fill stores the result if it turns out complete and small enough.
func (c *conn) fill(ctx context.Context, q *call) (driver.Rows, error) {
	s := &q.search
	c.cache.report(ctx, s, usage.Miss, "")
	sent := invalidate.Now()
	rows, err := c.readAhead(ctx, q)
	if err != nil {
		return nil, err
	}
	s.Queried(invalidate.Now()-sent, !rows.closed)
	s.DB.Poller.Watch(q.Plan.Relations, sent+s.TTL) // Views have no tags.
	switch {
	case c.live.Drifted():
		s.Hints.Sources.Spoil()
	case rows.complete():
		tags := q.Plan.ReadTags(q.Args, rows.read)
		s.Depends(tags)
		s.Keep(sent, rows.read, tags)
	default:
		c.dependsUnseen(q)
	}
	return rows.resume(), nil
}

// readAhead runs a cacheable query and reads its result, because callers often stop before the end.
func (c *conn) readAhead(ctx context.Context, q *call) (*stream, error) {
	rows, err := c.run(ctx, q, c.live.Read(&q.Call))
	if err == nil {
		rows.readAhead(c.cache.opts.MaxResultBytes, q.search.Hints.MaxRows)
	}
	return rows, err
}

// pass runs a query whose result is not stored. It may be a write.
func (c *conn) pass(ctx context.Context, q *call, bypass string) (driver.Rows, error) {
	if q.search.DB == nil || bypass == lookup.SchemaMoved {
		q.search.Hints.Sources.Spoil()
	}
	x, err := c.begin(ctx, q, bypass)
	if err != nil {
		return nil, err
	}
	rows, err := c.run(ctx, q, x)
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (c *conn) run(ctx context.Context, q *call, x connection.Execution) (rows *stream, err error) {
	rows = &stream{conn: c, execution: x, sources: q.search.Hints.Sources}
	rows.inner, err = rows.execution.Query(ctx, &q.Call)
	return rows, err
}

// dependsUnseen tells a fragment that is being built of a query whose result the cache does not have.
func (c *conn) dependsUnseen(q *call) {
	s := &q.search
	if s.Hints.Sources == nil {
		return
	}
	// A query that the mode turned away has no key yet, and an argument may read the clock.
	if _, bypass := appendArgs(nil, c.cache.dialect, q); bypass != "" || s.DB == nil || q.Plan.Bypass != "" {
		s.Hints.Sources.Spoil()
		return
	}
	s.Identity = q.Statement.Identity
	s.Depends(q.Plan.ReadTags(q.Args, &codec.Result{}))
}

// reload has the call run again in the background, on another connection, where it takes the usual path.
func (c *conn) reload(ctx context.Context, q *call, e *lookup.Entry) {
	cache, text, prepared := c.cache, q.Text, q.Prepared != nil
	args := make([]any, len(q.Args))
	for i, arg := range q.Args {
		args[i] = sql.Named(arg.Name, value.Detach(arg.Value))
	}
	q.search.Reload(ctx, e, func(ctx context.Context) {
		// An error here is the next caller's to meet.
		if pool := cache.reloadPool(); !prepared {
			_ = pool.QueryRowContext(ctx, text, args...).Scan()
		} else if s, err := pool.PrepareContext(ctx, text); err == nil {
			_, _ = s.QueryRowContext(ctx, args...).Scan(), s.Close()
		}
	})
}
