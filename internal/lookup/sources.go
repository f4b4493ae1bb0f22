package lookup

import (
	"context"
	"slices"
	"sync"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Sources collects what a fragment is built from, perhaps on several goroutines. A nil one ignores everything.
type Sources struct {
	db              *backend.Database
	identity, scope string

	mu   sync.Mutex
	tags []invalidate.Tag
	// spoiled is set once the fragment rests on something whose changes no tag would show.
	spoiled bool
}

// mostSourceTags bounds a fragment's tags. Past it the fragment is not stored.
const mostSourceTags = 16 * invalidate.MaxTags

// Trace returns the context in which to build the search's fragment, which has a tag of its own.
func (s *Search) Trace(ctx context.Context, own invalidate.Tag) (context.Context, *Sources) {
	all := &Sources{db: s.DB, identity: s.Identity, scope: s.Hints.Scope, tags: []invalidate.Tag{s.Tables[0], own}}
	return WithHints(ctx, func(h *Hints) {
		// A stale result would keep the fragment from being stored, and its reload is no reason to reload its parts.
		if h.Sources, h.Stale = all, 0; h.Background {
			h.Refresh = 0
		}
	}), all
}

// Spoil keeps the fragment from being stored.
func (all *Sources) Spoil() {
	if all != nil {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.spoiled = true
	}
}

// SpoilUnless is for a deferred call, since neither an error nor a panic depends on a tag.
func (all *Sources) SpoilUnless(succeeded bool) {
	if !succeeded {
		all.Spoil()
	}
}

// Depends adds the tags of the search's result to the sources of the fragment being built round it, if there is one.
func (s *Search) Depends(tags []invalidate.Tag) {
	if s.Hints.Sources != nil {
		s.Hints.Sources.add(s, tags)
	}
}

// Served is Depends for a hit.
func (s *Search) Served(e *Entry) {
	if s.Outcome == usage.StaleHit {
		s.Hints.Sources.Spoil()
	}
	s.Depends(e.proof.Tags())
}

func (all *Sources) add(s *Search, tags []invalidate.Tag) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.tags = append(all.tags, tags...); len(all.tags) > mostSourceTags {
		slices.Sort(all.tags)
		all.tags = slices.Compact(all.tags)
	}
	// What another role or schema gives must not be kept for all, unless a scope keeps it apart.
	foreign := s.DB != all.db || s.Hints.Scope != all.scope || all.scope == "" && s.Identity != all.identity
	if all.spoiled || foreign || len(all.tags) > mostSourceTags {
		all.spoiled, all.tags = true, nil
	}
}

// Tags returns nil if the fragment must not be stored.
func (all *Sources) Tags() []invalidate.Tag {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.spoiled {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(all.tags)))
}
