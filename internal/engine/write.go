package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/session"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// This file is the write flow: understand the statement, open its change in the log, run it, and close the change.
// Every statement whose result is not stored comes this way, and so do the start and the commit of a transaction.

// Write runs a statement that returns no rows. It opens whatever the statement can make visible, and then calls send.
// In a transaction, opening is usually left to Commit.
func (c *Conn) Write(ctx context.Context, req Request, send func() error) error {
	q := c.newCall(ctx, req)
	x, err := c.beginExecution(ctx, &q, bypass.Exec)
	if err != nil {
		q.hints.trace.markUncacheable()
		return err
	}
	return x.run(ctx, &q, send)
}

// Begin calls send to start a transaction. On MySQL that commits the one before, so it is a write like any other.
func (c *Conn) Begin(ctx context.Context, level session.Isolation, send func() error) error {
	q := impliedCall("BEGIN")
	q.hints.trace = HintsFrom(ctx).trace
	x, err := c.beginExecution(ctx, &q, bypass.None)
	if err == nil {
		x.step.Isolation = level
		err = x.run(ctx, &q, send)
	}
	if err != nil {
		q.hints.trace.markUncacheable()
		return err
	}
	c.txTrace = q.hints.trace
	return nil
}

// Commit opens the transaction's writes and calls commit. If they cannot be opened, it calls rollback instead.
func (c *Conn) Commit(ctx context.Context, commit, rollback func() error) error {
	c.txTrace = nil
	q := impliedCall("COMMIT")
	x, err := c.beginExecution(ctx, &q, bypass.None)
	if err != nil {
		_ = c.Rollback(rollback) // The first error says why.
		return err
	}
	return x.run(ctx, &q, commit)
}

// Rollback calls send to roll the transaction back. That makes nothing visible, so nothing is opened.
func (c *Conn) Rollback(send func() error) error {
	c.txTrace = nil
	c.lastHit.forget()
	c.endLoan()
	err := send()
	if c.session != nil {
		c.finishStep(session.Step{Kind: sql.Harmless, Tx: sql.TxRollback}, err)
	}
	return err
}

// Lend lets the caller use the Transport directly. That counts as one statement that may do anything, and that lasts
// until the Conn is next used.
func (c *Conn) Lend(ctx context.Context) (err error) {
	q := impliedCall(unknownText)
	c.loan, err = c.beginExecution(ctx, &q, bypass.None)
	return err
}

// beginExecution does all that must come before a statement is sent. If that turns out to be a read, it is counted as
// a bypass for the given reason. The caller must run the execution, which ends in finish.
func (c *Conn) beginExecution(ctx context.Context, q *call, reason bypass.Reason) (*execution, error) {
	// 1. Understand the statement, on a real connection.
	if err := c.ensureDialed(ctx); err != nil {
		return nil, err
	}
	if c.session == nil && !c.retrySession(ctx, q) {
		return c.beginUntracked(ctx, q)
	}
	if err := c.analyzeWrite(ctx, q); err != nil {
		return nil, err
	}
	x := c.newExecution(q)
	c.catchUpServer(ctx, x.step)

	// 2. Work out its change.
	change := c.changeOf(ctx, q)
	c.reportUncached(ctx, q, &change, reason)

	// 3. Open what can become visible now. In a transaction, most changes are opened only at the commit.
	if change.Extent != invalidate.Nothing && x.step.Effects&sql.Recalls == 0 {
		c.resolveTxStatus(ctx)
	}
	var err error
	if visible := c.state.ChangeToOpen(x.step, &change); visible.Extent != invalidate.Nothing {
		x.write, err = c.open(ctx, q, visible)
	}
	if err != nil {
		err = x.fallBackToReadOnly(ctx, q, err)
	}
	if err != nil {
		c.state.NotSent()
		return nil, err
	}

	// Its effects on the session count from now. Step 4, to run it, is execution.run or execution.query.
	c.applyEffects(ctx, q, x.step)
	return x, nil
}

// changeOf says what a statement may write. The result shares memory with the plan and the connection.
func (c *Conn) changeOf(ctx context.Context, q *call) invalidate.Change {
	p := q.plan
	change := invalidate.Change{Extent: p.Extent, Tables: p.Writes, OtherSchemas: p.OtherSchemas, Generation: p.generation}
	switch {
	case p.Extent == invalidate.Nothing:
		// The routines that it calls may not be the ones that were found to write nothing.
		codeReplaced := p.UsesCode && p.generation != c.session.db.tracker.Generation()
		callsUncertain := q.namesUncertain && len(q.statement.Calls) > 0 && c.state.TxStatus() != dialect.TxFailed
		if codeReplaced || callsUncertain {
			change.Extent = invalidate.AllRows
		}
	case p.Extent > invalidate.Tagged:
	case q.namesUncertain || c.session.Opaque || c.shadowed(ctx, q):
		change.Extent = invalidate.AllRows
	case c.paramTypesStale(ctx, q):
		change.Tags = p.Writes // Its arguments may name other rows than they seem to, so whole tables count.
	default:
		c.tags = p.AppendWriteTags(c.tags[:0], q.Args)
		change.Tags = c.tags
	}
	return change
}

