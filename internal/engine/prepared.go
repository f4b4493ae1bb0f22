package engine

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/session"
)

// A server reads a statement when it prepares it, and keeps to that reading when the session or the schema changes.
// This file follows that, both for the caller's prepared statements and for those that the driver keeps by itself.

// A Prepared is the engine's side of a prepared statement.
type Prepared struct {
	conn *Conn
	// send prepares the text on the real connection, and returns its NumInput.
	send   func(context.Context) (int, error)
	inputs int
	// statement saves looking the text up. It is nil if the session was not readable.
	statement *statement

	// link is that of the real connection on which it was last prepared, and session the one in force then, if known.
	link    dialect.Link
	session *sessionInfo
	// paramTypes stays empty unless the driver has the trait LearnsTypes.
	paramTypes session.ParamTypes
}

// preparedState is what a Conn knows of its prepared statements as a whole.
type preparedState struct {
	// deferred has the statements that the real connection has not been asked to prepare yet.
	deferred map[*Prepared]struct{}
	// firstSession is the one that the real connection was dialled with, if that could be read.
	firstSession *sessionInfo
	// literals is nil until a query with literals that depend on the session has been sent.
	literals *session.Literals
}

// dialed follows a change of real connection. The link is nil if there is none now.
func (p *preparedState) dialed(link dialect.Link, s *sessionInfo) {
	p.firstSession = s
	p.literals = nil
	// A connector over a pool can hand out a server connection that has had a life before.
	if cache, ok := link.(dialect.StatementCache); ok {
		p.literals, _ = (*cache.Notes()).(*session.Literals)
	}
}

// Prepare returns a statement for the caller to close. It calls send whenever the real connection must have the
// statement. For a query that the database has accepted before, that is not until a miss.
func (c *Conn) Prepare(ctx context.Context, text string, send func(context.Context) (inputs int, err error)) (*Prepared, error) {
	trace := HintsFrom(ctx).trace
	p, err := c.prepare(ctx, text, send)
	if err != nil {
		trace.markUncacheable()
		return nil, err
	}
	c.engine.preparedTraces.add(text, trace)
	return p, nil
}

func (c *Conn) prepare(ctx context.Context, text string, send func(context.Context) (int, error)) (*Prepared, error) {
	p := &Prepared{conn: c, send: send}
	q := impliedCall(text)
	if c.session != nil {
		if err := c.analyze(ctx, &q, false); err != nil {
			return nil, err
		}
		p.statement = q.statement
		if ctx.Err() == nil && p.deferPreparing(&q) {
			return p, nil
		}
	}

	if err := c.ensureDialed(ctx); err != nil {
		return nil, err
	}
	if err := p.ensurePrepared(ctx); err != nil {
		c.lastHit.forget() // The failure is now what SHOW ERRORS must tell of.
		if c.state.InTransaction() {
			c.state.LearnTxStatus(dialect.TxUnknown) // The failure may have aborted it.
		}
		return nil, err
	}
	if q.statement != nil && !c.state.MayHaveTemporary() && !c.state.SchemaPending() {
		q.statement.inputs.Store(&ofGeneration[int]{q.plan.generation, p.inputs})
	}
	return p, nil
}

// deferPreparing puts off preparing a cacheable query if that is sure to succeed, and reports whether it did.
func (p *Prepared) deferPreparing(q *call) bool {
	c := p.conn
	accepted := q.statement.inputs.Load()
	if accepted == nil || accepted.generation != c.session.db.tracker.Generation() || q.plan.reason != bypass.None {
		return false
	}
	if c.state.InTransaction() || c.state.MayHaveTemporary() || c.state.HasOpenRows() {
		return false
	}
	if c.prepared.deferred == nil {
		c.prepared.deferred = map[*Prepared]struct{}{}
	}
	c.prepared.deferred[p] = struct{}{}
	p.inputs = accepted.value
	return true
}

// prepareDeferred comes before a change of settings, since a statement is bound to the session that it was asked for in.
func (c *Conn) prepareDeferred(ctx context.Context) {
	for p := range c.prepared.deferred {
		_ = p.ensurePrepared(ctx) // If this fails, so does the statement's first use.
	}
}

