package cachedsql

import (
	"context"
	"database/sql/driver"
)

type tx struct {
	conn  *conn
	inner driver.Tx
	ctx   context.Context
}

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	// On MySQL this commits what went before.
	x, err := c.begin(ctx, standIn("BEGIN"), "")
	if err != nil {
		return nil, err
	}
	inner, err := x.Begin(ctx, opts)
	if err != nil {
		return nil, err
	}
	return &tx{c, inner, ctx}, nil
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (t *tx) Commit() error {
	// Whether the end of the context stops a commit that has been asked for is the inner driver's to decide.
	x, err := t.conn.begin(context.WithoutCancel(t.ctx), standIn("COMMIT"), "")
	if err != nil {
		_ = t.Rollback() // database/sql takes the transaction to be over, and the first error says why.
		return err
	}
	return x.Commit(t.inner)
}

func (t *tx) Rollback() error { return t.conn.live.Rollback(t.inner) }
