package cachedsql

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

func (c *conn) seesCommits(ctx context.Context, q *call) bool {
	return c.txStatus(ctx, c.cache.traits.FreeTxStatus) == dialect.TxIdle && c.unread == 0 || c.tx.sees(q.plan.Reads)
}

// txStatus asks the connection if the status is unknown, or if told to.
func (c *conn) txStatus(ctx context.Context, always bool) dialect.TxStatus {
	if (always || c.tx.status == dialect.TxUnknown) && c.link != nil && c.streams == 0 {
		if c.tx.status = c.link.TxStatus(ctx); c.tx.status == dialect.TxIdle {
			c.endTx()
		}
	}
	return c.tx.status
}

// advance follows the transaction and the session past a statement that has ended with err.
func (c *conn) advance(effect sqltext.Tx, effects sqltext.Effects, kind sqltext.Kind, err error) {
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
	if t.status == dialect.TxUnknown && c.cache.traits.FreeTxStatus {
		c.txStatus(context.Background(), true)
	}
}

// undo forgets what was read of the session after changes that may have been taken back.
func (c *conn) undo() {
	if changed := c.tx.changed; changed&(sqltext.Local|sqltext.Naming) != sqltext.Local || c.altered {
		c.unread |= changed & (sqltext.Settings | sqltext.Naming)
	}
	if c.tx.changed&sqltext.Temporary != 0 {
		c.shadowed = nil
		c.unread |= sqltext.Settings | sqltext.Naming
	}
}

func (c *conn) endTx() {
	c.undo()
	c.tx = transaction{status: c.tx.status}
}

// BeginTx implements driver.ConnBeginTx.
func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	// On MySQL this commits what went before.
	x, err := c.begin(ctx, standIn("BEGIN"), "")
	if err != nil {
		return nil, err
	}
	idle := c.tx.status == dialect.TxIdle
	inner, err := beginTx(ctx, c.inner, opts)
	x.end(err)
	if err != nil {
		return nil, err
	}
	if level := sql.IsolationLevel(opts.Isolation); level != sql.LevelDefault && c.session != nil {
		c.tx.readCommitted = idle && level == sql.LevelReadCommitted && c.session.Levels
	}
	return &tx{conn: c, inner: inner, ctx: ctx}, nil
}

// Begin implements driver.Conn.
func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

type tx struct {
	conn  *conn
	inner driver.Tx
	ctx   context.Context
}

func (t *tx) Commit() error {
	// Once a commit has been asked for, the end of the context no longer stops it.
	x, err := t.conn.begin(context.WithoutCancel(t.ctx), standIn("COMMIT"), "")
	if err != nil {
		_ = t.Rollback() // database/sql takes the transaction to be over, and the first error says why.
		return err
	}
	err = t.inner.Commit()
	x.end(err)
	return err
}

func (t *tx) Rollback() error {
	c := t.conn
	c.rewrap()
	err := t.inner.Rollback()
	if c.session != nil {
		c.advance(sqltext.TxRollback, 0, sqltext.Harmless, err)
	}
	return err
}
