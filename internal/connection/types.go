package connection

import (
	"context"
	"slices"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/statement"
)

// A statement that has been prepared can take its arguments for other values than a new one would. MySQL reads
// strings as numbers once it has been sent a number, and PostgreSQL keeps to the types that the columns had then.
// Such a call's result is not what its key stands for, and its rows are not those that its arguments name.

// Mistyped reports whether that may be so for a call that is about to be sent.
func (c *Conn) Mistyped(ctx context.Context, q *Call) bool {
	if s := q.Prepared; s != nil && s.ready() && s.sent.differ(q.Args) {
		return true
	}
	keeper, ok := c.link.(dialect.Keeper)
	if !ok || len(q.Args) == 0 || c.pristine(q.Plan.Generation) {
		return false
	}
	kept, ok := keeper.KeptTypes(q.Text)
	if len(kept) == 0 {
		return !ok
	}
	fresh := q.Statement.Types.Load()
	if fresh == nil || fresh.Generation != q.Plan.Generation {
		params, err := keeper.FreshTypes(ctx, q.Text)
		if err != nil {
			return true
		}
		fresh = &statement.Types{Generation: q.Plan.Generation, Params: params}
		q.Statement.Types.Store(fresh)
	}
	return slices.ContainsFunc(kept, func(params []uint32) bool { return !slices.Equal(params, fresh.Params) })
}

// pristine reports whether names have meant the same for all of the inner connection's life. A user's connector
// may hand out one that has had a life before.
func (c *Conn) pristine(generation uint64) bool {
	return c.source.Uniform && !c.altered && c.first != nil && c.first.Generation == generation && c.first.Identity == c.session.Identity
}
