package cachedsql

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/plan"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// exec is the one path of every Exec: understand, open, run, close.
func (c *conn) exec(ctx context.Context, q *call) (driver.Result, error) {
	q.now = invalidate.Now()
	q.hints.load(ctx)
	x, err := c.begin(ctx, q, "no rows asked for")
	if err != nil {
		return nil, err
	}
	result, err := c.sendExec(ctx, q)
	x.end(err)
	return result, err
}

// An execution is a statement that is running on the database.
type execution struct {
	conn *conn
	// plan is nil on a connection whose session could not be read, where nothing is cached or tracked.
	plan *statementPlan
	kind sqltext.Kind
	// write is set if the statement can make changes visible.
	write *openWrite
	// sources are those of the fragment that the statement runs for, if any.
	sources *sources
}

// schemaTag is leased to learn of DDL.
var schemaTag = []invalidate.Tag{invalidate.Table("", "", "")}

// begin prepares for any statement whose result is not stored. If it can make changes visible, its own or those
// of its transaction, they are open by the time that begin returns.
func (c *conn) begin(ctx context.Context, q *call, bypass string) (execution, error) {
	x := execution{conn: c}
	if err := c.wake(ctx); err != nil {
		return x, err
	}
	if c.session == nil && (c.streams > 0 || c.readSession(ctx) != nil) {
		c.altered, c.suspect, c.tx.status = true, true, dialect.TxUnknown
		q.hints.sources.spoil()
		return x, nil
	}
	err := c.understand(ctx, q, true)
	if err == nil && q.plan.UsesCode && q.plan.Reach == invalidate.Nothing {
		// Another process may have replaced that code with some that writes.
		c.session.db.tracker.Lease(ctx, schemaTag, q.now)
		err = c.understand(ctx, q, true)
	}
	if err != nil {
		return x, err
	}
	x.plan, x.kind, x.sources, q.shape = q.plan, q.st.Kind, q.hints.sources, q.st.shape
	if q.st.Kind == sqltext.Harmless && len(q.st.Tables)+len(q.st.Calls) > 0 {
		q.hints.sources.spoil()
	}

	if q.plan.Effects&sqltext.Recalls != 0 {
		c.rerun(ctx)
	}
	change := c.change(ctx, q)
	if change.Reach != invalidate.Nothing {
		q.report(ctx, c.cache, Write, "")
		c.cache.culprits.wrote(&q.search, &change)
		q.hints.sources.spoil()
		if q.plan.Effects&sqltext.Recalls == 0 {
			c.txStatus(ctx, false)
		}
		c.tx.pending.Add(&change)
	} else if q.st.Kind == sqltext.Read {
		q.report(ctx, c.cache, Bypass, bypass)
		q.hints.sources.addUnseen(q)
	}

	effect := txEffect(q.plan.Plan, q.st.Kind)
	switch inTx := c.tx.status == dialect.TxOpen || c.tx.status == dialect.TxFailed; {
	case effect == sqltext.TxRollback || effect == sqltext.TxNone && change.Reach == invalidate.Nothing:
	case effect == sqltext.TxNone && inTx && q.plan.Immediate:
		x.write, err = c.open(ctx, &change, false)
	case effect != sqltext.TxNone || !inTx:
		x.write, err = c.open(ctx, &c.tx.pending, q.st.Kind == sqltext.Unknown)
	}
	if x.write != nil {
		x.write.delayed = q.plan.Delayed
	}
	if err == nil {
		c.note(ctx, q.plan.Effects)
	} else if c.tx.status == dialect.TxIdle {
		c.endTx()
	}
	return x, err
}

func txEffect(p *plan.Plan, kind sqltext.Kind) sqltext.Tx {
	if kind == sqltext.Unknown {
		return sqltext.TxUnclear
	}
	return p.Tx
}

// change says what the call itself may write. The result shares memory with the plan and the connection.
func (c *conn) change(ctx context.Context, q *call) invalidate.Change {
	p := q.plan
	change := invalidate.Change{Reach: p.Reach, Tables: p.Writes, Elsewhere: p.Elsewhere, Generation: p.generation}
	switch {
	case p.Reach == invalidate.Nothing:
		if p.UsesCode && p.generation != c.session.db.tracker.Generation() || q.doubtful && len(q.st.Calls) > 0 && c.tx.status != dialect.TxFailed {
			change.Reach = invalidate.AllRows
		}
	case p.Reach > invalidate.Tagged:
	case q.doubtful || c.session.Opaque || c.suspect && c.hidden(ctx, p.Relations):
		change.Reach = invalidate.AllRows
	default:
		c.tags = p.AppendWriteTags(c.tags[:0], q.args)
		change.Tags = c.tags
	}
	return change
}

// end is called once the driver has returned from the statement for good.
func (x *execution) end(err error) {
	c := x.conn
	c.skipped = skipped{}
	if err != nil {
		x.sources.spoil()
	}
	x.write.close(c, err)
	if x.plan != nil {
		c.advance(txEffect(x.plan.Plan, x.kind), x.plan.Effects, x.kind, err)
	}
}

// An openWrite keeps all readers off what a statement changes.
type openWrite struct {
	write     *invalidate.Write
	unbracket func()
	// delayed is set if the server may apply the write after it has answered.
	delayed bool
	tie       *tie
}

func (c *conn) open(ctx context.Context, change *invalidate.Change, exclusive bool) (*openWrite, error) {
	if change.Reach == invalidate.Nothing {
		return nil, nil
	}
	// The tracker gets a copy: the transaction may go on.
	var own invalidate.Change
	own.Add(change)
	db, tied := c.session.db, c.session.db.tie
	if tied != nil {
		db = tied.replica // It may have been promoted, and its primary may be gone.
	} else {
		db.poller.Wrote()
	}
	began := invalidate.Now()
	write, err := db.tracker.Open(ctx, own)
	c.cache.writeWait.Add(int64(invalidate.Now() - began))
	if err != nil {
		// With the database itself gone, the caller should hear that, and try another connection.
		if ctx.Err() == nil && c.ping(ctx) != nil {
			return nil, driver.ErrBadConn
		}
		return nil, err
	}
	w := &openWrite{write: write, tie: tied}
	if db.file != nil {
		w.unbracket = db.file.Bracket(ctx, c.link, exclusive)
	}
	return w, nil
}

func (w *openWrite) close(c *conn, err error) {
	switch {
	case w == nil:
		return
	case c.writing > 0:
		// SQLite commits only when the last statement that writes is over.
		c.held = append(c.held, w)
		return
	}
	if w.tie != nil && err == nil {
		w.tie.wrote()
	}
	if w.unbracket != nil {
		w.unbracket()
	}
	if err == nil && !w.delayed || errors.Is(err, driver.ErrBadConn) || err != nil && c.link.Settled(err) {
		w.write.Close()
	} else {
		w.write.Abandon()
	}
	if last := len(c.held) - 1; last >= 0 {
		next := c.held[last]
		c.held = c.held[:last]
		next.close(c, err)
	}
}
