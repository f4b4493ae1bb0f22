package connection

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A transaction is what is known of the one on a connection, however it began. While its status is unknown,
// each write is treated both ways: opened as if it committed by itself, and kept for a commit to come.
type transaction struct {
	status dialect.TxStatus
	// readCommitted is set if each query sees the latest commits, as a hit does.
	readCommitted bool
	// pending has the writes that a commit would make visible.
	pending invalidate.Change
	// changed has the effects on the session that a rollback or the end of the transaction may undo.
	changed sqltext.Effects
}

// sees reports whether a query of the tables in the open transaction gives what it would outside.
func (t *transaction) sees(tables []invalidate.Tag) bool {
	return t.status == dialect.TxOpen && t.readCommitted && t.changed == 0 && t.pending.Reach <= invalidate.Tagged &&
		!slices.ContainsFunc(tables, func(table invalidate.Tag) bool { return slices.Contains(t.pending.Tables, table) })
}

// InTransaction reports whether the connection may be in one.
func (c *Conn) InTransaction() bool { return c.tx.status != dialect.TxIdle }

func (c *Conn) seesCommits(ctx context.Context, q *Call) bool {
	return c.txStatus(ctx, c.source.Traits.FreeTxStatus) == dialect.TxIdle && c.unread == 0 || c.tx.sees(q.Plan.Reads)
}

// txStatus asks the connection if the status is unknown, or if told to.
func (c *Conn) txStatus(ctx context.Context, always bool) dialect.TxStatus {
	if (always || c.tx.status == dialect.TxUnknown) && c.link != nil && c.streams == 0 {
		if c.tx.status = c.link.TxStatus(ctx); c.tx.status == dialect.TxIdle {
			c.endTx()
		}
	}
	return c.tx.status
}

// advance follows the transaction and the session past a statement that has ended with err.
func (c *Conn) advance(effect sqltext.Tx, effects sqltext.Effects, kind sqltext.Kind, err error) {
	t := &c.tx
	if t.status != dialect.TxIdle || effect != sqltext.TxNone {
		t.changed |= effects & (sqltext.Settings | sqltext.Naming | sqltext.Local | sqltext.Temporary)
	}
	if kind == sqltext.Harmless {
		c.undo() // It may have rolled back to a savepoint.
	}
	if effects&sqltext.UnlocksTables != 0 && effects&sqltext.LocksTables == 0 && err == nil {
		c.locked = false
	}
	nextTx := c.nextTx
	// Which statement uses up SET TRANSACTION depends on engines; the start of a transaction does for certain.
	c.nextTx = effects&sqltext.NextTx != 0 || nextTx && (effect != sqltext.TxBegin || err != nil)

	switch {
	case effect == sqltext.TxNone && t.status == dialect.TxIdle:
		c.endTx()
	case effect == sqltext.TxNone && err == nil && t.status != dialect.TxFailed:
	case effect == sqltext.TxBegin && err == nil:
		t.readCommitted = t.status == dialect.TxIdle && c.session.ReadCommitted && c.unread == 0 && !nextTx
		t.status = dialect.TxOpen
	case (effect == sqltext.TxCommit || effect == sqltext.TxRollback) && err == nil:
		c.endTx()
		if t.status = dialect.TxIdle; c.session.ManualCommit || c.unread != 0 {
			t.status = dialect.TxUnknown
		}
	default:
		// An error may have rolled the transaction back, or may have left it open.
		t.status, t.readCommitted = dialect.TxUnknown, false
	}
	if t.status == dialect.TxUnknown && c.source.Traits.FreeTxStatus {
		c.txStatus(context.Background(), true)
	}
}

// undo forgets what was read of the session after changes that may have been taken back.
func (c *Conn) undo() {
	if changed := c.tx.changed; changed&(sqltext.Local|sqltext.Naming) != sqltext.Local || c.altered {
		c.unread |= changed & (sqltext.Settings | sqltext.Naming)
	}
	if c.tx.changed&sqltext.Temporary != 0 {
		c.shadowed = nil
		c.unread |= sqltext.Settings | sqltext.Naming
	}
}

func (c *Conn) endTx() {
	c.undo()
	c.tx = transaction{status: c.tx.status}
}

// Begin starts a transaction in place of the statement.
func (x *Execution) Begin(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c := x.conn
	idle := c.tx.status == dialect.TxIdle
	inner, err := beginTx(ctx, c.inner, opts)
	x.end(err)
	if level := sql.IsolationLevel(opts.Isolation); err == nil && level != sql.LevelDefault && c.session != nil {
		c.tx.readCommitted = idle && level == sql.LevelReadCommitted && c.session.Levels
	}
	return inner, err
}

// Commit commits the transaction in place of the statement.
func (x *Execution) Commit(inner driver.Tx) error {
	err := inner.Commit()
	x.end(err)
	return err
}

// Rollback needs no Execution, since it shows nothing.
func (c *Conn) Rollback(inner driver.Tx) error {
	c.reclaim()
	err := inner.Rollback()
	if c.session != nil {
		c.advance(sqltext.TxRollback, 0, sqltext.Harmless, err)
	}
	return err
}
