package inner

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
)

// A Sender is a Conn or a Stmt.
type Sender interface {
	Exec(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error)
	Query(ctx context.Context, text string, args []driver.NamedValue) (*Rows, error)
}

// A Stmt is a prepared statement of the inner driver, or a place for one. The engine decides when it is prepared.
type Stmt struct {
	conn *Conn
	text string
	// stmt is nil until Prepare. It is gone with its connection once closes is no longer the Conn's.
	stmt   contextStmt
	closes int
}

type contextStmt interface {
	driver.Stmt
	driver.StmtQueryContext
	driver.StmtExecContext
}

// NewStmt returns a statement that has not been prepared.
func (c *Conn) NewStmt(text string) *Stmt { return &Stmt{conn: c, text: text} }

// Prepare prepares the statement on its connection, which must have been dialled.
func (s *Stmt) Prepare(ctx context.Context) (inputs int, err error) {
	preparer, ok := s.conn.conn.(driver.ConnPrepareContext)
	if !ok {
		return 0, errOldDriver
	}
	stmt, err := preparer.PrepareContext(ctx, s.text)
	if err != nil {
		return 0, err
	}
	s.stmt, ok = stmt.(contextStmt)
	if !ok {
		return 0, errors.Join(errOldDriver, stmt.Close())
	}
	s.closes = s.conn.closes
	return stmt.NumInput(), nil
}

// prepareFor prepares a statement for one call, and checks the number of arguments as database/sql would.
func (c *Conn) prepareFor(ctx context.Context, text string, args []driver.NamedValue) (*Stmt, error) {
	s := c.NewStmt(text)
	inputs, err := s.Prepare(ctx)
	if err != nil {
		return nil, err
	}
	if inputs >= 0 && inputs != len(args) {
		_ = s.Close()
		return nil, fmt.Errorf("sql: expected %d arguments, got %d", inputs, len(args))
	}
	return s, nil
}

// CheckNamedValue hides the connection's method from database/sql, so it must fall back on that itself.
func (s *Stmt) CheckNamedValue(arg *driver.NamedValue) error {
	if checker, ok := s.stmt.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(arg)
	}
	return s.conn.CheckNamedValue(arg)
}

// Exec implements Sender, for the text that was prepared.
func (s *Stmt) Exec(ctx context.Context, _ string, args []driver.NamedValue) (driver.Result, error) {
	return s.stmt.ExecContext(ctx, args)
}

// Query implements Sender, for the text that was prepared.
func (s *Stmt) Query(ctx context.Context, _ string, args []driver.NamedValue) (*Rows, error) {
	return newRows(s.stmt.QueryContext(ctx, args))
}

// Close closes the inner driver's statement, if there is one.
func (s *Stmt) Close() error {
	if s.stmt == nil || s.closes != s.conn.closes {
		return nil
	}
	return s.stmt.Close()
}
