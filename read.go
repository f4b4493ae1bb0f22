package cachedsql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"hash/maphash"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// query is the one path of every Query: understand, look up, run, store.
func (c *conn) query(ctx context.Context, q *call) (driver.Rows, error) {
	q.now = invalidate.Now()
	q.hints.load(ctx)
	rows, err := c.answer(ctx, q)
	if err != nil {
		q.hints.sources.spoil()
	}
	return rows, err
}

func (c *conn) answer(ctx context.Context, q *call) (driver.Rows, error) {
	const attempts = 3
	bypass := schemaMoved
	for attempt := 0; bypass == schemaMoved && attempt < attempts && c.session != nil; attempt++ {
		if c.session.follower != nil {
			c.followPrimary(ctx, q.now)
		}
		if err := c.understand(ctx, q, attempt > 0); err != nil {
			return nil, err
		}
		if bypass = c.admit(ctx, q); bypass != "" {
			break
		}
		var e *entry
		if e, bypass = q.find(ctx); e != nil {
			return c.serve(ctx, q, e)
		}
		if bypass == "" || q.keepsAnyway(bypass) {
			if rows, err := c.miss(ctx, q, &bypass); rows != nil || err != nil {
				return rows, err
			}
		}
	}
	if q.db == nil || bypass == schemaMoved {
		q.hints.sources.spoil()
	}
	return c.pass(ctx, q, bypass)
}

// admit says why the call must go to the database, or else sets up its search. Either way it sets the search's
// database only if the plan's tags cover all that the result depends on.
func (c *conn) admit(ctx context.Context, q *call) (bypass string) {
	q.db = nil
	if bypass = c.obstacle(ctx, q); bypass != "" {
		return bypass
	}
	q.db, q.shape, q.tables, q.generation = c.session.db, q.st.shape, q.plan.Reads, q.plan.generation

	opts := &c.cache.opts
	switch q.hints.with(&q.st.Hints); {
	case opts.Mode == ModeOff:
		return "cache off"
	case q.hints.off:
		q.db = nil
		return "hint"
	case opts.Mode == ModeHinted && !q.hints.given():
		return "no hint"
	}
	if c.key, bypass = appendArgs(c.key[:0], c.cache.dialect, q); bypass != "" {
		q.db = nil
		return bypass
	}
	q.identity, q.subject, q.key, q.hash = q.st.identity, q.st.Text, c.key, maphash.Bytes(seed, c.key)^q.st.hash
	q.ttl, q.alone = cmp.Or(q.hints.ttl, opts.TTL), c.tx.status != dialect.TxIdle
	// Another connection would have neither this one's settings nor its private database.
	q.reloadable = (!c.altered || !c.cache.uniform) && !q.plan.Scoped && !c.session.Private
	if q.hints.background && q.hints.sources == nil && !q.reloadable {
		return "row-level security" // It began after the hit, and this connection lacks the scope's settings.
	}
	return ""
}

// obstacle says why the query might give another result here than elsewhere with the same key.
func (c *conn) obstacle(ctx context.Context, q *call) string {
	switch {
	case q.plan.bypass != "":
		return q.plan.bypass
	case c.session.Unsafe != "":
		return c.session.whyUnsafe()
	case q.plan.Scoped && q.hints.scope == "":
		return "row-level security"
	case ctx.Err() != nil:
		return "cancelled"
	case c.streams > 0 || c.locked || c.nextTx:
		return "connection state"
	case c.tx.status != dialect.TxIdle && !c.seesCommits(ctx, q):
		return "transaction"
	case q.doubtful || c.unread&sqltext.Settings != 0 || c.literalsDiffer(q.st):
		return "session changed"
	case c.suspect && c.hidden(ctx, q):
		return "temporary table"
	}
	return ""
}

func (c *conn) serve(ctx context.Context, q *call, e *entry) (driver.Rows, error) {
	q.report(ctx, c.cache, q.outcome, "")
	q.hints.sources.addEntry(&q.search, e)
	if c.cache.verifies(q) {
		return c.verify(ctx, q, e)
	}
	if q.due(e) {
		c.reloadQuery(ctx, q, e)
	}
	c.skipped = skipped{q.text, q.args}
	return c.replay(&e.result, nil), nil
}

// miss gets the result from whoever is fetching it, or fetches and stores it. If it returns nothing, it has set
// the reason why not.
func (c *conn) miss(ctx context.Context, q *call, bypass *string) (driver.Rows, error) {
	defer func() { q.release(ctx.Err() != nil || *bypass == schemaMoved) }()
	if q.stamp = (invalidate.Stamp{}); *bypass == "" {
		var e *entry
		if e, *bypass = q.claim(ctx); e != nil {
			return c.serve(ctx, q, e)
		} else if *bypass != "" && !q.keepsAnyway(*bypass) {
			return nil, nil
		}
	}
	// The key came from what the connection was thought to be. Only now is it dialled.
	if err := c.wake(ctx); err != nil {
		return nil, err
	}
	if c.session.identity != q.identity || c.session.db != q.db || q.now >= q.plan.expires || c.obstacle(ctx, q) != "" {
		*bypass = schemaMoved
		return nil, nil
	}
	return c.fill(ctx, q)
}

// fill stores the result if it turns out complete and small enough.
func (c *conn) fill(ctx context.Context, q *call) (driver.Rows, error) {
	q.report(ctx, c.cache, Miss, "")
	sent := invalidate.Now()
	rows, result, failure, err := c.fetch(ctx, q)
	if err != nil {
		return nil, err
	}
	cost := invalidate.Now() - sent
	q.db.tracker.Cost(q.tables, cost)
	q.db.poller.Watch(q.plan.Relations, sent+q.ttl) // Views have no tags.
	q.shape.missed(cost, q.outdated, !rows.closed, c.cache.shared != nil)
	if rows.closed && failure == nil {
		tags := q.plan.ReadTags(q.args, result)
		q.hints.sources.add(&q.search, tags)
		q.keep(sent, result, tags)
	} else {
		q.hints.sources.addUnseen(q)
	}
	return rows.resume(result, failure), nil
}

// fetch runs a cacheable query and reads ahead, because callers often stop before the end.
func (c *conn) fetch(ctx context.Context, q *call) (*stream, *codec.Result, *failure, error) {
	rows, err := c.run(ctx, q, &execution{conn: c, plan: q.plan, kind: q.st.Kind, sources: q.hints.sources})
	if err != nil {
		return nil, nil, nil, err
	}
	result, failure := rows.readAhead(c.cache.opts.MaxResultBytes, q.hints.maxRows)
	return rows, result, failure, nil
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
	err := errPanicked
	defer func() {
		if err != nil {
			x.end(err)
		}
	}()
	rows.inner, rows.stmt, err = c.sendQuery(ctx, q)
	if r, ok := c.link.(dialect.Repreparer); ok && err != nil && q.stmt == nil && x.kind == sqltext.Read && r.Reprepares(err) {
		rows.inner, rows.stmt, err = c.sendQuery(ctx, q)
	}
	if err != nil {
		return nil, err
	}
	if x.tx != sqltext.TxNone {
		// Other statements may run before these rows are closed, and may move the transaction on.
		rows.tx, c.tx.status, c.tx.readCommitted = sqltext.TxUnclear, dialect.TxUnknown, false
	}
	c.streams++
	if x.write != nil {
		c.writing++
	}
	return rows, nil
}
