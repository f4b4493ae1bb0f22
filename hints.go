package cachedsql

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// hints tune one query. Those from a context override those in the text, except that either can turn caching off.
type hints struct {
	off        bool
	ttl, stale time.Duration
	maxRows    int
	scope      string
	// refresh, unless it is zero, refuses entries whose queries were sent before then.
	refresh invalidate.Instant
	// background is set for the cache's own reloads.
	background bool
	observe    func(Event)
	// sources collects what a fragment is being built from.
	sources *sources
}

// whenAsked, as a refresh, stands for the start of each query.
const whenAsked invalidate.Instant = math.MaxInt64

type hintsKey struct{}

// WithTTL keeps the results of queries under the context for at most ttl, like the hint @cache-ttl. A ttl that
// is not positive turns caching off.
func WithTTL(ctx context.Context, ttl time.Duration) context.Context {
	return withHint(ctx, func(h *hints) { h.ttl, h.off = ttl, h.off || ttl <= 0 })
}

// WithoutCache sends queries under the context to the database, like the hint @cache-off.
func WithoutCache(ctx context.Context) context.Context {
	return withHint(ctx, func(h *hints) { h.off = true })
}

// WithMaxRows stores no result of more than n rows, like the hint @cache-max-rows. An n that is not positive
// turns caching off.
func WithMaxRows(ctx context.Context, n int) context.Context {
	return withHint(ctx, func(h *hints) { h.maxRows, h.off = n, h.off || n <= 0 })
}

// WithStale accepts results that are up to d out of date, like the hint @cache-stale. Such a result is served at
// once, also while Redis or the database is down, and reloaded in the background.
func WithStale(ctx context.Context, d time.Duration) context.Context {
	return withHint(ctx, func(h *hints) { h.stale = max(d, 0) })
}

// WithRefresh sends queries under the context to the database and stores their results. A job that runs them
// more often than their TTL keeps them warm.
func WithRefresh(ctx context.Context) context.Context {
	return withHint(ctx, func(h *hints) { h.refresh = whenAsked })
}

// WithScope shares results only among queries with the same scope. Tables with row-level security are cached
// only under a scope, which must stand for every setting that their policies read, such as the tenant's id.
func WithScope(ctx context.Context, scope string) context.Context {
	return withHint(ctx, func(h *hints) { h.scope = scope })
}

func withHint(ctx context.Context, change func(*hints)) context.Context {
	var h hints
	h.load(ctx)
	change(&h)
	return context.WithValue(ctx, hintsKey{}, &h)
}

func (h *hints) load(ctx context.Context) {
	if given, ok := ctx.Value(hintsKey{}).(*hints); ok {
		*h = *given
	}
}

// with adds the hints of a statement's text to those of its context.
func (h *hints) with(text *sqltext.Hints) {
	h.off, h.ttl, h.stale, h.maxRows = h.off || text.Off, cmp.Or(h.ttl, text.TTL), cmp.Or(h.stale, text.Stale), cmp.Or(h.maxRows, text.MaxRows)
}

func (h *hints) given() bool { return h.ttl > 0 || h.stale > 0 || h.maxRows > 0 || h.refresh != 0 }

// inherited returns the hints for the queries that build a fragment. A stale result would keep it from being
// stored, and a reload of the fragment is no reason to reload its parts.
func (h *hints) inherited(from *sources) hints {
	inner := *h
	if inner.sources, inner.stale = from, 0; h.background {
		inner.refresh = 0
	}
	return inner
}
