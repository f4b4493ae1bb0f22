package invalidate

import (
	"cmp"
	"slices"
)

// Extent says how much a write may change.
type Extent uint8

// The extents are in order from the narrowest to the widest. Their numbers are part of the log's format.
const (
	// Nothing is not a write.
	Nothing Extent = iota
	// Tagged changes only what its tags name.
	Tagged
	// AllRows may change any row of any table.
	AllRows
	// Schema may also change the catalog and privileges.
	Schema
)

// A Change describes one or more writes that become visible together.
type Change struct {
	// Extent says how much may change. Tables and Tags matter only if it is Tagged.
	Extent Extent
	// Tables has the tags of the whole tables written, and Tags those of the parts or tables changed.
	Tables, Tags []Tag
	// OtherSchemas has the other schemas written, where each schema has locks of its own.
	OtherSchemas []string
	// Generation is that of the catalog from which the tags were worked out.
	Generation uint64
	// internal marks a change that the cache makes for itself. It always goes through the log, and never leads to a
	// standing open.
	internal bool
	// outside marks a change that did not come through the driver. It is visible already, and accounts for nothing in
	// the server's statistics.
	outside bool
}

// Add merges another change into c, which stays bounded in size and never shares memory with the other.
func (c *Change) Add(other *Change) {
	if other.Extent == Nothing {
		return
	}
	if c.Extent == Nothing || other.Generation < c.Generation {
		c.Generation = other.Generation
	}
	c.Extent = max(c.Extent, other.Extent)
	c.OtherSchemas = union(c.OtherSchemas, other.OtherSchemas)
	c.Tables = union(c.Tables, other.Tables)
	// Too many tags widen to their tables, and too many tables to all rows. Tags that are far too many are not sorted.
	farTooMany := len(c.Tags)+len(other.Tags) > 2*MaxTags
	if !farTooMany {
		c.Tags = union(c.Tags, other.Tags)
	}
	if farTooMany || len(c.Tags) > MaxTags {
		c.Tags = append(c.Tags[:0], c.Tables...)
	}
	if c.Extent > Tagged || len(c.Tables) > MaxTags {
		c.Extent = max(c.Extent, AllRows)
		c.Tables, c.Tags = nil, nil
	}
}

func union[T cmp.Ordered](set, more []T) []T {
	set = append(set, more...)
	slices.Sort(set)
	return slices.Compact(set)
}