// reportUncached counts the statement as a write or a bypass, and tells the fragment that is being built.
func (c *Conn) reportUncached(ctx context.Context, q *call, change *invalidate.Change, reason bypass.Reason) {
	st, trace := q.statement, q.hints.trace
	report := func(outcome usage.Counter, reason bypass.Reason) {
		if !q.reported {
			c.engine.report(ctx, &q.hints, st.usage, outcome, reason)
		}
	}
	switch {
	case change.Extent != invalidate.Nothing:
		report(usage.Write, bypass.None)
		st.usage.Wrote(q.now, change)
		trace.markUncacheable()
	case st.Kind == sql.Read:
		report(usage.Bypass, reason)
		c.traceUnstored(q)
		if trace != nil && c.paramTypesStale(ctx, q) {
			trace.markUncacheable()
		}
	case st.Kind == sql.Harmless && len(st.Tables)+len(st.Calls) > 0:
		trace.markUncacheable()
	}
}

// open returns once no process can serve a result that the change would make stale.
func (c *Conn) open(ctx context.Context, q *call, change invalidate.Change) (*openWrite, error) {
	began := clock.Now()
	defer func() { c.engine.writeWait.Add(int64(clock.Now() - began)) }()

	write, err := c.session.db.openWrite(ctx, change, c.link, q.statement.Kind == sql.Unknown)
	if err != nil && c.foundOtherDatabase(ctx) {
		// A proxy has kept this connection open while the database restarted. The tags came from the old catalog.
		wide := invalidate.Change{Extent: max(change.Extent, invalidate.AllRows), OtherSchemas: change.OtherSchemas}
		write, err = c.session.db.openWrite(ctx, wide, c.link, false)
	}
	switch {
	case err == nil:
		write.delayed = q.plan.Delayed
		return write, nil
	case ctx.Err() == nil && c.transport.Ping(ctx) != nil:
		return nil, driver.ErrBadConn // The database itself is gone, so the caller should try another connection.
	}
	return nil, err
}

// finish is called once the driver has returned from the statement for good.
func (x *execution) finish(err error) {
	c := x.conn
	c.lastHit.forget()
	if err != nil {
		x.trace.markUncacheable()
	}
	if x.readOnly != nil {
		_ = x.readOnly.Commit() // It has only read, and ends even if it has failed or the connection has.
	}

	// 5. Close the change.
	if x.write != nil {
		c.closeWrite(x.write, err)
	}

	// 6. Update the session's state.
	if x.statement != nil && !c.closed {
		c.finishStep(x.step, err)
		c.noticeReportedSettings(x.statement)
	}
}

// closeWrite follows the statement that the write was opened for, which has ended with err.
func (c *Conn) closeWrite(write *openWrite, err error) {
	// SQLite commits only when the last statement that writes is over, so earlier writes stay open until then.
	c.unclosed = append(c.unclosed, write)
	if c.writingRows > 0 {
		return
	}
	for _, write := range c.unclosed {
		settled := !write.delayed
		if err != nil {
			settled = errors.Is(err, driver.ErrBadConn) || c.link.Settled(err)
		}
		write.end(err == nil, settled)
	}
	c.unclosed = nil
}

// The rest of this file is for when the log or the session is out of reach.

// fallBackToReadOnly deals with a change that could not be opened, and returns nil if the statement may run anyway.
// That is so for a query that counts as a write only because the catalog is out of reach too: a server with no
// connection to spare must still be readable.
func (x *execution) fallBackToReadOnly(ctx context.Context, q *call, openErr error) error {
	c := x.conn
	if q.statement.Kind != sql.Read || !q.plan.withoutCatalog || !c.link.Alive() || ctx.Err() != nil {
		return openErr
	}
	if c.state.CanWrapInTx(q.statement.Statement) && !c.session.ManualCommit {
		return x.beginReadOnly(ctx)
	}
	if status := c.state.TxStatus(); status == dialect.TxOpen || status == dialect.TxFailed {
		return nil // What it may write is pending, and the commit has to answer for that.
	}
	return openErr
}

// beginUntracked is beginExecution for a connection whose session has never been readable. It refuses a write, because
// others may be caching from this database and there is no telling which one it is.
func (c *Conn) beginUntracked(ctx context.Context, q *call) (*execution, error) {
	q.hints.trace.markUncacheable()
	st := sql.Analyze(c.effectiveText(q), c.engine.traits.Syntax)
	if st.Kind >= sql.Write {
		return nil, fmt.Errorf("cachedsql: the write was not sent, because %w; check that the server is a supported one: %w",
			ErrSessionUnreadable, c.sessionErr)
	}
	mayWrite := st.Kind == sql.Read && len(st.Tables)+len(st.Calls) > 0
	confine := mayWrite && c.state.CanWrapInTx(st)
	c.state.Untracked()
	x := &execution{conn: c}
	if confine {
		return x, x.beginReadOnly(ctx)
	}
	return x, nil
}

// beginReadOnly has the server refuse any write by a view or function that the query uses.
func (x *execution) beginReadOnly(ctx context.Context) (err error) {
	x.readOnly, err = x.conn.transport.BeginTx(ctx, driver.TxOptions{ReadOnly: true})
	return err
}
