package invalidate

import (
	"cmp"
	"slices"
)

// A Change describes one or more writes that become visible together.
type Change struct {
	Reach Scope
	// Tables has the tags of the whole tables written, and Tags those of the parts or tables changed.
	Tables, Tags []Tag
	// Elsewhere has the other schemas written, where each schema has locks of its own.
	Elsewhere []string
	// Generation is that of the catalog from which the tags were worked out.
	Generation uint64
	// direct keeps the change from leading to a standing open.
	direct bool
	// past marks one that did not come through the driver, and so accounts for nothing in the server's statistics.
	past bool
}

// Add merges another change into c, which stays bounded in size and never shares memory with the other.
func (c *Change) Add(other *Change) {
	if other.Reach == Nothing {
		return
	}
	if c.Reach == Nothing || other.Generation < c.Generation {
		c.Generation = other.Generation
	}
	c.Reach = max(c.Reach, other.Reach)
	c.Elsewhere = union(c.Elsewhere, other.Elsewhere)
	c.Tables = union(c.Tables, other.Tables)
	if len(c.Tags)+len(other.Tags) <= 2*MaxTags {
		c.Tags = union(c.Tags, other.Tags)
	} else {
		c.Tags = append(c.Tags[:0], c.Tables...)
	}
	if len(c.Tags) > MaxTags {
		c.Tags = append(c.Tags[:0], c.Tables...)
	}
	if c.Reach > Tagged || len(c.Tables) > MaxTags {
		c.Reach, c.Tables, c.Tags = max(c.Reach, AllRows), nil, nil
	}
}

func union[T cmp.Ordered](set, more []T) []T {
	set = append(set, more...)
	slices.Sort(set)
	return slices.Compact(set)
}
