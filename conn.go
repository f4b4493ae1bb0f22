package cachedsql

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/inner"
	"github.com/cachedsql/cachedsql/internal/resultset"
)

var _ interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
} = (*conn)(nil)

// A conn is what database/sql pools. It hands each statement to the engine, along with a function that sends it to
// the inner driver. database/sql never calls a conn, its statements or its rows from two goroutines at once.
type conn struct {
	cache  *Cache
	engine *engine.Conn
	inner  *inner.Conn
	copier resultset.Copier
}

func (c *Cache) connect(ctx context.Context) (*conn, error) {
	innerConn := c.inner.NewConn()
	engineConn, err := c.engine.Connect(ctx, innerConn)
	if err != nil {
		return nil, err
	}
	return &conn{cache: c, engine: engineConn, inner: innerConn}, nil
}

func (c *conn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(ctx, engine.Request{Text: text, Args: args}, c.inner)
}

func (c *conn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, engine.Request{Text: text, Args: args}, c.inner)
}

// query is every Query, direct or prepared. The read flow is in internal/engine/read.go.
func (c *conn) query(ctx context.Context, req engine.Request, sender inner.Sender) (driver.Rows, error) {
	var fromDatabase driver.Rows
	load := func(limit engine.Limit, closed func(error)) (engine.Loaded, error) {
		rows, err := sender.Query(ctx, req.Text, req.Args)
		if err != nil {
			return engine.Loaded{}, err
		}
		rows.OnClose(closed)
		var loaded engine.Loaded
		if limit != (engine.Limit{}) {
			loaded = rows.ReadAhead(limit)
		}
		fromDatabase = c.rowsAfter(loaded, rows)
		return loaded, nil
	}

	hit, err := c.engine.Read(ctx, req, load)
	switch {
	case err != nil:
		return nil, err
	case hit != nil:
		return c.newReplay(hit).asRows(), nil
	}
	return fromDatabase, nil
}

// exec is every Exec, direct or prepared. The write flow is in internal/engine/write.go.
func (c *conn) exec(ctx context.Context, req engine.Request, sender inner.Sender) (result driver.Result, err error) {
	err = c.engine.Write(ctx, req, func() (err error) {
		result, err = sender.Exec(ctx, req.Text, req.Args)
		return err
	})
	return result, err
}

// Exec is how go-sql-driver/mysql tells users of Conn.Raw to get the results of several statements.
func (c *conn) Exec(text string, args []driver.Value) (driver.Result, error) {
	return c.ExecContext(context.Background(), text, dialect.Named(args))
}

func (c *conn) CheckNamedValue(arg *driver.NamedValue) error { return c.inner.CheckNamedValue(arg) }
func (c *conn) Ping(ctx context.Context) error               { return c.engine.Ping(ctx) }
func (c *conn) ResetSession(ctx context.Context) error       { return c.engine.Reset(ctx) }
func (c *conn) IsValid() bool                                { return c.engine.IsValid() }
func (c *conn) Close() error                                 { return c.engine.Close() }

// Unwrap returns the inner driver's connection from the one that [database/sql.Conn.Raw] hands out. The cache
// cannot see what is done with it, so nothing is cached, in any process, from this call until the sql.Conn is
// closed or runs its next statement. Do not use the result after that.
func Unwrap(driverConn any) (driver.Conn, error) {
	c, ok := driverConn.(*conn)
	if !ok {
		return nil, errors.New("cachedsql: Unwrap needs a connection of a caching driver")
	}
	if err := c.engine.Lend(context.Background()); err != nil {
		return nil, err
	}
	return c.inner.Unwrap(), nil
}

// Unwrap is for libraries that look for this method. It returns nil where the function Unwrap fails.
func (c *conn) Unwrap() driver.Conn {
	unwrapped, _ := Unwrap(c)
	return unwrapped
}
