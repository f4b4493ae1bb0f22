package connection

import (
	"context"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/statement"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Session returns the session as last read or assumed. It is nil if it has never been readable.
func (c *Conn) Session() *backend.Session { return c.session }

// readSession asks the real connection for its state.
func (c *Conn) readSession(ctx context.Context, dialled bool) error {
	s, err := c.source.ReadSession(ctx, c.link, c.session)
	if c.unreadable = err; err != nil {
		return err
	}
	if s.Dialled = dialled; c.session != nil && c.session.Identity == s.Identity {
		s.Sets = c.sets
	}
	// What was read may include settings that end with the transaction.
	if c.altered = c.altered || c.tx.changed != 0; !c.altered {
		c.source.SetBaseline(s)
	}
	c.setSession(s)
	return nil
}

// renewSession gets a newer session if it can, and fails only if the database is out of reach.
func (c *Conn) renewSession(ctx context.Context) error {
	if c.inner == nil {
		return c.assumeOrDial(ctx)
	}
	old := c.session
	err := c.Wake(ctx)
	if err == nil && c.session == old && c.streams == 0 && c.txStatus(ctx, false) != dialect.TxFailed {
		_ = c.readSession(ctx, false) // The caller sees that the session is still the old one.
	}
	return err
}

// assumeOrDial gives a connection that has not been dialled the session of a new one. If that is not known, one
// connection finds it out while the others wait, so that a burst of hits does not become a burst of dials.
func (c *Conn) assumeOrDial(ctx context.Context) error {
	if !c.source.Uniform {
		return c.dial(ctx)
	}
	if c.assume() {
		return nil
	}
	select {
	case c.source.scout <- struct{}{}:
		defer func() { <-c.source.scout }()
	case <-time.After(time.Second): // The database may be down, and each caller should hear so soon.
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.assume() {
		return nil
	}
	return c.dial(ctx)
}

func (c *Conn) assume() bool {
	s := c.source.Baseline()
	if s == nil {
		return false
	}
	locator, movable := c.source.Inner.(dialect.Locator)
	if s.Private || !s.Dialled || s == c.session || s.Generation != s.DB.Catalog(invalidate.Now()).Generation ||
		movable && !locator.Reaches(s.Database) {
		s.DB.Leave()
		return false
	}
	c.setSession(s)
	return true
}

// setSession takes over the caller's hold on the session's database.
func (c *Conn) setSession(s *backend.Session) {
	if c.session != nil {
		c.session.DB.Leave()
	}
	c.session, c.unread, c.sets, c.suspect = s, 0, nil, c.suspect || s.Temporary
	if s.ManualCommit && c.tx.status == dialect.TxIdle {
		c.tx.status = dialect.TxUnknown
	}
}

// needsSession reports whether the session must be read again before the statement can be judged. That is
// avoided where it can be, as it costs a round trip, and can take a snapshot or wipe out warnings.
func (c *Conn) needsSession(st *statement.Statement, known *backend.Catalog) bool {
	unread := c.unread
	if c.session.Generation != known.Generation {
		unread |= sqltext.Settings | sqltext.Naming
	}
	switch {
	case unread == 0 || c.tx.status == dialect.TxFailed:
		return false
	case st.Recalls() && st.Kind <= sqltext.Harmless && len(st.Tables) == 0:
		return false
	case st.Tx != sqltext.TxNone && c.tx.status == dialect.TxIdle:
		return true // Better now than inside the transaction.
	case st.Kind == sqltext.Harmless && len(st.Calls) == 0 && !strings.Contains(st.Text, `\`):
		return false // It means the same in every session.
	}
	// Only the names matter to a write, and to any statement in a transaction that has changed settings.
	return unread&sqltext.Naming != 0 || st.Kind == sqltext.Read && c.tx.changed == 0
}

// note records a statement's effects on the connection, before it runs.
func (c *Conn) note(ctx context.Context, effects sqltext.Effects) {
	if effects == 0 {
		return
	}
	c.sets = nil
	if effects&sqltext.Settings != 0 {
		// A statement stays bound to the session in which it was prepared.
		for s := range c.unprepared {
			_ = s.prepare(ctx) // If this fails, so does its first use.
		}
		if effects&(sqltext.Local|sqltext.Naming) != sqltext.Local {
			c.unread |= effects & (sqltext.Settings | sqltext.Naming)
			c.altered = true
		}
	}
	if effects&sqltext.Temporary != 0 {
		// Temporary views and triggers show in the session.
		c.suspect, c.shadowed, c.altered = true, nil, true
		c.unread |= sqltext.Settings | sqltext.Naming
	}
	if effects&sqltext.LocksTables != 0 {
		c.locked = true
	}
}

// hidden reports whether a temporary table may stand in for one of the call's relations.
func (c *Conn) hidden(ctx context.Context, q *Call) bool {
	for _, name := range q.Plan.Relations {
		shadowed, known := c.shadowed[name]
		if !known {
			if c.tx.status == dialect.TxFailed || c.streams > 0 || q.Statement.Recalls() || c.Wake(ctx) != nil {
				return true
			}
			var err error
			if shadowed, err = c.link.Temporary(ctx, name); err != nil {
				return true
			}
			if c.shadowed == nil {
				c.shadowed = map[catalog.Name]bool{}
			}
			c.shadowed[name] = shadowed
		}
		if shadowed {
			return true
		}
	}
	return false
}
