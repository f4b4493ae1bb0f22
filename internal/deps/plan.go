// Package deps joins what package sql says about a statement with the catalog, and gives the tags that a result
// depends on or that a write invalidates. It reads no SQL itself.
//
// It works in two steps. A Planner first follows the statement through views, routines, triggers, foreign keys and
// inheritance, to every table that it reads or writes (walk.go, writes.go, routines.go). The Plan then narrows
// those tables to rows and columns for each execution, as far as the statement's Query or Mutation allows. tags.go
// has the rules for that.
package deps

import (
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Today is among a plan's Reads if the result may depend on today's date, through a time of day that has none.
// No write carries it: what depends on it must end before the date can change. As a tag, it passes on to all
// that is built from the result.
var Today = invalidate.Table("", "", "today")

// Plan is what a statement reads and writes in one Env. It is read-only and safe for concurrent use.
type Plan struct {
	// Bypass says why the result must not be cached, in a few fixed words. It is empty if it may be.
	Bypass bypass.Reason
	// NeedsCallerScope is set if row-level security makes the result cacheable only under a caller's scope.
	NeedsCallerScope bool
	// Provisional is set if the plan rests on a name that the catalog lacks, and should be made again soon.
	Provisional bool
	// UsesCode is set if the verdict rests on users' views or routines.
	UsesCode bool

	// Relations has every relation read or written, views included. Direct has those that the text names.
	Relations, Direct []catalog.Name
	// Reads has the whole-table tags of all that a query's result depends on. An entry needs ReadTags.
	Reads []invalidate.Tag

	// Extent is Nothing if the statement is no write.
	Extent invalidate.Extent
	// Writes has the whole-table tags of the tables that it may change. Past Tagged, it is not complete.
	Writes []invalidate.Tag
	// OtherSchemas, with Env.HomeOnly, has the other schemas that it may write.
	OtherSchemas []string
	// Immediate is set if a change may become visible before COMMIT.
	Immediate bool
	// Delayed is set if a change may become visible after the statement has returned.
	Delayed bool

	// Tx is the statement's, raised to TxUnclear by routines that may commit or begin.
	Tx sql.Tx
	// Effects are the statement's and those of the code that it runs.
	Effects sql.Effects

	// read has every relation of a cacheable query, and written every relation that may be written.
	read, written []*table
	// query, if not nil, binds the Query. That waits until a result is stored, which many never are.
	query func() *boundQuery
	// mutation, if not nil, gives the parts that stand in for the first of Writes.
	mutation *boundMutation
	warnings []warning
}
