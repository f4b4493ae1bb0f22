package usage

import (
	"slices"
	"sync"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// rememberedTags is how many tags are remembered with the write that last carried them.
	rememberedTags = 1 << 13
	// mostCauses bounds the shapes of write that the misses of one shape are divided among.
	mostCauses = 16
)

// recentWrites can say which of a cache's own writes invalidated an entry. It is only for statistics, so it
// forgets freely.
type recentWrites struct {
	mu    sync.Mutex
	byTag *[rememberedTags]recentWrite
	// wide is the last write that invalidated every table.
	wide recentWrite
}

type recentWrite struct {
	tag   invalidate.Tag
	at    clock.Instant
	shape *Shape
}

// Wrote counts a write by how much it invalidates, and remembers it for Invalidated.
func (s *Shape) Wrote(now clock.Instant, change *invalidate.Change) {
	writes := &s.all.writes
	writes.mu.Lock()
	defer writes.mu.Unlock()
	if change.Extent > invalidate.Tagged {
		s.Count(WideWrite)
		writes.wide = recentWrite{at: now, shape: s}
		return
	}
	if slices.ContainsFunc(change.Tables, func(table invalidate.Tag) bool { return slices.Contains(change.Tags, table) }) {
		s.Count(TableWrite)
	}
	if writes.byTag == nil {
		writes.byTag = new([rememberedTags]recentWrite)
	}
	for _, tag := range change.Tags {
		writes.byTag[tag%rememberedTags] = recentWrite{tag, now, s}
	}
}

// Invalidated charges a miss to the write that invalidated an entry, which had these tags and was filled then.
func (s *Shape) Invalidated(tags []invalidate.Tag, filledAt clock.Instant) {
	var cause string
	if last := s.all.writes.last(tags); last.at > filledAt {
		cause = last.shape.Text
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.causes[cause] == 0 && len(s.causes) >= mostCauses {
		cause = ""
	}
	s.causes[cause]++
}

// last returns the latest write that touched any of the tags.
func (w *recentWrites) last(tags []invalidate.Tag) recentWrite {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.wide
	if w.byTag == nil {
		return last
	}
	for _, tag := range tags {
		if write := w.byTag[tag%rememberedTags]; write.tag == tag && write.at > last.at {
			last = write
		}
	}
	return last
}
