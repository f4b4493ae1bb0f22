package cachedsql

import (
	"context"
	"hash/maphash"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/replica"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A session is the state of a connection as last read. It is read-only, and connections share it.
type session struct {
	*dialect.Session
	db *database
	// generation is that of the catalog then: DDL can change what a path or a role means.
	generation uint64
	// identity is a digest of all that can make the same query give another result, and hash a hash of that.
	identity string
	hash     uint64
	// read is just before it was read. follower is set on a replica that could be cached from.
	read     invalidate.Instant
	follower *replica.Follower
	// dialled is set if it was read from a new connection. An older one keeps defaults that have changed since.
	dialled bool
	// sets are statements that have been seen to lead from this session back to it.
	sets []string
}

// readSession asks the real connection for its state.
func (c *conn) readSession(ctx context.Context, dialled bool) error {
	var generation uint64
	old := c.session
	if old != nil {
		generation = old.db.catalog(invalidate.Now()).generation
	}
	read := invalidate.Now()
	state, err := c.link.Session(ctx)
	if c.unreadable = err; err != nil {
		return err
	}

	s := &session{Session: state, db: c.cache.enter(ctx, state, c.link), generation: generation, read: read, dialled: dialled}
	if old == nil || old.db != s.db {
		s.generation = s.db.catalog(invalidate.Now()).generation
	}
	s.seekPrimary()
	s.identity = digest(c.cache.traits.Name, c.cache.identity, state.Database, state.Key, strings.Join(state.Env.Path, "\x00"))
	s.hash = maphash.String(seed, s.identity)
	if old != nil && old.identity == s.identity {
		s.sets = c.sets
	}
	// What was read may include settings that end with the transaction.
	if c.altered = c.altered || c.tx.changed != 0; !c.altered {
		c.cache.setBaseline(s)
	}
	c.setSession(s)
	return nil
}

// renewSession gets a newer session if it can, and fails only if the database is out of reach.
func (c *conn) renewSession(ctx context.Context) error {
	if c.inner == nil {
		return c.assumeOrDial(ctx)
	}
	old := c.session
	err := c.wake(ctx)
	if err == nil && c.session == old && c.streams == 0 && c.txStatus(ctx, false) != dialect.TxFailed {
		_ = c.readSession(ctx, false) // The caller sees that the session is still the old one.
	}
	return err
}

// assumeOrDial gives a connection that has not been dialled the session of a new one. If that is not known, one
// connection finds it out while the others wait, so that a burst of hits does not become a burst of dials.
func (c *conn) assumeOrDial(ctx context.Context) error {
	cache := c.cache
	if !cache.uniform {
		return c.dial(ctx)
	}
	if c.assume() {
		return nil
	}
	select {
	case cache.scout <- struct{}{}:
		defer func() { <-cache.scout }()
	case <-time.After(time.Second): // The database may be down, and each caller should hear so soon.
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.assume() {
		return nil
	}
	return c.dial(ctx)
}

func (c *conn) assume() bool {
	s := c.cache.holdBaseline()
	if s == nil {
		return false
	}
	if s.Private || !s.dialled || s == c.session || s.generation != s.db.catalog(invalidate.Now()).generation {
		c.cache.leave(s.db)
		return false
	}
	c.setSession(s)
	return true
}

// setSession takes over the caller's hold on the session's database.
func (c *conn) setSession(s *session) {
	if c.session != nil {
		c.cache.leave(c.session.db)
	}
	c.session, c.unread, c.sets = s, 0, nil
	if s.ManualCommit && c.tx.status == dialect.TxIdle {
		c.tx.status = dialect.TxUnknown
	}
}

// holdBaseline returns the baseline, if there is one, for the caller to leave its database.
func (c *Cache) holdBaseline() *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.baseline.Load()
	if s != nil {
		s.db.users++
	}
	return s
}

// setBaseline also keeps the database's tracker going while the pool has no connection.
func (c *Cache) setBaseline(s *session) {
	c.mu.Lock()
	s.db.users++
	old := c.baseline.Swap(s)
	c.mu.Unlock()
	if old != nil {
		c.leave(old.db)
	}
}

// needsSession reports whether the session must be read again before the statement can be judged. That is
// avoided where it can be, as it costs a round trip, and can take a snapshot or wipe out warnings.
func (c *conn) needsSession(st *statement, known *knownCatalog) bool {
	unread := c.unread
	if c.session.generation != known.generation {
		unread |= sqltext.Settings | sqltext.Naming
	}
	switch {
	case unread == 0 || c.tx.status == dialect.TxFailed:
		return false
	case st.recalls() && st.Kind <= sqltext.Harmless && len(st.Tables) == 0:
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
func (c *conn) note(ctx context.Context, effects sqltext.Effects) {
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
func (c *conn) hidden(ctx context.Context, q *call) bool {
	for _, name := range q.plan.Relations {
		shadowed, known := c.shadowed[name]
		if !known {
			if c.tx.status == dialect.TxFailed || c.streams > 0 || q.st.recalls() || c.wake(ctx) != nil {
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
