package connection

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/statement"
)

// errPanicked ends a statement that the driver did not return from. It runs users' code, such as a Valuer.
var errPanicked = errors.New("cachedsql: the driver panicked")

// An Execution is a statement that is cleared to run. Exactly one of Exec, Query, Begin, Commit and Lend runs it.
type Execution struct {
	conn *Conn
	// plan is nil on a connection whose session could not be read, where nothing is cached or tracked.
	plan      *statement.Plan
	statement *statement.Statement
	tx        sqltext.Tx
	// write is set if the statement can make changes visible.
	write *openWrite
	// readOnly is the transaction that keeps the statement from writing, if nobody could be told that it might.
	readOnly driver.Tx
	// temporary was prepared for this statement's rows alone.
	temporary driver.Stmt
}

// Read clears a query that has met no Obstacle on a connection that is awake.
func (c *Conn) Read(q *Call) Execution {
	return Execution{conn: c, plan: q.Plan, statement: q.Statement}
}

// Exec sends the statement.
func (x *Execution) Exec(ctx context.Context, q *Call) (result driver.Result, err error) {
	err = errPanicked
	defer func() { x.end(err) }()
	return x.conn.sendExec(ctx, q)
}

// Query sends the statement. Unless it fails, the caller must close the rows and then call EndRows: only then is a
// write's outcome known.
func (x *Execution) Query(ctx context.Context, q *Call) (rows driver.Rows, err error) {
	c := x.conn
	err = errPanicked
	defer func() {
		if err != nil {
			x.end(err)
		}
	}()
	rows, x.temporary, err = c.sendQuery(ctx, q)
	if r, ok := c.link.(dialect.Keeper); ok && err != nil && q.Prepared == nil &&
		(x.plan == nil || x.statement.Kind == sqltext.Read) && r.Reprepares(err) {
		rows, x.temporary, err = c.sendQuery(ctx, q)
	}
	if err != nil {
		return nil, err
	}
	if x.tx != sqltext.TxNone {
		// Other statements may run before these rows are closed, and may move the transaction on.
		x.tx, c.tx.status, c.tx.readCommitted = sqltext.TxUnclear, dialect.TxUnknown, false
	}
	c.streams++
	if x.write != nil {
		c.writing++
	}
	return rows, nil
}

// EndRows is given the first error that reading or closing the rows has met.
func (x *Execution) EndRows(err error) {
	if x.temporary != nil {
		_ = x.temporary.Close() // As database/sql does.
	}
	x.conn.streams--
	if x.write != nil {
		x.conn.writing--
	}
	x.end(err)
}

// Lend returns the inner connection. The execution lasts until the Conn is next used.
func (x *Execution) Lend() driver.Conn {
	x.conn.lent = x
	return x.conn.inner
}

// reclaim ends the user's hold on the inner connection, if there is one.
func (c *Conn) reclaim() {
	if x := c.lent; x != nil {
		c.lent = nil
		x.endLoan()
	}
}

func (x *Execution) endLoan() {
	if x.conn.link.Alive() {
		x.end(nil)
	} else {
		x.end(errors.New("the connection broke"))
	}
}

// end is called once the driver has returned from the statement for good.
func (x *Execution) end(err error) {
	c := x.conn
	c.skipped = skipped{}
	if x.readOnly != nil {
		_ = x.readOnly.Commit() // It has only read, and ends even if it has failed or the connection has.
	}
	if x.write != nil {
		c.closeWrite(x.write, err)
	}
	if x.plan != nil {
		c.settleSets(err)
		c.advance(x.tx, x.plan.Effects, x.statement.Kind, err)
		c.noticeDrift(x.statement)
	}
}
