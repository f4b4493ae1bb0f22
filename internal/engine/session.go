package engine

import (
	"context"
	"hash/maphash"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/digest"
	"github.com/cachedsql/cachedsql/internal/replica"
	"github.com/cachedsql/cachedsql/internal/session"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// This file asks the server what the session state machine cannot know.

// A sessionInfo is a connection's session as it was read at one moment. Once in use it is read-only, and connections
// share it. Each of them holds its database.
type sessionInfo struct {
	*dialect.Session
	db *database
	// identity is a digest of all that can make the same query give another result, and hash is a hash of that.
	identity string
	hash     uint64
	// readAt is from just before it was read, and generation is the catalog's then: DDL can change what a path or a
	// role means.
	readAt     clock.Instant
	generation uint64
	// atDial is set if it was read from a new connection. An older one keeps defaults that may have changed since.
	atDial bool
	// monitor is set on a replica that could be cached from.
	monitor *replica.Monitor
}

// outdated reports whether something outside the connection may have changed the session since it was read.
func (s *sessionInfo) outdated(generation uint64) bool {
	return s.generation != generation || s.databaseInDoubt()
}

// databaseInDoubt reports whether the connector has led to another database since the session was read.
func (s *sessionInfo) databaseInDoubt() bool { return int64(s.readAt) < s.db.mismatchAt.Load() }

// readSession asks the real connection for its session.
func (c *Conn) readSession(ctx context.Context, atDial bool) error {
	e, old := c.engine, c.session
	s := &sessionInfo{readAt: clock.Now(), atDial: atDial}
	if old != nil {
		s.generation = old.db.currentCatalog(s.readAt).generation
		if cache, ok := c.link.(dialect.ServerCache); ok && old.databaseInDoubt() {
			cache.RecheckServer()
		}
	}
	s.Session, c.sessionErr = c.link.Session(ctx)
	if c.sessionErr != nil {
		return c.sessionErr
	}
	s.db = e.holdDatabase(ctx, s.Session, c.link)
	if old == nil || old.db != s.db {
		s.generation = s.db.currentCatalog(clock.Now()).generation
	}
	s.bindToPrimary()
	s.identity = digest.Of(e.traits.Name, e.identity(), s.Database, s.Key, strings.Join(s.Env.Path, "\x00"))
	s.hash = maphash.String(seed, s.identity)

	c.setSession(s)
	if !c.state.Altered() {
		e.databases.setBaseline(s)
	}
	return nil
}

// setSession takes over the caller's hold on the session's database.
func (c *Conn) setSession(s *sessionInfo) {
	old := c.session
	c.session = s
	c.state.SettingsRead(s.Session, old != nil && old.identity == s.identity)
	if old == nil {
		return
	}
	if old.Database != s.Database {
		c.state.DatabaseChanged()
	}
	old.db.release()
}

// renewSession gets a newer session if it can, and fails only if the database is out of reach.
func (c *Conn) renewSession(ctx context.Context) error {
	if c.link == nil {
		return c.assumeOrDial(ctx)
	}
	old := c.session
	if err := c.ensureDialed(ctx); err != nil {
		return err
	}
	if c.session == old && !c.state.HasOpenRows() && c.resolveTxStatus(ctx) != dialect.TxFailed {
		_ = c.readSession(ctx, false) // The caller sees that the session is still the old one.
	}
	return nil
}

// retrySession is for a connection whose session has never been read. It reports whether that has now succeeded.
func (c *Conn) retrySession(ctx context.Context, q *call) bool {
	if c.state.HasOpenRows() {
		return false
	}
	// Another failure would abort a transaction, which is worth the risk only for a write that is otherwise refused.
	writes := sql.Analyze(c.effectiveText(q), c.engine.traits.Syntax).Kind >= sql.Write
	if !writes && c.resolveTxStatus(ctx) != dialect.TxIdle {
		return false
	}
	return c.readSession(ctx, false) == nil
}

// foundOtherDatabase reads the session again if its database is in doubt, and reports whether that has changed.
func (c *Conn) foundOtherDatabase(ctx context.Context) bool {
	old := c.session
	return old.databaseInDoubt() && c.renewSession(ctx) == nil && c.session.db != old.db
}

// assumeOrDial gives a connection that has not been dialled the session of a new one. If that is not known, one
// connection finds it out while the others wait, so that a burst of hits does not become a burst of dials.
func (c *Conn) assumeOrDial(ctx context.Context) error {
	if c.engine.hooked() {
		return c.dial(ctx)
	}
	if c.assumeBaseline() {
		return nil
	}
	select {
	case c.engine.firstDial <- struct{}{}:
		defer func() { <-c.engine.firstDial }()
	case <-time.After(time.Second): // The database may be down, and each caller should hear so soon.
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.assumeBaseline() {
		return nil
	}
	return c.dial(ctx)
}

// assumeBaseline takes the session of the last new connection for this one's, if that still holds.
func (c *Conn) assumeBaseline() bool {
	s := c.engine.databases.holdBaseline()
	if s == nil {
		return false
	}
	usable := s != c.session && s.atDial && !s.Private
	if !usable || s.outdated(s.db.currentCatalog(clock.Now()).generation) || !c.engine.config.Connector.Reaches(s.Database) {
		s.db.release()
		return false
	}
	c.setSession(s)
	return true
}

// applyEffects records what a statement does to the session, just before it is sent.
func (c *Conn) applyEffects(ctx context.Context, q *call, step session.Step) {
	if step.Effects&sql.Settings != 0 {
		c.prepareDeferred(ctx)
		if observer, ok := c.link.(dialect.SettingsObserver); ok {
			observer.ObserveSettings(q.Text, q.Args)
		}
	}
	c.state.Sending(step)
}

// finishStep moves the state past a statement that has ended with err.
func (c *Conn) finishStep(step session.Step, err error) {
	c.state.Finished(step, err == nil)
	if c.engine.traits.FreeTxStatus {
		c.resolveTxStatus(context.Background())
	}
}

// resolveTxStatus asks the connection for its transaction's status if that is unknown.
func (c *Conn) resolveTxStatus(ctx context.Context) dialect.TxStatus {
	if c.state.TxStatus() == dialect.TxUnknown {
		c.askTxStatus(ctx)
	}
	return c.state.TxStatus()
}

func (c *Conn) askTxStatus(ctx context.Context) {
	if c.link != nil && !c.state.HasOpenRows() {
		c.state.LearnTxStatus(c.link.TxStatus(ctx))
	}
}

// seesCommitted reports whether a query, which may be in a transaction, would give what a hit does.
func (c *Conn) seesCommitted(ctx context.Context, q *call) bool {
	if c.engine.traits.FreeTxStatus || c.state.TxStatus() == dialect.TxUnknown {
		c.askTxStatus(ctx)
	}
	return c.state.SeesCommitted(q.plan.Reads)
}

// shadowed reports whether a temporary table may stand in for one of the statement's relations.
func (c *Conn) shadowed(ctx context.Context, q *call) bool {
	if !c.state.MayHaveTemporary() {
		return false
	}
	for _, name := range q.plan.Relations {
		shadowed, known := c.state.Shadowed(name)
		if !known {
			cannotAsk := c.state.TxStatus() == dialect.TxFailed || c.state.HasOpenRows() || q.statement.recalls()
			if cannotAsk || c.ensureDialed(ctx) != nil {
				return true
			}
			var err error
			shadowed, err = c.link.Temporary(ctx, name)
			if err != nil {
				return true
			}
			c.state.LearnShadowed(name, shadowed)
		}
		if shadowed {
			return true
		}
	}
	return false
}

// When PostgreSQL reloads its configuration, each session takes the new settings as its next statement begins. The
// poller sees that as it sees DDL. Until it has, the next two methods keep results from being stored under the old key.

// noticeReportedSettings follows a statement. It deals with the settings whose changes the server reports.
func (c *Conn) noticeReportedSettings(st *statement) {
	reporter, ok := c.link.(dialect.SettingsReporter)
	if ok && c.state.Exact() && reporter.SettingsChanged() {
		c.state.MarkStale()
		c.sendingLiterals(st)
	}
}

// expireSession comes before a fill. It bounds how long a change to any other setting can go unnoticed.
func (c *Conn) expireSession(now clock.Instant) {
	const maxAge = time.Minute
	if _, ok := c.link.(dialect.SettingsReporter); ok && now-c.session.readAt > maxAge {
		c.state.MarkStale()
	}
}
