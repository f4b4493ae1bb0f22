// Package connection follows one connection of the inner driver: whether it has been dialled, what its session and
// its transaction are, and when its writes can show.
package connection

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/statement"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A Source makes the connections of one handle. It is safe for concurrent use.
type Source struct {
	*backend.Handle
	statements *statement.Cache
	// checker is the inner driver's way with arguments.
	checker atomic.Pointer[driver.NamedValueChecker]
	// scout is held by the connection that is finding out the baseline.
	scout     chan struct{}
	writeWait atomic.Int64
}

// NewSource returns a Source for the caller to close, after all of its connections.
func NewSource(h *backend.Handle, statements statement.Config) *Source {
	return &Source{Handle: h, statements: statement.NewCache(statements), scout: make(chan struct{}, 1)}
}

// Close frees the statements and the last database.
func (s *Source) Close() {
	s.SetBaseline(nil)
	s.statements.Close()
}

// WriteWait returns the time that writes have spent being opened.
func (s *Source) WriteWait() time.Duration { return time.Duration(s.writeWait.Load()) }

// Connect dials only if the state of a new connection is not known.
func (s *Source) Connect(ctx context.Context) (*Conn, error) {
	c := &Conn{source: s, tx: transaction{status: dialect.TxIdle}, suspect: !s.Uniform}
	if err := c.assumeOrDial(ctx); err != nil {
		_ = c.Close() // The dial's error is the one to report.
		return nil, err
	}
	if c.inner == nil {
		c.checker = *s.checker.Load()
	}
	return c, nil
}

// A Conn stands in for a connection of the inner driver, which is dialled and reset only when a statement needs
// it. database/sql never calls it, its statements or its rows from two goroutines at once.
type Conn struct {
	source *Source
	// inner and link are nil until the connection is dialled. resetDue is a ResetSession that it has not had.
	inner    driver.Conn
	link     dialect.Link
	resetDue bool
	// checker is the inner connection's, or until then another's: the supported drivers' checkers have no state.
	checker driver.NamedValueChecker
	// unprepared has the statements that the inner connection does not know yet.
	unprepared map[*Prepared]struct{}

	// session is nil only if it has never been readable, and unreadable then says why. unread has the ways in
	// which it may be out of date, and altered says that it may differ from that of a new connection.
	session    *backend.Session
	unreadable error
	unread     sqltext.Effects
	altered    bool
	// first is the session that the inner connection was dialled with, if that could be read.
	first *backend.Session
	// sets has the statements that have left the session unread, if all of them set constants.
	sets []string
	// literals is nil until a query with such literals has been sent on the server's connection.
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
	// lent is open while the user has the inner connection.
	lent *Execution
	// skipped is the last statement, if it was a hit.
	skipped skipped
	// last saves looking up a statement that runs in a loop.
	last *statement.Statement
	// tags is reused from write to write.
	tags []invalidate.Tag
}

// Link returns nil until the connection has been dialled.
func (c *Conn) Link() dialect.Link { return c.link }

// CheckNamedValue implements driver.NamedValueChecker.
func (c *Conn) CheckNamedValue(arg *driver.NamedValue) error {
	if c.checker == nil {
		return driver.ErrSkip
	}
	return c.checker.CheckNamedValue(arg)
}

// Ping dials if need be.
func (c *Conn) Ping(ctx context.Context) error {
	if err := c.Wake(ctx); err != nil {
		return err
	}
	return c.ping(ctx)
}

// ResetSession puts off the inner driver's, which may cost a round trip, unless that may run hooks or has a
// transaction to find.
func (c *Conn) ResetSession(ctx context.Context) error {
	c.skipped = skipped{}
	switch {
	case c.inner == nil:
		return nil
	case c.source.Uniform && c.session != nil && !c.session.Private && c.tx.status == dialect.TxIdle:
		c.resetDue = true
		return nil
	}
	return c.reset(ctx)
}

func (c *Conn) reset(ctx context.Context) error {
	c.resetDue = false
	changed, err := c.link.Reset(ctx)
	if changed && !c.source.Uniform {
		c.note(ctx, sqltext.Settings|sqltext.Naming|sqltext.Temporary)
		c.tx.status = dialect.TxUnknown
	}
	return err
}

// IsValid is called as the connection goes back to the pool.
func (c *Conn) IsValid() bool {
	c.reclaim()
	return c.inner == nil || c.resetDue || c.link.Alive() // The reset that is due will find out.
}

// Close must be the last call.
func (c *Conn) Close() (err error) {
	c.reclaim()
	if c.inner != nil {
		err = c.inner.Close()
	}
	if c.session != nil {
		c.session.DB.Leave()
	}
	return err
}

// Wake makes sure of a real connection, just before it is needed.
func (c *Conn) Wake(ctx context.Context) error {
	c.reclaim()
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
func (c *Conn) hangUp() {
	_ = c.inner.Close() // The error that broke it is the one to report.
	if c.altered {
		c.unread = sqltext.Settings | sqltext.Naming
	}
	c.inner, c.link, c.first, c.sets, c.literals = nil, nil, nil, nil, nil
	c.altered, c.suspect, c.shadowed, c.locked, c.nextTx = false, !c.source.Uniform, nil, false, false
}

func (c *Conn) dial(ctx context.Context) error {
	inner, err := c.source.Inner.Connect(ctx)
	if err != nil {
		return err
	}
	c.inner, c.link = inner, c.source.Link(inner)
	checker, _ := inner.(driver.NamedValueChecker)
	c.checker = checker
	c.source.checker.CompareAndSwap(nil, &checker)
	if keeper, ok := c.link.(dialect.Keeper); ok {
		c.literals, _ = (*keeper.Notes()).(*literalSessions)
	}
	if !c.source.Uniform {
		c.tx.status = dialect.TxUnknown // A hook may have begun one.
	}

	err = c.readSession(ctx, true)
	switch {
	case err == nil:
		c.first = c.session
		return nil
	case ctx.Err() != nil || !c.link.Alive():
		c.hangUp()
		return cmp.Or(ctx.Err(), driver.ErrBadConn)
	}
	c.unread = sqltext.Settings | sqltext.Naming
	c.source.Faults.Report("session", "cannot read the session, so this connection caches nothing and may refuse writes; "+
		"check that the server is a supported one", "error", err)
	return nil
}
