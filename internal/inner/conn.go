// Package inner has every call to the inner driver that runs a statement. Where that driver lacks an optional
// interface or declines to use it, this package does what database/sql would. It knows nothing of caching.
package inner

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/engine"
)

// The supported drivers, and wrappers round them, all take contexts, so the methods that do not are not used.
var errOldDriver = errors.New("cachedsql: the inner driver does not take contexts")

var (
	_ engine.Connector = (*Connector)(nil)
	_ engine.Transport = (*Conn)(nil)
)

// A Connector makes the connections of one cache. It is safe for concurrent use.
type Connector struct {
	connector driver.Connector
	dialect   dialect.Dialect
	settings  dialect.Settings
	// checker is the first connection's way with arguments, for those that have not been dialled. The supported
	// drivers' checkers have no state.
	checker atomic.Pointer[driver.NamedValueChecker]
}

// NewConnector takes over the duty to close the inner driver's connector.
func NewConnector(connector driver.Connector, d dialect.Dialect, settings dialect.Settings) *Connector {
	return &Connector{connector: connector, dialect: d, settings: settings}
}

// NewConn returns a connection that has not been dialled.
func (c *Connector) NewConn() *Conn { return &Conn{connector: c} }

// NewTransport implements engine.Connector.
func (c *Connector) NewTransport() engine.Transport { return c.NewConn() }

// Reaches implements engine.Connector.
func (c *Connector) Reaches(database string) bool {
	locator, ok := c.connector.(dialect.Locator)
	return !ok || locator.Reaches(database)
}

// Close implements engine.Connector.
func (c *Connector) Close() error {
	if closer, ok := c.connector.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// A Conn is a connection of the inner driver, or a place for one. The engine decides when it is dialled.
type Conn struct {
	connector *Connector
	// conn is nil until Dial and after Close. closes tells one such connection from the next.
	conn   driver.Conn
	closes int
}

// Dial implements engine.Transport.
func (c *Conn) Dial(ctx context.Context) error {
	conn, err := c.connector.connector.Connect(ctx)
	if err != nil {
		return err
	}
	c.conn = conn
	if checker, ok := conn.(driver.NamedValueChecker); ok {
		c.connector.checker.CompareAndSwap(nil, &checker)
	}
	return nil
}

// Close implements engine.Transport.
func (c *Conn) Close() error {
	conn := c.conn
	if conn == nil {
		return nil
	}
	c.conn = nil
	c.closes++
	return conn.Close()
}

// Unwrap returns the inner driver's own connection, or nil.
func (c *Conn) Unwrap() driver.Conn { return c.conn }

// NewLink implements engine.Transport.
func (c *Conn) NewLink() dialect.Link { return c.connector.dialect.Link(c.conn, c.connector.settings) }

// CheckNamedValue implements driver.NamedValueChecker, without dialling.
func (c *Conn) CheckNamedValue(arg *driver.NamedValue) error {
	if checker, ok := c.conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(arg)
	}
	if checker := c.connector.checker.Load(); checker != nil && c.conn == nil {
		return (*checker).CheckNamedValue(arg)
	}
	return driver.ErrSkip
}

// Ping implements engine.Transport.
func (c *Conn) Ping(ctx context.Context) error {
	if pinger, ok := c.conn.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

// BeginTx implements engine.Transport.
func (c *Conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	beginner, ok := c.conn.(driver.ConnBeginTx)
	if !ok {
		return nil, errOldDriver
	}
	return beginner.BeginTx(ctx, opts)
}

// Exec sends a statement that has no rows. It never returns driver.ErrSkip: database/sql would then come back with the
// same statement, which the cache would open and count twice.
func (c *Conn) Exec(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	if execer, ok := c.conn.(driver.ExecerContext); ok {
		result, err := execer.ExecContext(ctx, text, args)
		if err != driver.ErrSkip { //nolint:errorlint // As database/sql compares it.
			return result, err
		}
	}
	stmt, err := c.prepareFor(ctx, text, args)
	if err != nil {
		return nil, err
	}
	defer stmt.Close()
	return stmt.Exec(ctx, text, args)
}

// Query is like Exec, for a statement that has rows.
func (c *Conn) Query(ctx context.Context, text string, args []driver.NamedValue) (*Rows, error) {
	if queryer, ok := c.conn.(driver.QueryerContext); ok {
		rows, err := queryer.QueryContext(ctx, text, args)
		if err != driver.ErrSkip { //nolint:errorlint // As database/sql compares it.
			return newRows(rows, err)
		}
	}
	return c.queryPrepared(ctx, text, args)
}

// queryPrepared runs a query as a prepared statement that is closed with its rows.
func (c *Conn) queryPrepared(ctx context.Context, text string, args []driver.NamedValue) (*Rows, error) {
	stmt, err := c.prepareFor(ctx, text, args)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.Query(ctx, text, args)
	if err != nil {
		_ = stmt.Close() // As database/sql does.
		return nil, err
	}
	rows.stmt = stmt
	return rows, nil
}

// Load implements engine.Transport.
func (c *Conn) Load(ctx context.Context, text string, args []driver.NamedValue, prepared bool, limit engine.Limit) (engine.Loaded, error) {
	query := c.Query
	if prepared {
		query = c.queryPrepared
	}
	rows, err := query(ctx, text, args)
	if err != nil {
		return engine.Loaded{}, err
	}
	defer rows.Close()
	return rows.ReadAhead(limit), nil
}
