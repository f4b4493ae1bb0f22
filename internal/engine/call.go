package engine

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// A Request is one statement that a caller wants run. The engine keeps none of its memory.
type Request struct {
	Text string
	Args []driver.NamedValue
	// Prepared is set if it runs as a prepared statement.
	Prepared *Prepared
}

// A call is a Request on its way through a Conn.
type call struct {
	Request
	hints Hints
	// now is from just after the call began.
	now clock.Instant
	// asPrepared is set for a prepared statement and for its reload, whose results can differ from a direct query's.
	asPrepared bool

	// Conn.analyze sets these three. If namesUncertain is set, the names in the text may mean something else on this
	// connection than the plan takes them to.
	statement      *statement
	plan           *plan
	namesUncertain bool

	// tagsComplete is set for a query whose plan is known to cover all that its result depends on.
	tagsComplete bool
	// reported is set once the call's outcome has been counted.
	reported bool
}

// unknownText is a text that no grammar has, so a call with it counts as one that may do anything.
const unknownText = "anything"

func (c *Conn) newCall(ctx context.Context, req Request) call {
	q := call{Request: req, hints: HintsFrom(ctx), now: clock.Now(), asPrepared: req.Prepared != nil}

	// A build function may give its context to BeginTx or PrepareContext alone, and then call methods that take none.
	if c.txTrace != nil {
		q.hints.trace = innermost(q.hints.trace, c.txTrace)
	}
	if req.Prepared != nil {
		q.hints.trace = c.engine.preparedTraces.find(req.Text, q.hints.trace)
	}
	return q
}

// impliedCall stands for something that the driver does without a text, such as to commit. It has no hints.
func impliedCall(text string) call {
	return call{Request: Request{Text: text}, now: clock.Now()}
}
