package engine

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math/bits"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/session"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/value"
)

// The server has not seen the queries that were hits. This file makes up for that before the few statements that
// could tell.

// lastHit is a connection's last statement, if that was a hit. It outlasts a return to the pool, as the server's memory
// of the statement would.
type lastHit struct {
	text string
	// args are copies, since the caller may reuse its memory. The slice is reused from hit to hit.
	args []driver.NamedValue
	rows int
}

func (h *lastHit) forget() { h.text = "" }

// rememberHit follows a query that was answered with the result.
func (c *Conn) rememberHit(q *call, result *codec.Result) {
	c.state.Hit()
	if c.engine.traits.Recalls {
		c.lastHit = lastHit{q.Text, appendCopies(c.lastHit.args[:0], q.Args), rowCount(result)}
	}
}

// appendCopies appends arguments that share no memory with the given ones.
func appendCopies(copies, args []driver.NamedValue) []driver.NamedValue {
	for _, arg := range args {
		arg.Value = value.Detach(arg.Value)
		copies = append(copies, arg)
	}
	return copies
}

func rowCount(result *codec.Result) int { return len(result.Cells) / max(len(result.Columns), 1) }

// catchUpServer comes before a statement is sent. Errors are ignored, since the caller has had its results.
func (c *Conn) catchUpServer(ctx context.Context, step session.Step) {
	send := func(text string, args []driver.NamedValue) (Loaded, error) {
		return c.transport.Load(ctx, text, args, false, Limit{Bytes: c.engine.config.MaxResultBytes})
	}
	if c.state.NeedsSnapshot(step) {
		_, _ = send("SELECT 1", nil)
		c.state.Sending(session.Step{Kind: sql.Read})
	}

	// FOUND_ROWS(), ROW_COUNT() and SHOW WARNINGS ask about the statement before, so a hit is run after all.
	hit := c.lastHit
	if hit.text == "" || step.Effects&sql.Recalls == 0 {
		return
	}
	c.lastHit.forget()
	loaded, err := send(hit.text, hit.args)
	if err != nil || rowCount(loaded.Result) != hit.rows {
		// A write has come in between, and the count must be of the rows that the caller was given.
		_, _ = send(queryOfRows(hit.rows), nil)
	}
}

// queryOfRows returns a query that reads no table and gives n rows.
func queryOfRows(n int) string {
	from := "(SELECT 1) t"
	for i := range bits.Len(uint(n)) {
		from += fmt.Sprintf(", (SELECT 1 UNION ALL SELECT 2) t%d", i)
	}
	return fmt.Sprintf("SELECT 1 FROM %s LIMIT %d", from, n)
}
