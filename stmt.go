package cachedsql

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/inner"
)

var _ interface {
	driver.Stmt
	driver.StmtQueryContext
	driver.StmtExecContext
	driver.NamedValueChecker
} = (*stmt)(nil)

// A stmt is a prepared statement. Its calls take the same way as a conn's.
type stmt struct {
	conn   *conn
	text   string
	engine *engine.Prepared
	inner  *inner.Stmt
}

func (c *conn) PrepareContext(ctx context.Context, text string) (driver.Stmt, error) {
	innerStmt := c.inner.NewStmt(text)
	prepared, err := c.engine.Prepare(ctx, text, innerStmt.Prepare)
	if err != nil {
		return nil, err
	}
	return &stmt{conn: c, text: text, engine: prepared, inner: innerStmt}, nil
}

func (c *conn) Prepare(text string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), text)
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.query(ctx, engine.Request{Text: s.text, Args: args, Prepared: s.engine}, s.inner)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.exec(ctx, engine.Request{Text: s.text, Args: args, Prepared: s.engine}, s.inner)
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), dialect.Named(args))
}

func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), dialect.Named(args))
}

func (s *stmt) NumInput() int                                { return s.engine.NumInput() }
func (s *stmt) CheckNamedValue(arg *driver.NamedValue) error { return s.inner.CheckNamedValue(arg) }

func (s *stmt) Close() error {
	s.engine.Close()
	return s.inner.Close()
}
