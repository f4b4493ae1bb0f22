package cachedsql

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/session"
)

type tx struct {
	conn  *conn
	inner driver.Tx
	// ctx is that of BeginTx, since Commit is given none.
	ctx context.Context
}

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	level := session.OtherIsolation
	switch sql.IsolationLevel(opts.Isolation) {
	case sql.LevelDefault:
		level = session.DefaultIsolation
	case sql.LevelReadCommitted:
		level = session.ReadCommitted
	}
	t := &tx{conn: c, ctx: ctx}
	err := c.engine.Begin(ctx, level, func() (err error) {
		t.inner, err = c.inner.BeginTx(ctx, opts)
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (t *tx) Commit() error {
	// Whether the end of the context stops a commit that has been asked for is the inner driver's to decide.
	return t.conn.engine.Commit(context.WithoutCancel(t.ctx), t.inner.Commit, t.inner.Rollback)
}

func (t *tx) Rollback() error { return t.conn.engine.Rollback(t.inner.Rollback) }
