package cachedsql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"hash/maphash"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// schemaMoved is the reason to start a lookup again.
const schemaMoved = "schema change"

var accessReasons = [...]string{
	invalidate.Unavailable:  "log unavailable",
	invalidate.Writing:      "write in progress",
	invalidate.Unprofitable: "table written too often",
}

// query is the one path of every Query: understand, look up, run, store.
func (c *conn) query(ctx context.Context, q *call) (driver.Rows, error) {
	const attempts = 3
	var p probe
	bypass := schemaMoved
	q.now = invalidate.Now()
	for attempt := 0; bypass == schemaMoved && attempt < attempts && c.session != nil; attempt++ {
		if err := c.understand(ctx, q, attempt > 0); err != nil {
			return nil, err
		}
		var e *entry
		if e, bypass = c.lookup(ctx, q, &p); e != nil {
			c.skipped = skipped{q.text, q.args}
			return c.replay(&e.result, nil), nil
		}
		if bypass != "" {
			continue
		}
		// The key came from what the connection was thought to be. Only now is it dialled.
		if err := c.wake(ctx); err != nil {
			return nil, err
		}
		if c.session.identity != q.st.identity || c.session.Unsafe != "" || c.tx.status != dialect.TxIdle && !c.tx.sees(q.plan.Reads) || q.now >= q.plan.expires {
			bypass = schemaMoved
		}
	}

	if bypass == "" {
		stamp, access := c.session.db.tracker.Stamp(ctx, q.plan.Reads, q.plan.generation)
		if access == invalidate.Granted {
			return c.fill(ctx, q, &p, stamp)
		}
		bypass = accessReasons[access]
	}
	return c.pass(ctx, q, bypass)
}

// lookup returns the query's entry, or else the reason why its result must not be stored, if there is one.
func (c *conn) lookup(ctx context.Context, q *call, p *probe) (_ *entry, bypass string) {
	if bypass = c.admit(ctx, q, p); bypass != "" {
		return nil, bypass
	}
	cache, db, shape := c.cache, c.session.db, q.st.shape
	e := cache.fromMemory(q, p)
	if e == nil && !shape.wants(&cache.shapes, p.hash) {
		return nil, "rarely repeated"
	}

	if !db.quiet(ctx) {
		return nil, accessReasons[invalidate.Writing]
	}
	if access := db.tracker.Lease(ctx, q.plan.Reads, q.now); access != invalidate.Granted {
		return nil, accessReasons[access]
	}
	if db.tracker.Generation() != q.plan.generation {
		return nil, schemaMoved
	}
	if e != nil && p.accepts(e, q, db.tracker) {
		shape.memoryHits.Add(1)
		return e, ""
	}
	if e != nil && !shape.wants(&cache.shapes, p.hash) {
		return nil, "rarely repeated"
	}
	if e = cache.fromShared(ctx, db.tracker, q, p); e != nil && p.accepts(e, q, db.tracker) {
		cache.toMemory(db.tracker, q, p, e)
		shape.sharedHits.Add(1)
		return e, ""
	}
	return nil, ""
}

// admit says why the call must go to the database, or else works out its key.
func (c *conn) admit(ctx context.Context, q *call, p *probe) (bypass string) {
	opts := &c.cache.opts
	if bypass = cmp.Or(q.plan.bypass, c.session.Unsafe); bypass != "" {
		return bypass
	}
	p.hints.gather(ctx, &q.st.Hints)
	switch {
	case opts.Mode == ModeOff:
		return "cache off"
	case p.hints.off:
		return "hint"
	case opts.Mode == ModeHinted && !p.hints.given():
		return "no hint"
	case q.plan.Scoped && p.hints.scope == "":
		return "row-level security"
	case ctx.Err() != nil:
		return "cancelled"
	case c.streams > 0 || c.locked || c.nextTx:
		return "connection state"
	case c.tx.status != dialect.TxIdle && !c.seesCommits(ctx, q):
		return "transaction"
	case q.doubtful || c.unread&sqltext.Settings != 0:
		return "session changed"
	case c.suspect && c.hidden(ctx, q.plan.Relations):
		return "temporary table"
	}

	if c.key, bypass = appendArgs(c.key[:0], c.cache.dialect, q, p.hints.scope); bypass == "" {
		p.args, p.hash = c.key, maphash.Bytes(seed, c.key)^q.st.hash
		p.ttl = cmp.Or(p.hints.ttl, opts.TTL)
	}
	return bypass
}

// fill runs a query that missed. It reads ahead, because callers often stop before the end, and stores the
// result if it turns out complete and small enough.
func (c *conn) fill(ctx context.Context, q *call, p *probe, stamp invalidate.Stamp) (driver.Rows, error) {
	cache, tracker := c.cache, c.session.db.tracker
	sent := invalidate.Now()
	rows, err := c.run(ctx, q, &execution{conn: c, plan: q.plan, kind: q.st.Kind})
	if err != nil {
		q.st.shape.misses.Add(1)
		return nil, err
	}
	result, complete, failure := rows.readAhead(cache.opts.MaxResultBytes, p.hints.maxRows)

	cost := invalidate.Now() - sent
	tracker.Cost(q.plan.Reads, cost)
	q.st.shape.missed(cost, p.outdated || !complete, cache.shared != nil)
	if !complete && failure == nil {
		rows.ahead = &replay{conn: c, result: result}
		return rows, nil
	}
	if failure == nil {
		cache.keep(tracker, q, p, stamp, sent, result)
	}
	return c.replay(result, failure), nil
}

// pass runs a query whose result is not stored. It may be a write.
func (c *conn) pass(ctx context.Context, q *call, bypass string) (driver.Rows, error) {
	x, err := c.begin(ctx, q, bypass)
	if err != nil {
		return nil, err
	}
	rows, err := c.run(ctx, q, &x)
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// run sends a query. The execution ends when its rows are closed: only then is a write's outcome known.
func (c *conn) run(ctx context.Context, q *call, x *execution) (*stream, error) {
	rows := &stream{execution: *x}
	var err error
	if rows.inner, rows.stmt, err = c.sendQuery(ctx, q); err != nil {
		x.end(err)
		return nil, err
	}
	c.streams++
	if x.write != nil {
		c.writing++
	}
	return rows, nil
}
