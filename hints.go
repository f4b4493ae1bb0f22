package cachedsql

import (
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/engine"
)

func changeHints(ctx context.Context, change func(*engine.Hints)) context.Context {
	hints := engine.HintsFrom(ctx)
	change(&hints)
	return engine.WithHints(ctx, hints)
}

// WithTTL keeps the results of queries under the context for at most ttl, like the hint @cache-ttl. A ttl that
// is not positive turns caching off.
func WithTTL(ctx context.Context, ttl time.Duration) context.Context {
	if ttl <= 0 {
		return WithoutCache(ctx)
	}
	return changeHints(ctx, func(h *engine.Hints) { h.TTL = ttl })
}

// WithoutCache sends queries under the context to the database, like the hint @cache-off.
func WithoutCache(ctx context.Context) context.Context {
	return changeHints(ctx, func(h *engine.Hints) { h.Off = true })
}

// WithMaxRows stores no result of more than n rows, like the hint @cache-max-rows. An n that is not positive
// turns caching off.
func WithMaxRows(ctx context.Context, n int) context.Context {
	if n <= 0 {
		return WithoutCache(ctx)
	}
	return changeHints(ctx, func(h *engine.Hints) { h.MaxRows = n })
}

// WithStale accepts results that are up to d out of date, like the hint @cache-stale. Such a result is served at
// once, also while Redis or the database is down, and reloaded in the background.
func WithStale(ctx context.Context, d time.Duration) context.Context {
	return changeHints(ctx, func(h *engine.Hints) { h.Stale = max(d, 0) })
}

// WithRefresh sends queries under the context to the database and stores their results. A job that runs them
// more often than their TTL keeps them warm.
func WithRefresh(ctx context.Context) context.Context {
	return changeHints(ctx, func(h *engine.Hints) { h.Refresh = true })
}

// WithScope shares results only among queries with the same scope. Tables with row-level security are cached
// only under a scope, which must stand for every setting that their policies read, such as the tenant's id.
func WithScope(ctx context.Context, scope string) context.Context {
	return changeHints(ctx, func(h *engine.Hints) { h.Scope = scope })
}
