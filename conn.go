package cachedsql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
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

// A conn stands in for a connection of the inner driver, which is dialled and reset only when a statement needs
// it. database/sql never calls it, its statements or its rows from two goroutines at once.
type conn struct {
	cache  *Cache
	closed bool
	// inner and link are nil until the connection is dialled. resetDue is a ResetSession that it has not had.
	inner    driver.Conn
	link     dialect.Link
	resetDue bool
	// unprepared has the statements that the inner connection does not know yet.
	unprepared map[*stmt]struct{}

	// session is nil only if it has never been readable, and unreadable then says why. unread has the ways in
	// which it may be out of date, and altered says that it may differ from that of a new connection.
	session    *session
	unreadable error
	unread     sqltext.Effects
	altered    bool
	// sets has the statements that have left the session unread, if all of them set constants.
	sets []string
	// literals is nil until a query with such literals has been sent.
	literals *literalSessions
	// suspect is set if the connection may have temporary tables; shadowed has the relations checked since.
	suspect  bool
	shadowed map[catalog.Name]bool
	// locked is set under LOCK TABLES, and nextTx while a SET TRANSACTION may be waiting to be used.
	locked, nextTx bool
	tx             transaction

	// streams counts the inner rows that are open, and writing those of them that write. held has the writes
	// that wait for those to end.
	streams, writing int
	held             []*openWrite
	// raw is open while the user has the inner connection.
	raw *execution
	// skipped is the last statement, if it was a hit.
	skipped skipped

	// These are reused from call to call.
	key   []byte
	tags  []invalidate.Tag
	spare *replay
	names slab[string]
	bytes slab[byte]
}

// QueryContext implements driver.QueryerContext.
func (c *conn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(ctx, &call{text: text, args: args})
}

// ExecContext implements driver.ExecerContext.
func (c *conn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, &call{text: text, args: args})
}

// Exec is how go-sql-driver/mysql tells users of Conn.Raw to get the results of several statements.
func (c *conn) Exec(text string, args []driver.Value) (driver.Result, error) {
	return c.ExecContext(context.Background(), text, dialect.Named(args))
}

// CheckNamedValue implements driver.NamedValueChecker.
func (c *conn) CheckNamedValue(arg *driver.NamedValue) error {
	checker, ok := c.inner.(driver.NamedValueChecker)
	if c.inner == nil {
		// The supported drivers' checkers have no state, so that of any connection will do.
		checker = *c.cache.checker.Load()
		ok = checker != nil
	}
	if !ok {
		return driver.ErrSkip
	}
	return checker.CheckNamedValue(arg)
}

// Ping implements driver.Pinger.
func (c *conn) Ping(ctx context.Context) error {
	if err := c.wake(ctx); err != nil {
		return err
	}
	return c.ping(ctx)
}

// ResetSession implements driver.SessionResetter. The inner driver's may cost a round trip, so it is put off
// unless it may run hooks, or has a transaction to find.
func (c *conn) ResetSession(ctx context.Context) error {
	c.skipped = skipped{}
	switch {
	case c.inner == nil:
		return nil
	case c.cache.uniform && c.session != nil && !c.session.Private && c.tx.status == dialect.TxIdle:
		c.resetDue = true
		return nil
	}
	return c.reset(ctx)
}

func (c *conn) reset(ctx context.Context) error {
	c.resetDue = false
	changed, err := c.link.Reset(ctx)
	if changed && !c.cache.uniform {
		c.note(ctx, sqltext.Settings|sqltext.Naming|sqltext.Temporary)
		c.tx.status = dialect.TxUnknown
	}
	return err
}

// IsValid implements driver.Validator. It is called as the connection goes back to the pool.
func (c *conn) IsValid() bool {
	c.rewrap()
	return c.inner == nil || c.link.Alive()
}

// Close implements driver.Conn.
func (c *conn) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	c.rewrap()
	var err error
	if c.inner != nil {
		err = c.inner.Close()
	}
	if c.session != nil {
		c.cache.leave(c.session.db)
	}
	if freed := c.cache.release(); err == nil {
		err = freed
	}
	return err
}

// wake makes sure of a real connection, just before it is needed.
func (c *conn) wake(ctx context.Context) error {
	c.rewrap()
	// database/sql would not retry every call that met a dead connection here, so it is replaced in place.
	if c.resetDue && errors.Is(c.reset(ctx), driver.ErrBadConn) {
		c.hangUp()
	}
	if c.inner == nil {
		return c.dial(ctx)
	}
	return nil
}

// hangUp lets go of an inner connection that is dead, and of all that was done on it.
func (c *conn) hangUp() {
	_ = c.inner.Close() // The error that broke it is the one to report.
	if c.altered {
		c.unread = sqltext.Settings | sqltext.Naming
	}
	c.inner, c.link, c.sets, c.literals = nil, nil, nil, nil
	c.altered, c.suspect, c.shadowed, c.locked, c.nextTx = false, !c.cache.uniform, nil, false, false
}

func (c *conn) dial(ctx context.Context) error {
	inner, err := c.cache.inner.Connect(ctx)
	if err != nil {
		return err
	}
	c.inner, c.link = inner, c.cache.link(inner)
	if c.cache.checker.Load() == nil {
		checker, _ := inner.(driver.NamedValueChecker)
		c.cache.checker.Store(&checker)
	}
	if !c.cache.uniform {
		c.tx.status = dialect.TxUnknown // A hook may have begun one.
	}

	err = c.readSession(ctx, true)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil || !c.link.Alive():
		c.hangUp()
		return cmp.Or(ctx.Err(), driver.ErrBadConn)
	}
	c.unread = sqltext.Settings | sqltext.Naming
	c.cache.faults.Add(1)
	c.cache.warn("session", "cannot read the session, so this connection caches nothing and may refuse writes; check that the server is a supported one", "error", err)
	return nil
}
