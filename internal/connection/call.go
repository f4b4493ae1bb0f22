package connection

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/statement"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Anything is a text that no grammar has, so a Call with it may do anything.
const Anything = "anything"

// A Call is one statement on its way through a connection.
type Call struct {
	Text string
	Args []driver.NamedValue
	// Prepared is set if it runs as a prepared statement.
	Prepared *Prepared
	// Now is from just after the call began.
	Now invalidate.Instant

	// Understand sets the rest.
	Statement *statement.Statement
	Plan      *statement.Plan
	// doubtful is set if the names in the text may mean something else than the plan takes them to.
	doubtful bool
	// confined is set if it is to run in a read-only transaction of its own.
	confined bool
}

// Understand finds the call's statement and plan, on a connection that has a Session. With current unset it makes
// do with a plan that has aged, which is enough to find an entry, since that ages too.
func (c *Conn) Understand(ctx context.Context, q *Call, current bool) error {
	s := c.session
	if c.identify(q); c.unread == 0 && s.Generation == s.DB.Tracker.Generation() && q.planned(s.Generation, current) {
		return nil
	}

	known := s.DB.Catalog(q.Now)
	switch {
	case !c.needsSession(q.Statement, known):
	case q.Statement.Recalls():
		q.doubtful = true
	default:
		if err := c.renewSession(ctx); err != nil {
			return err
		}
		c.identify(q)
		known, q.doubtful = c.session.DB.Catalog(q.Now), q.doubtful || c.session == s
	}
	if !q.planned(known.Generation, current) {
		// After DDL that is not committed, the catalog is out of date for this connection, and may be locked by it.
		q.Plan = c.source.statements.Plan(ctx, q.Statement, c.session, known, c.tx.pending.Reach == invalidate.Schema)
	}
	return nil
}

func (c *Conn) identify(q *Call) {
	if q.Statement == nil && q.Prepared != nil {
		q.Statement = q.Prepared.statement
	} else if c.last != nil && c.last.Text == q.Text {
		q.Statement = c.last
	}
	if q.Statement == nil || q.Statement.Identity != c.session.Identity {
		const short = 4 << 10 // A connection should not hold on to more.
		if q.Statement = c.source.statements.Get(c.session, q.Text); len(q.Text) <= short {
			c.last = q.Statement
		}
	}
	q.Plan, q.doubtful = q.Statement.LastPlan(), q.Prepared != nil && q.Prepared.boundElsewhere()
}

func (q *Call) planned(generation uint64, current bool) bool {
	return q.Plan != nil && q.Plan.Generation == generation && (!current || q.Now < q.Plan.Expires)
}

// UnderstandQuery is Understand for a query whose result may be cached.
func (c *Conn) UnderstandQuery(ctx context.Context, q *Call, current bool) error {
	if c.session.Mistied(ctx, q.Now) {
		c.unread |= sqltext.Settings
	}
	return c.Understand(ctx, q, current)
}

// Obstacle says why a query might give another result here than elsewhere with the same key. Scoped says that the
// key has the caller's scope.
func (c *Conn) Obstacle(ctx context.Context, q *Call, scoped bool) string {
	switch {
	case q.Plan.Bypass != "":
		return q.Plan.Bypass
	case c.session.Unsafe != "":
		return c.session.WhyUnsafe()
	case q.Plan.Scoped && !scoped:
		return "row-level security"
	case ctx.Err() != nil:
		return "cancelled"
	case c.streams > 0 || c.locked || c.nextTx:
		return "connection state"
	case c.InTransaction() && !c.seesCommits(ctx, q):
		return "transaction"
	case q.doubtful || c.unread&sqltext.Settings != 0 || c.literalsDiffer(q.Statement):
		return "session changed"
	case c.suspect && c.hidden(ctx, q):
		return "temporary table"
	}
	return ""
}

// Reproducible reports whether a new connection would have this one's settings and its database.
func (c *Conn) Reproducible() bool { return (!c.altered || !c.source.Uniform) && !c.session.Private }

// Change says what a call may write. The result shares memory with the plan and the connection.
func (c *Conn) Change(ctx context.Context, q *Call) invalidate.Change {
	p := q.Plan
	change := invalidate.Change{Reach: p.Reach, Tables: p.Writes, Elsewhere: p.Elsewhere, Generation: p.Generation}
	switch {
	case p.Reach == invalidate.Nothing:
		if p.UsesCode && p.Generation != c.session.DB.Tracker.Generation() ||
			q.doubtful && len(q.Statement.Calls) > 0 && c.tx.status != dialect.TxFailed {
			change.Reach = invalidate.AllRows
		}
	case p.Reach > invalidate.Tagged:
	case q.doubtful || c.session.Opaque || c.suspect && c.hidden(ctx, q):
		change.Reach = invalidate.AllRows
	case c.Mistyped(ctx, q):
		change.Tags = p.Writes
	default:
		c.tags = p.AppendWriteTags(c.tags[:0], q.Args)
		change.Tags = c.tags
	}
	return change
}

// skipped is a query that the database has not seen.
type skipped struct {
	text string
	args []driver.NamedValue
}

// Skip follows a hit.
func (c *Conn) Skip(q *Call) { c.skipped = skipped{q.Text, q.Args} }

// rerun runs the last statement after all if it was a hit, for one that asks about it, as FOUND_ROWS() does.
func (c *Conn) rerun(ctx context.Context) {
	if c.skipped.text == "" {
		return
	}
	x := Execution{conn: c}
	if rows, err := x.Query(ctx, &Call{Text: c.skipped.text, Args: c.skipped.args}); err == nil {
		x.EndRows(rows.Close()) // The caller has had its result.
	}
}
