package cachedsql

import (
	"cmp"
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/value"
)

// Fetch returns the value cached under key, or else calls build and caches what that returns for ttl (zero means
// the cache's TTL). Of many callers at once, in any number of processes, one builds.
//
// The queries that build runs with the context that it is given become the value's dependencies, as do those of a
// transaction begun or a statement prepared with it, and nested calls of Fetch: a write to a row drops every value
// built from it. A value is not stored if build fails, writes, or runs a query that could not be cached, such as one
// that sees its transaction's writes.
//
// The key, or [WithScope], must name everything else that the value depends on, such as the user. Fetch cannot
// tell that its caller is in a transaction; use [WithoutCache] for a value that must show uncommitted writes.
//
// Each caller gets a copy that equals what build returned. A value that cannot be copied exactly, or is too large, is
// returned without being stored. Under [WithStale], build may run in the background after Fetch has returned.
func Fetch[T any](ctx context.Context, c *Cache, key string, ttl time.Duration, build func(context.Context) (T, error)) (T, error) {
	return engine.Fetch(ctx, c.engine, key, ttl, build)
}

// Get returns the value cached under key, if there is one of that type.
func Get[T any](ctx context.Context, c *Cache, key string) (v T, ok bool) {
	packed := c.engine.Peek(ctx, key, value.KindOf[T]())
	if packed == nil {
		return v, false
	}
	v, err := value.Unpack[T](packed.Cells[0])
	return v, err == nil
}

// Exists reports whether a value is cached under key.
func (c *Cache) Exists(ctx context.Context, key string) bool {
	return c.engine.Peek(ctx, key, "") != nil
}

// Set replaces the value under key in every process. The new one depends on no query. After [ErrValueTooLarge] or
// [ErrValueNotCopyable], the old one has been dropped all the same.
func Set[T any](ctx context.Context, c *Cache, key string, v T, ttl time.Duration) error {
	packed, _, packErr := value.Pack(v, c.opts.MaxResultBytes)
	return cmp.Or(c.engine.Replace(ctx, key, packed, ttl), packErr)
}

// Delete drops the value under key, and those built from it, in every process.
func (c *Cache) Delete(ctx context.Context, key string) error {
	return c.engine.Replace(ctx, key, nil, 0)
}

// Clear drops all values of [Fetch] and [Set] in every process and scope, with one write to the log. Query
// results stay.
func (c *Cache) Clear(ctx context.Context) error { return c.engine.ClearFragments(ctx) }
