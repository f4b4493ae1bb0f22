package connection

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
)

// This file has every call to the inner driver that may need a fallback. The supported drivers, and wrappers
// round them, all take contexts, so the methods that do not are not used.

var errOldDriver = errors.New("cachedsql: the inner driver does not take contexts")

// sendQuery also returns a statement if it had to prepare one, for the caller to close after the rows.
func (c *Conn) sendQuery(ctx context.Context, q *Call) (driver.Rows, driver.Stmt, error) {
	c.bindLiterals(q.Statement)
	if queryer, ok := c.inner.(driver.QueryerContext); ok && q.Prepared == nil {
		if rows, err := queryer.QueryContext(ctx, q.Text, q.Args); err != driver.ErrSkip { //nolint:errorlint // As database/sql compares it.
			return rows, nil, err
		}
	}
	prepared, temporary, err := c.preparedFor(ctx, q)
	if err != nil {
		return nil, nil, err
	}
	rows, err := prepared.QueryContext(ctx, q.Args)
	if err != nil && temporary != nil {
		_ = temporary.Close() // As database/sql does.
	}
	return rows, temporary, err
}

func (c *Conn) sendExec(ctx context.Context, q *Call) (driver.Result, error) {
	c.bindLiterals(q.Statement)
	if execer, ok := c.inner.(driver.ExecerContext); ok && q.Prepared == nil {
		if result, err := execer.ExecContext(ctx, q.Text, q.Args); err != driver.ErrSkip { //nolint:errorlint // As database/sql compares it.
			return result, err
		}
	}
	prepared, temporary, err := c.preparedFor(ctx, q)
	if err != nil {
		return nil, err
	}
	result, err := prepared.ExecContext(ctx, q.Args)
	if temporary != nil {
		_ = temporary.Close() // As database/sql does.
	}
	return result, err
}

type innerStmt interface {
	driver.Stmt
	driver.StmtQueryContext
	driver.StmtExecContext
}

// preparedFor does what database/sql would after ErrSkip. Passing that up would have the call looked up and
// counted twice.
func (c *Conn) preparedFor(ctx context.Context, q *Call) (prepared innerStmt, temporary driver.Stmt, err error) {
	if q.Prepared != nil {
		err := q.Prepared.prepare(ctx)
		if c.source.Traits.LearnsTypes {
			q.Prepared.sent.note(q.Args)
		}
		return q.Prepared.inner, nil, err
	}
	if prepared, err = prepare(ctx, c.inner, q.Text); err != nil {
		return nil, nil, err
	}
	if want := prepared.NumInput(); want >= 0 && want != len(q.Args) {
		_ = prepared.Close()
		return nil, nil, fmt.Errorf("sql: expected %d arguments, got %d", want, len(q.Args))
	}
	return prepared, prepared, nil
}

func prepare(ctx context.Context, conn driver.Conn, text string) (innerStmt, error) {
	preparer, ok := conn.(driver.ConnPrepareContext)
	if !ok {
		return nil, errOldDriver
	}
	s, err := preparer.PrepareContext(ctx, text)
	if err != nil {
		return nil, err
	}
	prepared, ok := s.(innerStmt)
	if !ok {
		return nil, errors.Join(errOldDriver, s.Close())
	}
	return prepared, nil
}

func beginTx(ctx context.Context, conn driver.Conn, opts driver.TxOptions) (driver.Tx, error) {
	beginner, ok := conn.(driver.ConnBeginTx)
	if !ok {
		return nil, errOldDriver
	}
	return beginner.BeginTx(ctx, opts)
}

func (c *Conn) ping(ctx context.Context) error {
	if pinger, ok := c.inner.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}
