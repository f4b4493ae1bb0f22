package engine

import (
	"context"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/invalidate"
)

// analyze finds the call's statement and plan, on a connection that has a session. Unless fresh is set, it makes do
// with a plan that has expired. That is enough to find an entry, since the entry expires too.
func (c *Conn) analyze(ctx context.Context, q *call, fresh bool) error {
	old := c.session
	c.findStatement(q)
	if !c.state.Stale() && !old.outdated(old.db.tracker.Generation()) && q.hasPlan(old.generation, fresh) {
		return nil
	}

	known := old.db.currentCatalog(q.now)
	switch {
	case !c.state.NeedsReading(q.statement.Statement, old.outdated(known.generation)):
	case q.statement.recalls():
		q.namesUncertain = true // Reading the session would wipe out what the statement asks about.
	default:
		if err := c.renewSession(ctx); err != nil {
			return err
		}
		c.findStatement(q)
		known = c.session.db.currentCatalog(q.now)
		if c.session == old {
			q.namesUncertain = true
		}
	}
	if !q.hasPlan(known.generation, fresh) {
		// After DDL that is not committed, the catalog is out of date for this connection, and may be locked by it.
		q.plan = c.engine.newPlan(ctx, q.statement, c.session, known, c.state.SchemaPending())
	}
	return nil
}

// analyzeQuery is analyze for a query whose result may be cached.
func (c *Conn) analyzeQuery(ctx context.Context, q *call, fresh bool) error {
	if c.session.replicaBindingStale(ctx, q.now) {
		c.state.MarkStale()
	}
	return c.analyze(ctx, q, fresh)
}

// analyzeWrite is analyze for a statement that is about to be sent and may write.
func (c *Conn) analyzeWrite(ctx context.Context, q *call) error {
	if text := c.effectiveText(q); text != q.Text {
		unknown := impliedCall(text)
		err := c.analyzeWrite(ctx, &unknown)
		q.statement, q.plan = unknown.statement, unknown.plan
		return err
	}
	if err := c.analyze(ctx, q, true); err != nil {
		return err
	}
	// Another process may have replaced a routine with one that writes, or that begins or commits.
	restsOnCode := q.plan.UsesCode && (q.plan.Extent == invalidate.Nothing || q.statement.Procedure)
	if !restsOnCode {
		return nil
	}
	c.session.db.leaseSchema(ctx, q.now)
	return c.analyze(ctx, q, true)
}

// effectiveText returns the text to judge a call by. With some drivers an argument can replace the statement.
func (c *Conn) effectiveText(q *call) string {
	if rewriter, ok := c.engine.config.Dialect.(dialect.Rewriter); ok && rewriter.Rewrites(q.Args) {
		return unknownText
	}
	return q.Text
}

// findStatement gives the call its statement for the current session, and the plan that was last made for that.
func (c *Conn) findStatement(q *call) {
	const longestRemembered = 4 << 10 // An idle connection should not hold on to more.
	switch {
	case q.statement != nil:
	case q.Prepared != nil:
		q.statement = q.Prepared.statement
	case c.lastStatement != nil && c.lastStatement.Text == q.Text:
		q.statement = c.lastStatement
	}
	if q.statement == nil || q.statement.identity != c.session.identity {
		q.statement = c.engine.statementFor(c.session, q.Text)
		if len(q.Text) <= longestRemembered {
			c.lastStatement = q.statement
		}
	}
	q.plan = q.statement.lastPlan.Load()
	q.namesUncertain = q.Prepared != nil && q.Prepared.boundToOldSession()
}

func (q *call) hasPlan(generation uint64, fresh bool) bool {
	if q.plan == nil || q.plan.generation != generation {
		return false
	}
	return !fresh || q.now < q.plan.expires
}
