package connection

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/statement"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A Prepared is a prepared statement. A text that the database has accepted before is prepared on the inner
// connection only when a call needs that.
type Prepared struct {
	Text string
	// Inputs is the inner statement's NumInput.
	Inputs int

	conn *Conn
	// statement saves looking the text up.
	statement *statement.Statement
	// inner belongs to the connection that link is on, and was prepared in this session, if that is known.
	inner   innerStmt
	link    dialect.Link
	session *backend.Session
	// sent stays empty unless the driver has the trait LearnsTypes.
	sent sentTypes
}

// Prepare returns a statement for the caller to close.
func (c *Conn) Prepare(ctx context.Context, text string) (*Prepared, error) {
	s := &Prepared{conn: c, Text: text}
	q := &Call{Text: text, Now: invalidate.Now()}
	if c.session != nil {
		if err := c.Understand(ctx, q, false); err != nil {
			return nil, err
		}
		s.statement = q.Statement
		if before := q.Statement.Accepted.Load(); before != nil && before.Generation == c.session.DB.Tracker.Generation() &&
			q.Plan.Bypass == "" && c.tx.status == dialect.TxIdle && !c.suspect && c.streams == 0 && ctx.Err() == nil {
			if c.unprepared == nil {
				c.unprepared = map[*Prepared]struct{}{}
			}
			s.Inputs, c.unprepared[s] = before.Inputs, struct{}{}
			return s, nil
		}
	}

	if err := c.Wake(ctx); err != nil {
		return nil, err
	}
	if err := s.prepare(ctx); err != nil {
		if c.tx.status != dialect.TxIdle {
			c.tx.status = dialect.TxUnknown
		}
		return nil, err
	}
	s.Inputs = s.inner.NumInput()
	if q.Statement != nil && !c.suspect && c.tx.pending.Reach < invalidate.Schema {
		q.Statement.Accepted.Store(&statement.Acceptance{Generation: q.Plan.Generation, Inputs: s.Inputs})
	}
	return s, nil
}

func (s *Prepared) ready() bool { return s.inner != nil && s.link == s.conn.link }

// prepare makes sure of the inner statement, on a connection that is awake.
func (s *Prepared) prepare(ctx context.Context) error {
	if s.ready() {
		return nil
	}
	c := s.conn
	delete(c.unprepared, s)
	c.bindLiterals(s.statement)
	inner, err := prepare(ctx, c.inner, s.Text)
	if err != nil {
		return err
	}
	s.inner, s.link, s.session, s.sent = inner, c.link, nil, sentTypes{}
	s.sent.computes = c.source.Traits.LearnsTypes && (s.statement == nil || computes(s.statement.Statement))
	if c.unread&sqltext.Naming == 0 {
		s.session = c.session
	}
	return nil
}

// boundElsewhere reports whether the statement keeps to a session that has changed since it was prepared.
func (s *Prepared) boundElsewhere() bool {
	then, now := s.session, s.conn.session
	if !s.ready() || then == now {
		return false
	}
	if then != nil && s.conn.source.Traits.Rebinds {
		return then.Syntax != now.Syntax
	}
	return then == nil || then.Identity != now.Identity
}

// CheckNamedValue hides the connection's from database/sql, so it must fall back on that itself.
func (s *Prepared) CheckNamedValue(arg *driver.NamedValue) error {
	if checker, ok := s.inner.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(arg)
	}
	return s.conn.CheckNamedValue(arg)
}

// Close closes the inner statement, if there is one.
func (s *Prepared) Close() error {
	delete(s.conn.unprepared, s)
	if !s.ready() {
		return nil
	}
	return s.inner.Close()
}
