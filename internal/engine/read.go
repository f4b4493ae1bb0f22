package engine

import (
	"cmp"
	"context"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// This file is the read flow: understand the query, look for its entry, or else run it and store the result.

// Read answers a query. After a hit it returns the result, which the caller must not change. Otherwise it calls
// load, which gives the caller its rows, and returns nil.
func (c *Conn) Read(ctx context.Context, req Request, load Loader) (*codec.Result, error) {
	q := c.newCall(ctx, req)
	hit, reason, err := c.readReplanning(ctx, &q, load)
	if err == nil && reason != bypass.None {
		err = c.readUncached(ctx, &q, load, reason)
	}
	if err != nil {
		q.hints.trace.markUncacheable() // No tag says when an error would go away.
	}
	return hit, err
}

// readReplanning is readCached, started again if it finds that the query's plan is out of date. The plan is made
// before the lease is taken, and the lease may bring news of DDL.
func (c *Conn) readReplanning(ctx context.Context, q *call, load Loader) (hit *codec.Result, reason bypass.Reason, err error) {
	const attempts = 3
	reason = bypass.SchemaChange
	for attempt := 0; attempt < attempts && reason == bypass.SchemaChange && c.session != nil; attempt++ {
		hit, reason, err = c.readCached(ctx, q, load, attempt > 0)
	}
	return hit, reason, err
}

// readCached answers a query through the cache, or returns the reason why it cannot, with nothing sent.
func (c *Conn) readCached(ctx context.Context, q *call, load Loader, replan bool) (hit *codec.Result, reason bypass.Reason, err error) {
	// 1. Understand the query. For a text that has been seen before, this is one look-up.
	if err := c.analyzeQuery(ctx, q, replan); err != nil {
		return nil, bypass.None, err
	}

	// 2. Check that it may be cached, and build its key.
	if reason := c.checkAndBuildKey(ctx, q); reason != bypass.None {
		return nil, reason, nil
	}
	l := c.newLookup(q)

	// 3. Look in memory. Most hits end here, with no connection dialled.
	found, reason := l.findInMemory(ctx)

	// 4. Wait for another caller that is filling the entry, or look in the shared tier.
	if found == nil && reason == bypass.None {
		defer func() { l.release(ctx.Err() != nil || reason == bypass.SchemaChange) }()
		found, reason = l.findElsewhere(ctx)
	}
	if found != nil {
		hit, err := c.serve(ctx, q, &l, found, load)
		return hit, bypass.None, err
	}
	if reason != bypass.None {
		return nil, reason, nil
	}

	// 5. Run the query and store its result.
	reason, err = c.dialAndRecheck(ctx, q, &l)
	if err != nil || reason != bypass.None {
		return nil, reason, err
	}
	return nil, bypass.None, c.fill(ctx, q, &l, load)
}

// checkAndBuildKey says why the query may not be cached. If it may, the arguments' part of its key is left in c.key.
func (c *Conn) checkAndBuildKey(ctx context.Context, q *call) (reason bypass.Reason) {
	reason = c.bypassReason(ctx, q)
	q.hints.add(&q.statement.Hints)
	q.tagsComplete = reason == bypass.None && !q.hints.Off

	config := &c.engine.config
	switch {
	case reason != bypass.None:
		return reason
	case config.Mode == ModeOff:
		return bypass.CacheOff
	case q.hints.Off:
		return bypass.Hint
	case config.Mode == ModeHinted && !q.hints.askForCaching():
		return bypass.NoHint
	case q.hints.isReload() && !c.reloadable(q):
		return bypass.RowSecurity // It was turned on after the hit, and this connection lacks the scope's settings.
	}
	c.key, reason = config.Keys.AppendArgs(c.key[:0], q.hints.Scope, q.asPrepared, q.Args)
	return reason
}

// bypassReason says why the query might give another result on this connection than elsewhere with the same key.
func (c *Conn) bypassReason(ctx context.Context, q *call) bypass.Reason {
	switch {
	case q.plan.reason != bypass.None:
		return q.plan.reason
	case c.session.Unsafe != bypass.None:
		return c.session.bypassReason()
	case q.plan.NeedsCallerScope && q.hints.Scope == "":
		return bypass.RowSecurity
	case ctx.Err() != nil:
		return bypass.Cancelled
	case c.state.Restricted():
		return bypass.ConnectionState
	case c.state.InTransaction() && !c.seesCommitted(ctx, q):
		return bypass.Transaction
	case q.namesUncertain || c.state.Stale() || c.literalsStale(q.statement):
		return bypass.SessionChanged
	case c.shadowed(ctx, q):
		return bypass.TemporaryTable
	}
	return bypass.None
}

func (c *Conn) newLookup(q *call) lookup {
	st := q.statement
	return lookup{
		engine: c.engine, db: c.session.db, shape: st.usage, hints: q.hints, now: q.now,
		key:        entryKey{identity: st.identity, query: st.Text, args: c.key, hash: hashKey(st.hash, c.key)},
		tables:     q.plan.Reads,
		generation: q.plan.generation,
		ttl:        cmp.Or(q.hints.TTL, c.engine.config.TTL),
		holdsLocks: c.state.InTransaction(),
		reloadable: c.reloadable(q),
	}
}

// findInMemory returns the entry if this process has one that the caller can use. Otherwise it returns the reason not
// to store one, if there is any.
func (l *lookup) findInMemory(ctx context.Context) (*entry, bypass.Reason) {
	found := l.fromMemory()
	switch {
	case found == nil:
	case l.lease(ctx) && l.accepts(ctx, found):
		l.outcome = usage.MemoryHit
		if l.hints.Stale > 0 {
			found.validAt.Store(int64(l.now))
		}
		return found, bypass.None
	case l.acceptsStale(found):
		l.outcome = usage.StaleHit
		return found, bypass.None
	case l.refusal != bypass.None:
		return nil, l.unlessWantedStale(l.refusal)
	}
	if !l.refreshes() && !l.shape.WorthStoring(l.key.hash) {
		return nil, bypass.RarelyRepeated
	}
	l.localOnly = l.quickerThanShared()
	return nil, bypass.None
}

// findElsewhere returns an entry that another caller or process has filled. If it returns neither an entry nor a
// reason, the caller is to fill one: it has been given the stamp, and others may wait for it until release.
func (l *lookup) findElsewhere(ctx context.Context) (*entry, bypass.Reason) {
	// Where the lease takes a round trip, the one to the shared tier overlaps with it.
	leasePending := !l.leaseAsked && l.db.tracker.RequestLease(l.tables, l.now)
	if leasePending || l.lease(ctx) {
		if found := l.joinFlight(ctx); found != nil {
			l.release(false)
			return found, bypass.None
		}
	}
	if !l.lease(ctx) {
		return nil, l.unlessWantedStale(l.refusal)
	}

	// The stamp is taken before the query is sent, so any write that the query misses is later than the stamp.
	var previous *invalidate.Dependencies
	if l.invalidated != nil {
		previous = &l.invalidated.dependencies
	}
	stamp, reason := l.db.stamp(ctx, l.tables, previous, l.generation)
	l.stamp = stamp
	return nil, l.unlessWantedStale(reason)
}

// serve finishes a hit. It returns nil if the hit was picked to be verified, and so went to the database after all.
func (c *Conn) serve(ctx context.Context, q *call, l *lookup, found *entry, load Loader) (*codec.Result, error) {
	l.reportHit(ctx, found)
	if l.wantsVerifying() {
		return nil, c.verify(ctx, q, l, found, load)
	}
	if l.claimReload(found) {
		c.engine.reloadQuery(ctx, q, l, found)
	}
	c.rememberHit(q, &found.result)
	return &found.result, nil
}

// dialAndRecheck gets the connection ready to run a query whose result is to be stored. The key and the plan came
// from what the connection was thought to be, which dialling it may have shown to be wrong.
func (c *Conn) dialAndRecheck(ctx context.Context, q *call, l *lookup) (bypass.Reason, error) {
	if err := c.ensureDialed(ctx); err != nil {
		return bypass.None, err
	}
	c.expireSession(q.now)
	sameSession := c.session.identity == l.key.identity && c.session.db == l.db
	if !sameSession || q.now >= q.plan.expires || c.bypassReason(ctx, q) != bypass.None {
		return bypass.SchemaChange, nil // This makes readReplanning start again, whatever it was that changed.
	}
	if c.paramTypesStale(ctx, q) {
		return bypass.ParamTypesStale, ctx.Err()
	}
	return bypass.None, nil
}

// fill runs the query, and stores the result if that turns out complete and small enough.
func (c *Conn) fill(ctx context.Context, q *call, l *lookup, load Loader) error {
	l.reportMiss(ctx)
	sent := clock.Now()
	loaded, err := c.loadAhead(ctx, q, load)
	if err != nil {
		return err
	}
	l.learnFill(clock.Now()-sent, loaded.Truncated)
	l.db.poller.Watch(q.plan.Relations, sent+l.ttl) // The entry's tags do not name the views that it reads.

	switch {
	case c.state.Stale():
		// The server changed a setting as it ran the query, so the key may not stand for this result.
		q.hints.trace.markUncacheable()
	case loaded.complete():
		tags := q.plan.ReadTags(q.Args, loaded.Result)
		q.hints.trace.add(l.origin(), tags)
		l.store(sent, loaded.Result, tags)
	default:
		c.traceUnstored(q)
	}
	return nil
}

// loadAhead runs a cacheable query and reads its whole result at once, because callers often stop before the end.
func (c *Conn) loadAhead(ctx context.Context, q *call, load Loader) (Loaded, error) {
	x := c.newExecution(q)
	c.state.Sending(x.step)
	return x.query(ctx, q, load, Limit{Bytes: c.engine.config.MaxResultBytes, Rows: q.hints.MaxRows})
}

// readUncached runs a query whose result is not stored. It may write, so it takes the write flow.
func (c *Conn) readUncached(ctx context.Context, q *call, load Loader, reason bypass.Reason) error {
	if !q.tagsComplete || reason == bypass.SchemaChange {
		q.hints.trace.markUncacheable()
	}
	x, err := c.beginExecution(ctx, q, reason)
	if err != nil {
		return err
	}
	_, err = x.query(ctx, q, load, Limit{})
	return err
}
