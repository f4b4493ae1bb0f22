package usage

import (
	"slices"
	"sync"

	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// blamedTags is how many tags are remembered with the write that last carried them.
	blamedTags = 1 << 13
	// mostCulprits bounds the writes that one shape tells apart.
	mostCulprits = 16
)

// culprits remembers the recent writes of a cache, to say which of them voided an entry. It is only for
// statistics, so it forgets freely.
type culprits struct {
	mu   sync.Mutex
	tags *[blamedTags]culprit
	// wide is the last write that reached every table.
	wide culprit
}

type culprit struct {
	tag   invalidate.Tag
	at    invalidate.Instant
	shape *Shape
}

// Wrote counts a write by how far it goes, and remembers it for Voided.
func (s *Shape) Wrote(now invalidate.Instant, change *invalidate.Change) {
	all := &s.all.culprits
	all.mu.Lock()
	defer all.mu.Unlock()
	if change.Reach > invalidate.Tagged {
		s.Count(WideWrite)
		all.wide = culprit{at: now, shape: s}
		return
	}
	if slices.ContainsFunc(change.Tables, func(table invalidate.Tag) bool { return slices.Contains(change.Tags, table) }) {
		s.Count(TableWrite)
	}
	if all.tags == nil {
		all.tags = new([blamedTags]culprit)
	}
	for _, tag := range change.Tags {
		all.tags[tag%blamedTags] = culprit{tag, now, s}
	}
}

// Voided charges a miss to the write that voided the entry, which has the given tags and age.
func (s *Shape) Voided(tags []invalidate.Tag, born invalidate.Instant) {
	all := &s.all.culprits
	all.mu.Lock()
	last := all.wide
	if all.tags != nil {
		for _, tag := range tags {
			if c := all.tags[tag%blamedTags]; c.tag == tag && c.at > last.at {
				last = c
			}
		}
	}
	all.mu.Unlock()

	var write string
	if last.at > born {
		write = last.shape.Text
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.voidedBy == nil {
		s.voidedBy = map[string]uint64{}
	}
	if s.voidedBy[write] == 0 && len(s.voidedBy) >= mostCulprits {
		write = ""
	}
	s.voidedBy[write]++
}
