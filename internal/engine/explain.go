package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// An Explanation says what the engine would do with a statement.
type Explanation struct {
	Shape string
	// IsWrite is set if the statement's own text changes rows, and LacksArgs if none was given for its placeholders.
	IsWrite, LacksArgs bool
	// Reason is None if the result would be stored, for at most TTL.
	Reason bypass.Reason
	TTL    time.Duration
	// Extent is how much the statement invalidates.
	Extent invalidate.Extent
	// Tags describes what a cached result depends on, or else what a write of Tagged extent invalidates.
	Tags     deps.Description
	Warnings []string
	// Usage has what is known from earlier runs.
	Usage *usage.Shape
}

// Explain takes a statement through the steps of the read and write flows that come before the log and the database.
func (c *Conn) Explain(ctx context.Context, req Request) (*Explanation, error) {
	switch {
	case c.session == nil:
		return nil, fmt.Errorf("cachedsql: cannot explain, because %w", ErrSessionUnreadable)
	case c.session.Private:
		return nil, errors.New("cachedsql: cannot explain, because each connection has a database of its own; use WithObserver")
	}
	q := c.newCall(ctx, req)
	if err := c.analyzeQuery(ctx, &q, true); err != nil {
		return nil, err
	}
	x := &Explanation{
		Shape:     q.statement.Shape,
		IsWrite:   q.statement.Kind == sql.Write,
		LacksArgs: len(q.Args) == 0 && q.statement.HasParams,
		Reason:    c.checkAndBuildKey(ctx, &q),
		Warnings:  q.plan.Warnings(),
		Usage:     q.statement.usage,
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if x.Reason == bypass.None {
		x.TTL = cmp.Or(q.hints.TTL, c.engine.config.TTL)
		x.Tags = q.plan.DescribeRead(q.Args)
		return x, nil
	}
	change := c.changeOf(ctx, &q)
	x.Extent = change.Extent
	if change.Extent == invalidate.Tagged {
		x.Tags = q.plan.DescribeWrite(change.Tags, q.Args)
	}
	return x, nil
}
