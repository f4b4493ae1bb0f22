package cachedsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// errPanicked ends a statement that the driver did not return from. It runs users' code, such as a Valuer.
var errPanicked = errors.New("cachedsql: the driver panicked")

// exec is the one path of every Exec: understand, open, run, close.
func (c *conn) exec(ctx context.Context, q *call) (driver.Result, error) {
	q.now = invalidate.Now()
	q.hints.load(ctx)
	x, err := c.begin(ctx, q, "no rows asked for")
	if err != nil {
		return nil, err
	}
	err = errPanicked
	defer func() { x.end(err) }()
	result, err := c.sendExec(ctx, q)
	return result, err
}

// An execution is a statement that is running on the database.
type execution struct {
	conn *conn
	// plan is nil on a connection whose session could not be read, where nothing is cached or tracked.
	plan *statementPlan
	kind sqltext.Kind
	tx   sqltext.Tx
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
	if c.session == nil {
		if err := c.retrySession(ctx, q); c.session == nil {
			q.hints.sources.spoil()
			return x, err
		}
	}
	err := c.understand(ctx, q, true)
	if err == nil && q.plan.UsesCode && (q.plan.Reach == invalidate.Nothing || q.st.Procedure) {
		// Another process may have replaced that code with some that writes, or that begins or commits.
		c.session.db.tracker.Lease(ctx, schemaTag, q.now)
		err = c.understand(ctx, q, true)
	}
	if err != nil {
		return x, err
	}
	x.plan, x.kind, x.tx, x.sources, q.shape = q.plan, q.st.Kind, q.plan.Tx, q.hints.sources, q.st.shape
	if x.kind == sqltext.Unknown {
		x.tx = sqltext.TxUnclear
	}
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

	switch inTx := c.tx.status == dialect.TxOpen || c.tx.status == dialect.TxFailed; {
	case x.tx == sqltext.TxRollback || x.tx == sqltext.TxNone && change.Reach == invalidate.Nothing:
	case x.tx == sqltext.TxNone && inTx && q.plan.Immediate:
		x.write, err = c.open(ctx, &change, false)
	case x.tx != sqltext.TxNone || !inTx:
		x.write, err = c.open(ctx, &c.tx.pending, q.st.Kind == sqltext.Unknown)
	}
	if err != nil && x.kind == sqltext.Read && q.plan.blind && c.link.Alive() && ctx.Err() == nil {
		// It counts as a write only for want of a catalog. A server with no connection to spare must still be readable.
		err = nil
	}
	if x.write != nil {
		x.write.delayed = q.plan.Delayed
	}
	if err == nil {
		sets := c.setsWith(q)
		if c.note(ctx, q.plan.Effects); sets != nil {
			c.sets = sets
		}
	} else if c.tx.status == dialect.TxIdle {
		c.endTx()
	}
	return x, err
}

// retrySession is for a connection whose session has never been read. If it still cannot be, a write is refused:
// others may be caching from this database, and there is no telling which one it is.
func (c *conn) retrySession(ctx context.Context, q *call) error {
	writes := sqltext.Analyze(q.text, c.cache.traits.Syntax).Kind >= sqltext.Write
	// Another failure would abort a transaction.
	if c.streams == 0 && (writes || c.txStatus(ctx, false) == dialect.TxIdle) && c.readSession(ctx, false) == nil {
		return nil
	}
	if writes {
		return fmt.Errorf("cachedsql: the write was not sent, because the session could not be read; "+
			"check that the server is a supported one: %w", c.unreadable)
	}
	// The call will go untracked.
	c.altered, c.suspect = true, true
	c.tx = transaction{status: dialect.TxUnknown, changed: sqltext.Settings | sqltext.Naming}
	return nil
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
	case q.doubtful || c.session.Opaque || c.suspect && c.hidden(ctx, q):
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
		c.settleSets(err)
		c.advance(x.tx, x.plan.Effects, x.kind, err)
	}
}

// An openWrite keeps all readers off what a statement changes.
type openWrite struct {
	write     *invalidate.Write
	unbracket func()
	// delayed is set if the server may apply the write after it has answered.
	delayed bool
	tie     *tie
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
