package deps

import (
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/invalidate"
)

// MutationTags returns the tags for the first table that a plan writes, given room for only so many.
func MutationTags(p *Plan, args []driver.NamedValue, room int) []invalidate.Tag {
	if p.mutation == nil {
		return p.Writes[:min(len(p.Writes), 1)]
	}
	return p.mutation.appendTags(nil, args, room)
}
