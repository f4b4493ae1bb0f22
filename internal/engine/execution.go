package engine

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/session"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// errPanicked ends a statement that the driver did not return from. Drivers run users' code, such as a Valuer.
var errPanicked = errors.New("cachedsql: the driver panicked")

// An execution is a statement from just before it is sent until its outcome is known. For a query that is only once
// its rows have been closed, since the server may commit, or fail, after the last row.
type execution struct {
	conn *Conn
	// statement is nil on a connection whose session could not be read, where nothing is cached or tracked.
	statement *statement
	step      session.Step
	trace     *trace
	// write is set if the statement can make changes visible.
	write *openWrite
	// readOnly is the transaction that keeps the statement from writing, if nobody could be told that it might.
	readOnly driver.Tx
}

func (c *Conn) newExecution(q *call) *execution {
	step := session.Step{Kind: q.statement.Kind, Tx: q.plan.Tx, Effects: q.plan.Effects, Immediate: q.plan.Immediate}
	if step.Kind == sql.Unknown {
		step.Tx = sql.TxUnclear
	}
	if len(q.Args) == 0 {
		step.ConstantSet = session.ConstantSet(q.statement.Statement)
	}
	return &execution{conn: c, statement: q.statement, step: step, trace: q.hints.trace}
}

// run sends a statement that has no rows, and finishes the execution.
func (x *execution) run(ctx context.Context, q *call, send func() error) (err error) {
	err = errPanicked
	defer func() { x.finish(err) }()
	if err := x.conn.readyToSend(ctx, q); err != nil {
		return err
	}
	return send()
}

// query sends a statement that has rows. The execution finishes when those are closed.
func (x *execution) query(ctx context.Context, q *call, load Loader, limit Limit) (loaded Loaded, err error) {
	c := x.conn
	x.step = c.state.RowsOpened(x.step)
	if x.write != nil {
		c.writingRows++
	}
	err = errPanicked
	defer func() {
		if err != nil {
			x.rowsClosed(err)
		}
	}()

	if err := c.readyToSend(ctx, q); err != nil {
		return Loaded{}, err
	}
	loaded, err = load(limit, x.rowsClosed)
	if err != nil && x.mayResend(q, err) {
		return load(limit, x.rowsClosed)
	}
	return loaded, err
}

// mayResend reports whether a query failed, without running, on a statement that the driver had kept prepared.
func (x *execution) mayResend(q *call, err error) bool {
	cache, ok := x.conn.link.(dialect.StatementCache)
	return ok && q.Prepared == nil && x.step.Kind == sql.Read && cache.Reprepares(err)
}

func (x *execution) rowsClosed(err error) {
	x.conn.state.RowsClosed()
	if x.write != nil {
		x.conn.writingRows--
	}
	x.finish(err)
}

// endLoan finishes the execution that Lend began, if there is one.
func (c *Conn) endLoan() {
	x := c.loan
	if x == nil {
		return
	}
	c.loan = nil
	var err error
	if !c.link.Alive() {
		err = errors.New("the connection broke")
	}
	x.finish(err)
}