// NumInput is that of the inner driver's statement.
func (p *Prepared) NumInput() int { return p.inputs }

// Close must be the last call.
func (p *Prepared) Close() { delete(p.conn.prepared.deferred, p) }

func (p *Prepared) onServer() bool { return p.link != nil && p.link == p.conn.link }

// ensurePrepared needs a connection that has been dialled.
func (p *Prepared) ensurePrepared(ctx context.Context) error {
	if p.onServer() {
		return nil
	}
	c := p.conn
	delete(c.prepared.deferred, p)
	c.sendingLiterals(p.statement)
	inputs, err := p.send(ctx)
	if err != nil {
		return err
	}
	p.inputs = inputs
	p.link = c.link
	p.session = c.session
	if c.state.NamesStale() {
		p.session = nil
	}
	if c.engine.traits.LearnsTypes {
		p.paramTypes = session.NewParamTypes(p.statement == nil || p.statement.ComputesWithParams)
	}
	return nil
}

// boundToOldSession reports whether the statement keeps to a session that has changed since it was prepared.
func (p *Prepared) boundToOldSession() bool {
	then, now := p.session, p.conn.session
	switch {
	case !p.onServer() || then == now:
		return false
	case then == nil:
		return true
	case p.conn.engine.traits.Rebinds:
		return then.Syntax != now.Syntax
	}
	return then.identity != now.identity
}

// readyToSend is the last step before the driver is given a statement.
func (c *Conn) readyToSend(ctx context.Context, q *call) error {
	c.sendingLiterals(q.statement)
	if q.Prepared == nil {
		return nil
	}
	err := q.Prepared.ensurePrepared(ctx)
	if c.engine.traits.LearnsTypes {
		q.Prepared.paramTypes.Sent(q.Args)
	}
	return err
}

// sendingLiterals comes before a statement, which may be nil, is sent or prepared.
func (c *Conn) sendingLiterals(st *statement) {
	if st == nil || !st.sessionLiterals {
		return
	}
	if c.prepared.literals == nil {
		c.prepared.literals = new(session.Literals)
		if cache, ok := c.link.(dialect.StatementCache); ok {
			*cache.Notes() = c.prepared.literals
		}
	}
	c.prepared.literals.Sent(maphash.String(seed, st.Text), c.session.hash, c.state.Exact())
}

// literalsStale reports whether the server may have read the statement's literals in another session.
func (c *Conn) literalsStale(st *statement) bool {
	literals := c.prepared.literals
	return st.sessionLiterals && literals != nil && literals.Differ(maphash.String(seed, st.Text), c.session.hash)
}

// paramTypesStale reports whether the server may take a call's arguments for other values than a new connection
// would. MySQL reads strings as numbers once it has been sent a number, and PostgreSQL keeps to the types that the
// columns had when it prepared the statement. The call's key and its row tags then both stand for the wrong values.
func (c *Conn) paramTypesStale(ctx context.Context, q *call) bool {
	if p := q.Prepared; p != nil && p.onServer() && p.paramTypes.Differ(q.Args) {
		return true
	}
	cache, ok := c.link.(dialect.StatementCache)
	if !ok || len(q.Args) == 0 || c.namesNeverChanged(q.plan.generation) {
		return false
	}
	kept, ok := cache.CachedTypes(q.Text)
	if len(kept) == 0 {
		return !ok
	}
	fresh := q.statement.paramTypes.Load()
	if fresh == nil || fresh.generation != q.plan.generation {
		types, err := cache.FreshTypes(ctx, q.Text)
		if err != nil {
			return true
		}
		fresh = &ofGeneration[[]uint32]{q.plan.generation, types}
		q.statement.paramTypes.Store(fresh)
	}
	return slices.ContainsFunc(kept, func(types []uint32) bool { return !slices.Equal(types, fresh.value) })
}

// namesNeverChanged reports whether names have meant the same for all of the real connection's life.
func (c *Conn) namesNeverChanged(generation uint64) bool {
	first := c.prepared.firstSession
	if first == nil || c.engine.hooked() || c.state.Altered() {
		return false
	}
	return first.generation == generation && first.identity == c.session.identity
}
