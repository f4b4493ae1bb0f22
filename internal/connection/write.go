package connection

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Approach dials, and understands a statement that is about to be sent and may write. It leaves the call without a
// plan if the session cannot be read, which only a statement that does not look like a write gets past.
func (c *Conn) Approach(ctx context.Context, q *Call) error {
	if r, ok := c.source.Dialect.(dialect.Rewriter); ok && r.Rewrites(q.Args) {
		unknown := Call{Text: Anything, Now: q.Now}
		err := c.Approach(ctx, &unknown)
		q.Statement, q.Plan = unknown.Statement, unknown.Plan
		return err
	}
	if err := c.Wake(ctx); err != nil {
		return err
	}
	if c.session == nil {
		if err := c.retrySession(ctx, q); c.session == nil {
			return err
		}
	}
	err := c.Understand(ctx, q, true)
	if err == nil && q.Plan.UsesCode && (q.Plan.Reach == invalidate.Nothing || q.Statement.Procedure) {
		// Another process may have replaced that code with some that writes, or that begins or commits.
		c.session.DB.LeaseSchema(ctx, q.Now)
		err = c.Understand(ctx, q, true)
	}
	if err == nil && q.Plan.Effects&sqltext.Recalls != 0 {
		c.rerun(ctx)
	}
	return err
}

// retrySession is for a connection whose session has never been read. If it still cannot be, a write is refused:
// others may be caching from this database, and there is no telling which one it is.
func (c *Conn) retrySession(ctx context.Context, q *Call) error {
	st := sqltext.Analyze(q.Text, c.source.Traits.Syntax)
	writes := st.Kind >= sqltext.Write
	// Another failure would abort a transaction.
	if c.streams == 0 && (writes || c.txStatus(ctx, false) == dialect.TxIdle) && c.readSession(ctx, false) == nil {
		return nil
	}
	if writes {
		return fmt.Errorf("cachedsql: the write was not sent, because the session could not be read; "+
			"check that the server is a supported one: %w", c.unreadable)
	}
	// The call will go untracked.
	q.confined = st.Kind == sqltext.Read && len(st.Tables)+len(st.Calls) > 0 && c.canConfine(st)
	c.altered, c.suspect = true, true
	c.tx = transaction{status: dialect.TxUnknown, changed: sqltext.Settings | sqltext.Naming}
	return nil
}

// Open follows Approach. If the statement can make changes visible, the given one or those of its transaction, they
// are open by the time that it returns.
func (c *Conn) Open(ctx context.Context, q *Call, change *invalidate.Change) (x Execution, err error) {
	if q.Plan == nil {
		x.conn = c
		return x, x.confine(ctx, q)
	}
	x = c.Read(q)
	if x.tx = q.Plan.Tx; q.Statement.Kind == sqltext.Unknown {
		x.tx = sqltext.TxUnclear
	}
	if change.Reach != invalidate.Nothing && q.Plan.Effects&sqltext.Recalls == 0 {
		c.txStatus(ctx, false)
	}
	c.tx.pending.Add(change)

	inTx := c.tx.status == dialect.TxOpen || c.tx.status == dialect.TxFailed
	switch {
	case x.tx == sqltext.TxRollback || x.tx == sqltext.TxNone && change.Reach == invalidate.Nothing:
	case x.tx == sqltext.TxNone && inTx && q.Plan.Immediate:
		x.write, err = c.announce(ctx, q, change)
	case x.tx != sqltext.TxNone || !inTx:
		x.write, err = c.announce(ctx, q, &c.tx.pending)
	}
	if err != nil && q.Statement.Kind == sqltext.Read && q.Plan.Blind && c.link.Alive() && ctx.Err() == nil {
		// It counts as a write only for want of a catalog. A server with no connection to spare must still be readable.
		// In a transaction, what it may write is pending, and the commit has to answer for that.
		if q.confined = c.canConfine(q.Statement.Statement) && !c.session.ManualCommit; q.confined || inTx {
			err = x.confine(ctx, q)
		}
	}
	if err == nil {
		sets := c.setsWith(q)
		if c.note(ctx, q.Plan.Effects); sets != nil {
			c.sets = sets
		}
	} else if c.tx.status == dialect.TxIdle {
		c.endTx()
	}
	return x, err
}

// canConfine reports whether a transaction round a query would go unnoticed. One ends LOCK TABLES, and leaves
// nothing to recall.
func (c *Conn) canConfine(st *sqltext.Statement) bool {
	return c.tx.status == dialect.TxIdle && c.streams == 0 && !c.locked && st.Effects&sqltext.Recalls == 0
}

// confine has the server refuse any write by a view or function of the call's.
func (x *Execution) confine(ctx context.Context, q *Call) (err error) {
	if q.confined {
		x.readOnly, err = beginTx(ctx, x.conn.inner, driver.TxOptions{ReadOnly: true})
	}
	return err
}

type openWrite struct {
	backend.Write
	// delayed is set if the server may apply the write after it has answered.
	delayed bool
}

func (c *Conn) announce(ctx context.Context, q *Call, change *invalidate.Change) (*openWrite, error) {
	if change.Reach == invalidate.Nothing {
		return nil, nil
	}
	// The tracker gets a copy: the transaction may go on.
	var own invalidate.Change
	own.Add(change)
	began := invalidate.Now()
	write, err := c.session.DB.Open(ctx, own, c.link, q.Statement.Kind == sqltext.Unknown)
	c.source.writeWait.Add(int64(invalidate.Now() - began))
	switch {
	case err == nil:
		return &openWrite{write, q.Plan.Delayed}, nil
	case ctx.Err() == nil && c.ping(ctx) != nil:
		return nil, driver.ErrBadConn // The database itself is gone, so the caller should try another connection.
	}
	return nil, err
}

// closeWrite follows the statement that w was opened for, which has ended with err.
func (c *Conn) closeWrite(w *openWrite, err error) {
	// SQLite commits only when the last statement that writes is over.
	if c.held = append(c.held, w); c.writing > 0 {
		return
	}
	for _, w := range c.held {
		w.End(err == nil, err == nil && !w.delayed || errors.Is(err, driver.ErrBadConn) || err != nil && c.link.Settled(err))
	}
	clear(c.held)
	c.held = c.held[:0]
}
