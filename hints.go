package cachedsql

import (
	"cmp"
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// hints tune one query. Those from a context override those in the text, except that either can turn caching off.
type hints struct {
	off        bool
	ttl, stale time.Duration
	maxRows    int
	scope      string
}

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

// WithStale accepts results that are up to d out of date, like the hint @cache-stale.
func WithStale(ctx context.Context, d time.Duration) context.Context {
	return withHint(ctx, func(h *hints) { h.stale = max(d, 0) })
}

// WithScope shares results only among queries with the same scope. Tables with row-level security are cached
// only under a scope, which must stand for every setting that their policies read, such as the tenant's id.
func WithScope(ctx context.Context, scope string) context.Context {
	return withHint(ctx, func(h *hints) { h.scope = scope })
}

func withHint(ctx context.Context, change func(*hints)) context.Context {
	var h hints
	if outer, ok := ctx.Value(hintsKey{}).(*hints); ok {
		h = *outer
	}
	change(&h)
	return context.WithValue(ctx, hintsKey{}, &h)
}

func (h *hints) gather(ctx context.Context, text *sqltext.Hints) {
	*h = hints{off: text.Off, ttl: text.TTL, stale: text.Stale, maxRows: text.MaxRows}
	if c, ok := ctx.Value(hintsKey{}).(*hints); ok {
		*h = hints{h.off || c.off, cmp.Or(c.ttl, h.ttl), cmp.Or(c.stale, h.stale), cmp.Or(c.maxRows, h.maxRows), c.scope}
	}
}

func (h *hints) given() bool { return h.ttl > 0 || h.stale > 0 || h.maxRows > 0 }
