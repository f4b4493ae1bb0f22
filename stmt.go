package cachedsql

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

var _ interface {
	innerStmt
	driver.NamedValueChecker
} = (*stmt)(nil)

// A stmt is a prepared statement. A text that the database has accepted before is prepared on the inner
// connection only when a call needs that.
type stmt struct {
	conn   *conn
	text   string
	inputs int
	// last saves looking the text up.
	last *statement

	// inner belongs to the connection that link is on, and was prepared in this session, if that is known.
	inner   innerStmt
	link    dialect.Link
	session *session
}

// PrepareContext implements driver.ConnPrepareContext.
func (c *conn) PrepareContext(ctx context.Context, text string) (driver.Stmt, error) {
	s := &stmt{conn: c, text: text}
	q := standIn(text)
	if c.session != nil {
		if err := c.understand(ctx, q, false); err != nil {
			return nil, err
		}
		s.last = q.st
		if before := q.st.prepared.Load(); before != nil && before.generation == c.session.db.tracker.Generation() &&
			q.plan.bypass == "" && c.tx.status == dialect.TxIdle && !c.suspect && c.streams == 0 && ctx.Err() == nil {
			if c.unprepared == nil {
				c.unprepared = map[*stmt]struct{}{}
			}
			s.inputs, c.unprepared[s] = before.inputs, struct{}{}
			return s, nil
		}
	}

	if err := c.wake(ctx); err != nil {
		return nil, err
	}
	if err := s.prepare(ctx); err != nil {
		if c.tx.status != dialect.TxIdle {
			c.tx.status = dialect.TxUnknown
		}
		return nil, err
	}
	s.inputs = s.inner.NumInput()
	if q.st != nil && !c.suspect && c.tx.pending.Reach < invalidate.Schema {
		q.st.prepared.Store(&preparation{q.plan.generation, s.inputs})
	}
	return s, nil
}

// Prepare implements driver.Conn.
func (c *conn) Prepare(text string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), text)
}

func (s *stmt) ready() bool { return s.inner != nil && s.link == s.conn.link }

// prepare makes sure of the inner statement, on a connection that is awake.
func (s *stmt) prepare(ctx context.Context) error {
	if s.ready() {
		return nil
	}
	c := s.conn
	delete(c.unprepared, s)
	c.bindLiterals(s.last)
	inner, err := prepare(ctx, c.inner, s.text)
	if err != nil {
		return err
	}
	s.inner, s.link, s.session = inner, c.link, nil
	if c.unread&sqltext.Naming == 0 {
		s.session = c.session
	}
	return nil
}

// boundElsewhere reports whether the statement keeps to a session that has changed since it was prepared.
func (s *stmt) boundElsewhere() bool {
	then, now := s.session, s.conn.session
	if !s.ready() || then == now {
		return false
	}
	if then != nil && s.conn.cache.traits.Rebinds {
		return then.Syntax != now.Syntax
	}
	return then == nil || then.identity != now.identity
}

func (s *stmt) NumInput() int { return s.inputs }

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.query(ctx, &call{text: s.text, args: args, stmt: s, st: s.last})
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.exec(ctx, &call{text: s.text, args: args, stmt: s, st: s.last})
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), dialect.Named(args))
}

func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), dialect.Named(args))
}

// CheckNamedValue hides the connection's from database/sql, so it must fall back on that itself.
func (s *stmt) CheckNamedValue(arg *driver.NamedValue) error {
	if checker, ok := s.inner.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(arg)
	}
	return s.conn.CheckNamedValue(arg)
}

func (s *stmt) Close() error {
	delete(s.conn.unprepared, s)
	if !s.ready() {
		return nil
	}
	return s.inner.Close()
}
