package lookup

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Hints tune one search. Those from a context override those in the text, except that either can turn caching off.
type Hints struct {
	Off bool
	// Background is set for the cache's own reloads.
	Background bool
	TTL, Stale time.Duration
	MaxRows    int
	Scope      string
	// Refresh, unless it is zero, refuses entries whose queries were sent before then.
	Refresh invalidate.Instant
	Observe func(outcome usage.Counter, reason, shape string)
	// Sources collects what a fragment is being built from.
	Sources *Sources
}

// WhenAsked is the Refresh that stands for the start of each search.
const WhenAsked invalidate.Instant = math.MaxInt64

type hintsKey struct{}

// Load takes the context's hints, if it has any.
func (h *Hints) Load(ctx context.Context) {
	if given, ok := ctx.Value(hintsKey{}).(*Hints); ok {
		*h = *given
	}
}

// WithHints returns a context whose hints are those of ctx after the change.
func WithHints(ctx context.Context, change func(*Hints)) context.Context {
	var h Hints
	h.Load(ctx)
	change(&h)
	return context.WithValue(ctx, hintsKey{}, &h)
}

// Add adds the hints of a statement's text to those of its context.
func (h *Hints) Add(text *sqltext.Hints) {
	if text.Off || text.TTL != 0 || text.Stale != 0 || text.MaxRows != 0 {
		h.Off, h.TTL, h.Stale, h.MaxRows = h.Off || text.Off, cmp.Or(h.TTL, text.TTL), cmp.Or(h.Stale, text.Stale), cmp.Or(h.MaxRows, text.MaxRows)
	}
}

// Given reports whether the caller has asked for caching.
func (h *Hints) Given() bool { return h.TTL > 0 || h.Stale > 0 || h.MaxRows > 0 || h.Refresh != 0 }
