package cachedsql

import (
	"context"
	"database/sql/driver"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/plan"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// statementBytes bounds the analysed statements that are kept, and longestKept the text of one.
	statementBytes = 16 << 20
	longestKept    = 64 << 10
	// provisionalLife is how long a plan stands that was made without all that it needed.
	provisionalLife = time.Second
)

// A statement is a text as understood in the sessions of one identity.
type statement struct {
	*sqltext.Statement
	identity string
	hash     uint64
	shape    *shape
	// literalSlot is its place in a connection's literalSessions, or zero if it needs none.
	literalSlot uint8

	plan atomic.Pointer[statementPlan]
	// prepared is set once the database has accepted the text.
	prepared atomic.Pointer[preparation]
}

type statementPlan struct {
	*plan.Plan
	// bypass says why the statement is never cached, or is empty.
	bypass string
	// blind is set if it was made without the catalog.
	blind      bool
	generation uint64
	expires    invalidate.Instant
}

type preparation struct {
	generation uint64
	inputs     int
}

func (st *statement) size() int {
	const fixed, perByte = 1024, 4 // The analysis and the plan grow with the text.
	return fixed + perByte*len(st.Text)
}

func (*statement) life() time.Duration { return time.Hour }

// recalls reports whether the statement asks about the one before, so that none of ours may come between.
func (st *statement) recalls() bool { return st.Effects&sqltext.Recalls != 0 }

// A call is one statement on its way through a connection.
type call struct {
	text string
	args []driver.NamedValue
	// stmt is set if it runs as a prepared statement.
	stmt *stmt
	// search has the time and the hints of every call, and the rest only for a query that may be cached.
	search

	st   *statement
	plan *statementPlan
	// doubtful is set if the names in the text may mean something else than the plan takes them to.
	doubtful bool
}

// standIn returns a call to be judged by its text, while the driver sends something else or nothing.
func standIn(text string) *call { return &call{text: text, search: search{now: invalidate.Now()}} }

func (c *Cache) statement(s *session, text string) *statement {
	hash := maphash.String(seed, text) ^ s.hash
	if st, ok := c.statements.Get(hash); ok && st.Text == text && st.identity == s.identity {
		return st
	}
	st := &statement{Statement: sqltext.Analyze(text, s.Syntax), identity: s.identity, hash: hash}
	st.shape = c.shapes.of(st.Statement)
	if c.traits.Rebinds {
		st.literalSlot = literalSlot(st.Statement)
	}
	if st.Hints.Malformed != "" {
		c.warn("hint "+st.Shape, "a query has a malformed hint, so it is not cached", "problem", st.Hints.Malformed, "query", st.Shape)
	}
	// Where values are written into the text, most texts may never come again.
	if len(text) <= longestKept && (st.shape.thrift.Load() == 0 || c.shapes.seenBefore(hash)) {
		c.statements.Set(hash, st)
	}
	return st
}

// understand finds the call's statement and plan. With current unset it makes do with a plan that has aged,
// which is enough to find an entry, since that ages too.
func (c *conn) understand(ctx context.Context, q *call, current bool) error {
	s := c.session
	if q.st == nil || q.st.identity != s.identity {
		q.st = c.cache.statement(s, q.text)
	}
	q.plan = q.st.plan.Load()
	usable := func(generation uint64) bool {
		return q.plan != nil && q.plan.generation == generation && (!current || q.now < q.plan.expires)
	}
	generation := s.db.tracker.Generation()
	q.doubtful = q.stmt != nil && q.stmt.boundElsewhere()
	if c.unread == 0 && s.generation == generation && usable(generation) {
		return nil
	}

	known := s.db.catalog(q.now)
	switch {
	case !c.needsSession(q.st, known):
	case q.st.recalls():
		q.doubtful = true
	default:
		if err := c.renewSession(ctx); err != nil {
			return err
		}
		q.doubtful = c.session == s
		if s = c.session; q.st.identity != s.identity {
			q.st = c.cache.statement(s, q.text)
		}
		known, q.plan = s.db.catalog(q.now), q.st.plan.Load()
		q.doubtful = q.doubtful || q.stmt != nil && q.stmt.boundElsewhere()
	}
	if !usable(known.generation) {
		q.plan = c.plan(ctx, q, known)
	}
	return nil
}

func (c *conn) plan(ctx context.Context, q *call, known *knownCatalog) *statementPlan {
	env := &c.session.Env
	p := &statementPlan{generation: known.generation, expires: known.expires}
	// After DDL that is not committed, the catalog is out of date for this connection, and may be locked by it.
	blind := c.tx.pending.Reach == invalidate.Schema
	var err error
	if !blind {
		p.Plan, err = known.planner.Plan(ctx, q.st.Statement, env)
	}
	if blind || err != nil {
		p.Plan, p.blind = plan.Blind(q.st.Statement, env), true
	} else {
		defer q.st.plan.Store(p)
	}
	if err != nil && ctx.Err() == nil {
		c.cache.faults.Add(1)
		c.cache.warn("catalog", "cannot read the catalog, so reads are not cached and writes invalidate everything; "+
			"unless DDL holds a lock, check that the account may open another connection", "error", err)
	}
	if q.st.shape != &c.cache.shapes.other {
		q.st.shape.planned(p.Relations)
	}
	if p.Provisional {
		p.expires = min(p.expires, q.now+provisionalLife)
	}

	switch p.bypass = p.Bypass; {
	case p.bypass != "":
	case q.st.Hints.Malformed != "":
		p.bypass = "malformed hint"
	case !c.cache.opts.permits(p.Direct, p.Relations):
		p.bypass = "table list"
	}
	c.watch(ctx, p, q.now)
	return p
}
