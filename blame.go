package cachedsql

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
	shape *shape
}

// wrote counts a write, which has been reported, by how far it goes.
func (all *culprits) wrote(s *search, change *invalidate.Change) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if change.Reach > invalidate.Tagged {
		s.shape.wideWrites.Add(1)
		all.wide = culprit{at: s.now, shape: s.shape}
		return
	}
	if slices.ContainsFunc(change.Tables, func(table invalidate.Tag) bool { return slices.Contains(change.Tags, table) }) {
		s.shape.tableWrites.Add(1)
	}
	if all.tags == nil {
		all.tags = new([blamedTags]culprit)
	}
	for _, tag := range change.Tags {
		all.tags[tag%blamedTags] = culprit{tag, s.now, s.shape}
	}
}

// blame follows a miss, and charges it to the write that voided the entry, if that is why it missed.
func (all *culprits) blame(s *search) {
	if !s.outdated {
		return
	}
	all.mu.Lock()
	last := all.wide
	if all.tags != nil {
		for _, tag := range s.judged.proof.Tags() {
			if c := all.tags[tag%blamedTags]; c.tag == tag && c.at > last.at {
				last = c
			}
		}
	}
	all.mu.Unlock()

	var write string
	if last.at > s.judged.born {
		write = last.shape.text
	}
	s.shape.mu.Lock()
	defer s.shape.mu.Unlock()
	if s.shape.voidedBy == nil {
		s.shape.voidedBy = map[string]uint64{}
	}
	if s.shape.voidedBy[write] == 0 && len(s.shape.voidedBy) >= mostCulprits {
		write = ""
	}
	s.shape.voidedBy[write]++
}
