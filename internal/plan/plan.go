// Package plan joins an analysed statement with the catalog, to find all that the statement reads and writes
// through views, routines, triggers, foreign keys and inheritance.
package plan

import (
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/rowtags"
	"github.com/cachedsql/cachedsql/internal/sqltext"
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
	// Scoped is set if row-level security makes the result cacheable only under a caller's scope.
	Scoped bool
	// Provisional is set if the plan rests on a name that the catalog lacks, and should be made again soon.
	Provisional bool
	// UsesCode is set if the verdict rests on users' views or routines.
	UsesCode bool

	// Relations has every relation read or written, views included. Direct has those that the text names.
	Relations, Direct []catalog.Name
	// Reads has the whole-table tags of all that a query's result depends on. An entry needs ReadTags.
	Reads []invalidate.Tag

	// Reach is Nothing if the statement is no write.
	Reach invalidate.Reach
	// Writes has the whole-table tags of the tables that it may change. Past Tagged, it is not complete.
	Writes []invalidate.Tag
	// Elsewhere, with Env.HomeOnly, has the other schemas that it may write.
	Elsewhere []string
	// Immediate is set if a change may become visible before COMMIT.
	Immediate bool
	// Delayed is set if a change may become visible after the statement has returned.
	Delayed bool

	// Tx is the statement's, raised to TxUnclear by routines that may commit or begin.
	Tx sqltext.Tx
	// Effects are the statement's and those of the code that it runs.
	Effects sqltext.Effects

	read *rowtags.Read
	// write, if not nil, gives the parts that stand in for the first of Writes.
	write *rowtags.Write
	// written and warnings are kept for descriptions.
	written  []rowtags.Table
	warnings []warning
}

// ReadTags returns the tags that a complete result depends on: all of Reads, and parts of those tables. The
// caller owns them. There are at most invalidate.MaxTags.
func (p *Plan) ReadTags(args []driver.NamedValue, result *codec.Result) []invalidate.Tag {
	const usual = 7 // parts
	tags := append(make([]invalidate.Tag, 0, len(p.Reads)+usual), p.Reads...)
	if p.read == nil {
		return tags
	}
	return p.read.Append(tags, args, result)
}

// AppendWriteTags appends at most invalidate.MaxTags tags for one execution: for each table in Writes, either
// the table's own tag or parts of it.
func (p *Plan) AppendWriteTags(dst []invalidate.Tag, args []driver.NamedValue) []invalidate.Tag {
	if p.write == nil {
		return append(dst, p.Writes...)
	}
	others := p.Writes[1:]
	return p.write.Append(append(dst, others...), args, invalidate.MaxTags-len(others))
}
