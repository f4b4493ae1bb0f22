package cachedsql

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/connection"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

var _ interface {
	driver.Stmt
	driver.StmtQueryContext
	driver.StmtExecContext
	driver.NamedValueChecker
} = (*stmt)(nil)

type stmt struct {
	conn *conn
	*connection.Prepared
}

func (c *conn) PrepareContext(ctx context.Context, text string) (driver.Stmt, error) {
	prepared, err := c.live.Prepare(ctx, text)
	if err != nil {
		return nil, err
	}
	return &stmt{c, prepared}, nil
}

func (c *conn) Prepare(text string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), text)
}

func (s *stmt) NumInput() int { return s.Inputs }

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.query(ctx, &call{Call: connection.Call{Text: s.Text, Args: args, Prepared: s.Prepared}})
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.exec(ctx, &call{Call: connection.Call{Text: s.Text, Args: args, Prepared: s.Prepared}})
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), dialect.Named(args))
}

func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), dialect.Named(args))
}
