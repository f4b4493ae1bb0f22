package cachedsql

import (
	"slices"
	"sync"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/invalidate"
)

// sources collects what a fragment is built from, perhaps on several goroutines. A nil one ignores everything.
type sources struct {
	db              *database
	identity, scope string

	mu   sync.Mutex
	tags []invalidate.Tag
	// spoiled is set once the fragment rests on something whose changes no tag would show.
	spoiled bool
}

// mostSourceTags bounds a fragment's tags. Past it the fragment is not stored.
const mostSourceTags = 16 * invalidate.MaxTags

func (all *sources) spoil() {
	if all != nil {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.spoiled = true
	}
}

func (all *sources) add(s *search, tags []invalidate.Tag) {
	if all == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.tags = append(all.tags, tags...); len(all.tags) > mostSourceTags {
		slices.Sort(all.tags)
		all.tags = slices.Compact(all.tags)
	}
	// What another role or schema gives must not be kept for all, unless a scope keeps it apart.
	foreign := s.db != all.db || s.hints.scope != all.scope || all.scope == "" && s.identity != all.identity
	if all.spoiled || foreign || len(all.tags) > mostSourceTags {
		all.spoiled, all.tags = true, nil
	}
}

func (all *sources) addEntry(s *search, e *entry) {
	if s.outcome == StaleHit {
		all.spoil()
	}
	all.add(s, e.proof.Tags())
}

// addUnseen adds a query whose result the cache does not have.
func (all *sources) addUnseen(q *call) {
	if all == nil {
		return
	}
	if q.db == nil || q.plan.bypass != "" {
		all.spoil()
		return
	}
	// A query that the mode turned away has no key yet, and an argument may read the clock.
	if _, bypass := appendArgs(nil, q.db.cache.dialect, q); bypass != "" {
		all.spoil()
	}
	q.identity = q.st.identity
	all.add(&q.search, q.plan.ReadTags(q.args, &codec.Result{}))
}

// result returns the tags, or nil if the fragment must not be stored.
func (all *sources) result() []invalidate.Tag {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.spoiled {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(all.tags)))
}
