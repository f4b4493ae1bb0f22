package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/session"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A Conn is the engine's side of one connection. It dials and resets the real one only when a statement has to reach
// the database, so that a hit uses no network. It is for one goroutine at a time.
type Conn struct {
	engine    *Engine
	transport Transport
	// link is nil until the transport has been dialled. resetDue is set while it is owed a ResetSession.
	link     dialect.Link
	resetDue bool
	// closed can be set while database/sql still has the connection, by a caller of Conn.Raw.
	closed bool

	// session is as it was last read. It is nil after Close, or if it has never been readable. sessionErr says why.
	session    *sessionInfo
	sessionErr error
	// state follows what statements have done to the session since.
	state session.State
	// prepared has what the server remembers of the statements that it has prepared.
	prepared preparedState

	// writingRows counts the open results of statements that write. unclosed has the writes that wait for those.
	writingRows int
	unclosed    []*openWrite
	// loan is set while the caller has the transport to itself.
	loan *execution
	// txTrace is set while the connection is in a transaction that a fragment's build function began.
	txTrace *trace
	lastHit lastHit

	// These are reused from call to call. lastStatement saves looking up a text that runs in a loop.
	key           []byte
	tags          []invalidate.Tag
	lastStatement *statement
}

// Connect returns a Conn for the caller to close. It dials the transport only if the session of a new connection is
// not known.
func (e *Engine) Connect(ctx context.Context, transport Transport) (*Conn, error) {
	if err := e.retain(); err != nil {
		return nil, err
	}
	c := &Conn{engine: e, transport: transport, state: session.New(e.hooked())}
	if err := c.assumeOrDial(ctx); err != nil {
		_ = c.Close() // The dial's error is the one to report.
		return nil, err
	}
	return c, nil
}

// Link returns the dialect's view of the real connection. Unless dial is set, that is nil if there is none yet.
func (c *Conn) Link(ctx context.Context, dial bool) (link dialect.Link, err error) {
	if dial {
		err = c.ensureDialed(ctx)
	}
	return c.link, err
}

// Ping dials if need be.
func (c *Conn) Ping(ctx context.Context) error {
	if err := c.ensureDialed(ctx); err != nil {
		return err
	}
	return c.transport.Ping(ctx)
}

// Reset is called as the connection leaves the pool. The inner driver's reset may cost a round trip, so it is put
// off, unless it may run hooks or has a transaction to find.
func (c *Conn) Reset(ctx context.Context) error {
	switch {
	case c.closed:
		return driver.ErrBadConn
	case c.link == nil:
		return nil
	case c.engine.hooked() || c.session == nil || c.session.Private || c.state.InTransaction():
		return c.resetNow(ctx)
	}
	c.resetDue = true
	return nil
}

func (c *Conn) resetNow(ctx context.Context) error {
	c.resetDue = false
	changed, err := c.link.Reset(ctx)
	if changed && c.engine.hooked() {
		c.state.HookRan()
	}
	return err
}

// IsValid is called as the connection goes back to the pool.
func (c *Conn) IsValid() bool {
	c.endLoan()
	if c.closed {
		return false
	}
	return c.link == nil || c.resetDue || c.link.Alive() // The reset that is due will find out.
}

// Close may be called again, and then does nothing. Any statement after it fails with driver.ErrBadConn.
func (c *Conn) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	c.endLoan()
	err := c.transport.Close()
	if c.session != nil {
		c.session.db.release()
		c.session = nil // Without one, nothing is answered from the cache.
	}
	return cmp.Or(err, c.engine.release())
}

// ensureDialed makes sure of a real connection, just before it is needed.
func (c *Conn) ensureDialed(ctx context.Context) error {
	if c.closed {
		return driver.ErrBadConn
	}
	c.endLoan()
	if c.resetDue {
		// database/sql would not retry every call that met a dead connection here, so it is replaced in place.
		if err := c.resetNow(ctx); errors.Is(err, driver.ErrBadConn) {
			c.disconnect()
		}
	}
	if c.link == nil {
		return c.dial(ctx)
	}
	return nil
}

func (c *Conn) dial(ctx context.Context) error {
	if err := c.transport.Dial(ctx); err != nil {
		return err
	}
	c.link = c.transport.NewLink()
	c.state.Dialed()

	err := c.readSession(ctx, true)
	switch {
	case err == nil:
		c.prepared.dialed(c.link, c.session)
	case ctx.Err() != nil || !c.link.Alive():
		c.disconnect()
		return cmp.Or(ctx.Err(), driver.ErrBadConn)
	default:
		c.prepared.dialed(c.link, nil)
		c.state.MarkStale()
		c.engine.faults.Report("session", "cannot read the session, so this connection caches nothing and may refuse writes; "+
			"check that the server is a supported one", "error", err)
	}
	return nil
}

// disconnect lets go of a real connection that is dead, and of all that was done on it.
func (c *Conn) disconnect() {
	_ = c.transport.Close() // The error that broke it is the one to report.
	c.link = nil
	c.prepared.dialed(nil, nil)
	c.state.Disconnected()
}
