package cachedsql

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cachedsql/cachedsql/internal/lookup"
	"github.com/cachedsql/cachedsql/internal/value"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Fetch returns the value cached under key, or else calls build and caches what that returns for ttl (zero means
// the cache's TTL). Of many callers at once, in any number of processes, one builds.
//
// The queries that build runs with the context that it is given become the value's dependencies, as do nested
// calls of Fetch: a write to a row drops every value built from it. A value is not stored if build fails, writes,
// or runs a query that could not be cached, such as one that sees its transaction's writes.
//
// The key, or [WithScope], must name everything else that the value depends on, such as the user. Fetch cannot
// tell that its caller is in a transaction; use [WithoutCache] for a value that must show uncommitted writes.
//
// Values travel as msgpack, so each caller gets a copy with the exported fields only, and times in the local zone.
// Under [WithStale], build may run in the background after Fetch has returned.
func Fetch[T any](ctx context.Context, c *Cache, key string, ttl time.Duration, build func(context.Context) (T, error)) (v T, err error) {
	var f fragment
	if f.open(ctx, c, key, value.KindOf[T](), ttl) != nil {
		return build(ctx)
	}
	defer f.close(ctx)

	e := f.look(ctx, f.Find)
	if e == nil {
		e = f.look(ctx, f.Claim)
	}
	if e != nil {
		if f.Due(e) {
			f.Reload(ctx, e, func(ctx context.Context) { _, _ = Fetch(ctx, c, key, ttl, build) })
		}
		return value.Unpack[T](e.Result.Cells[0])
	}
	if err := ctx.Err(); err != nil {
		return v, err
	}

	tracing, from := f.Trace(ctx, f.tag())
	began := invalidate.Now()
	if v, err = build(tracing); err != nil {
		f.missed(ctx, cmp.Or(f.bypass, bypassUntraceable))
		return v, err
	}
	// The first caller gets what later ones will.
	result, v, err := value.Pack(v, c.opts.MaxResultBytes)
	if errors.Is(err, value.ErrTooLarge) {
		err = nil
	}
	if tags := f.built(ctx, from); tags != nil && result != nil {
		f.Shape.LearnCost(invalidate.Now() - began)
		f.Keep(began, result, tags)
	} else if f.bypass == "" && ctx.Err() == nil {
		f.Unkept()
	}
	return v, err
}

// Get returns the value cached under key, if there is one of that type.
func Get[T any](ctx context.Context, c *Cache, key string) (v T, ok bool) {
	e := c.peek(ctx, key, value.KindOf[T]())
	if e == nil {
		return v, false
	}
	v, err := value.Unpack[T](e.Result.Cells[0])
	return v, err == nil
}

// Exists reports whether a value is cached under key.
func (c *Cache) Exists(ctx context.Context, key string) bool { return c.peek(ctx, key, "") != nil }

func (c *Cache) peek(ctx context.Context, key, kind string) *lookup.Entry {
	var f fragment
	if f.open(ctx, c, key, kind, 0) != nil {
		return nil
	}
	defer f.close(ctx)
	e := f.look(ctx, f.Peek)
	if e == nil {
		f.missed(ctx, f.bypass)
	}
	return e
}

// Set replaces the value under key in every process. The new one depends on no query. A value that is too large
// or cannot be encoded is an error, and the old one is dropped all the same.
func Set[T any](ctx context.Context, c *Cache, key string, v T, ttl time.Duration) error {
	var f fragment
	if err := f.open(ctx, c, key, value.KindOf[T](), ttl); err != nil {
		return err
	}
	defer f.close(ctx)
	result, _, unfit := value.Pack(v, c.opts.MaxResultBytes)
	return cmp.Or(f.Replace(ctx, f.tag(), result), unfit)
}

// Delete drops the value under key, and those built from it, in every process.
func (c *Cache) Delete(ctx context.Context, key string) error {
	return c.drop(ctx, key, (*fragment).tag)
}

// Clear drops all values of [Fetch] and [Set] in every process and scope, with one write to the log. Query
// results stay.
func (c *Cache) Clear(ctx context.Context) error {
	return c.drop(ctx, "", func(*fragment) invalidate.Tag { return fragmentTable[0] })
}

func (c *Cache) drop(ctx context.Context, key string, tag func(*fragment) invalidate.Tag) error {
	var f fragment
	if err := f.open(ctx, c, key, "", 0); err != nil {
		return err
	}
	defer f.close(ctx)
	return f.Replace(ctx, tag(&f), nil)
}
