package cachedsql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/cachedsql/cachedsql/internal/connection"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/lookup"
	"github.com/cachedsql/cachedsql/invalidate"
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

// A conn is what database/sql pools. It never calls a conn, its statements or its rows from two goroutines at once.
type conn struct {
	cache  *Cache
	live   *connection.Conn
	closed bool

	// These are reused from call to call.
	key  []byte
	rows replayer
}

// A call is one statement on its way through a conn. Its search has the hints and the shape of any statement, and
// the rest only for a query that may be cached.
type call struct {
	connection.Call
	search lookup.Search
}

func (q *call) start(ctx context.Context) *call {
	q.Now = invalidate.Now()
	q.search.Now = q.Now
	q.search.Hints.Load(ctx)
	return q
}

// standIn returns a call to be judged by its text, while the driver sends something else or nothing. It has no hints.
func standIn(text string) *call {
	return (&call{Call: connection.Call{Text: text}}).start(context.Background())
}

func (c *conn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(ctx, &call{Call: connection.Call{Text: text, Args: args}})
}

func (c *conn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, &call{Call: connection.Call{Text: text, Args: args}})
}

// Exec is how go-sql-driver/mysql tells users of Conn.Raw to get the results of several statements.
func (c *conn) Exec(text string, args []driver.Value) (driver.Result, error) {
	return c.ExecContext(context.Background(), text, dialect.Named(args))
}

func (c *conn) CheckNamedValue(arg *driver.NamedValue) error { return c.live.CheckNamedValue(arg) }
func (c *conn) Ping(ctx context.Context) error               { return c.live.Ping(ctx) }
func (c *conn) ResetSession(ctx context.Context) error       { return c.live.ResetSession(ctx) }
func (c *conn) IsValid() bool                                { return c.live.IsValid() }

func (c *conn) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	return cmp.Or(c.live.Close(), c.cache.release())
}

// Unwrap returns the inner driver's connection from the one that [database/sql.Conn.Raw] hands out. The cache
// cannot see what is done with it, so nothing is cached, in any process, from this call until the sql.Conn is
// closed or runs its next statement. Do not use the result after that.
func Unwrap(driverConn any) (driver.Conn, error) {
	c, ok := driverConn.(*conn)
	if !ok {
		return nil, errors.New("cachedsql: Unwrap needs a connection of a caching driver")
	}
	x, err := c.begin(context.Background(), standIn(connection.Anything), "")
	if err != nil {
		return nil, err
	}
	return x.Lend(), nil
}

// Unwrap is for libraries that look for this method. It returns nil where the function Unwrap fails.
func (c *conn) Unwrap() driver.Conn {
	inner, _ := Unwrap(c)
	return inner
}
