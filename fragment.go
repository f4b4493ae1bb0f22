package cachedsql

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"reflect"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Fetch returns the value cached under key, or else calls build and caches what that returns for ttl (zero means
// the cache's TTL). Of many callers at once, in any number of processes, one builds.
//
// The queries that build runs with the context that it is given become the value's dependencies, as do nested
// calls of Fetch: a write to a row drops every value built from it. A value is not stored if build fails, writes,
// or runs a query that could not be cached, such as one that sees its transaction's writes.
//
// The key must name everything else that the value depends on, such as the user. Values travel as msgpack, so
// each caller gets a copy with the exported fields only. Under [WithStale], build may run in the background after
// Fetch has returned.
func Fetch[T any](ctx context.Context, c *Cache, key string, ttl time.Duration, build func(context.Context) (T, error)) (T, error) {
	f, err := c.fragment(ctx, key, ttl)
	if err != nil {
		f.hints.sources.spoil()
		return build(ctx)
	}
	defer f.close()

	e, bypass := f.look(ctx)
	if e == nil && bypass == "" {
		defer func() { f.release(ctx.Err() != nil) }()
		e, bypass = f.claim(ctx)
	}
	if value, ok := unpack[T](e); ok {
		f.served(ctx, e)
		if f.due(e) {
			f.reload(ctx, e, func(ctx context.Context) { _, _ = Fetch(ctx, c, key, ttl, build) })
		}
		return value, nil
	}
	if e != nil {
		bypass = "another type"
	}

	from, began := f.sources(), invalidate.Now()
	value, err := build(withHint(ctx, func(h *hints) { *h = h.inherited(from) }))
	if err != nil {
		from.spoil()
		f.built(ctx, from, bypass, began, nil)
		return value, err
	}
	result, err := pack(value)
	f.built(ctx, from, bypass, began, result)
	if err != nil {
		return value, err
	}
	// The first caller gets what later ones will.
	if value, ok := unpack[T](&entry{result: *result}); ok {
		return value, nil
	}
	return value, fmt.Errorf("cachedsql: a %s cannot be read back from msgpack", reflect.TypeFor[T]())
}

// Get returns the value cached under key, if there is one of that type.
func Get[T any](ctx context.Context, c *Cache, key string) (T, bool) {
	return unpack[T](c.peek(ctx, key))
}

// Exists reports whether a value is cached under key.
func (c *Cache) Exists(ctx context.Context, key string) bool { return c.peek(ctx, key) != nil }

// Set replaces the value under key in every process. The new one depends on no query.
func Set[T any](ctx context.Context, c *Cache, key string, value T, ttl time.Duration) error {
	result, err := pack(value)
	if err != nil {
		return err
	}
	return c.replace(ctx, key, ttl, func(f *fragment) (err error) {
		if f.stamp, err = f.db.tracker.Replace(ctx, f.tables[0], f.tag); err == nil && f.fits(result) {
			stored := make(chan struct{})
			f.stored = func() { close(stored) }
			f.keep(invalidate.Now(), result, f.sources().result())
			f.release(false)
			select {
			case <-stored:
			case <-time.After(setWait):
			}
		}
		return err
	})
}

// setWait is how long Set waits for other processes to be able to see the value.
const setWait = 100 * time.Millisecond

// Delete drops the value under key, and those built from it, in every process.
func (c *Cache) Delete(ctx context.Context, key string) error {
	return c.replace(ctx, key, 0, func(f *fragment) error {
		_, err := f.db.tracker.Replace(ctx, f.tables[0], f.tag)
		return err
	})
}

// Clear drops all values of [Fetch] and [Set] in every process, with one record in the log. Query results stay.
func (c *Cache) Clear(ctx context.Context) error {
	return c.replace(ctx, "", 0, func(f *fragment) error {
		_, err := f.db.tracker.Replace(ctx, f.tables[0], f.tables[0])
		return err
	})
}

func (c *Cache) replace(ctx context.Context, key string, ttl time.Duration, do func(*fragment) error) error {
	f, err := c.fragment(ctx, key, ttl)
	if err != nil {
		return err
	}
	defer f.close()
	return do(&f)
}

func (c *Cache) peek(ctx context.Context, key string) *entry {
	f, err := c.fragment(ctx, key, 0)
	if err != nil {
		return nil
	}
	defer f.close()
	e, _ := f.look(ctx)
	if e != nil {
		f.served(ctx, e)
	} else {
		f.hints.sources.spoil() // Another Fetch can end the absence without a write.
	}
	return e
}

// A fragment is the search for a computed value. To the log, values are the rows of one table.
type fragment struct {
	search
	tag invalidate.Tag
	// unsafe is the session's reason to cache nothing.
	unsafe string
}

var fragmentTable = []invalidate.Tag{invalidate.Table("", "", "fragments")}

func (c *Cache) fragment(ctx context.Context, key string, ttl time.Duration) (f fragment, err error) {
	f.now = invalidate.Now()
	f.hints.load(ctx)
	s, err := c.hold(ctx)
	if err != nil {
		return f, err
	}
	// A wrapped connector's sessions may differ, and which one a caller would get is not known here.
	f.identity = s.identity
	if !c.uniform {
		f.identity = s.db.id + c.identity
	}
	f.db, f.shape, f.tables, f.generation = s.db, c.shapes.named("Fetch"), fragmentTable, s.db.tracker.Generation()
	f.key = appendText(appendText(nil, 'f', f.hints.scope), 'k', key)
	f.hash = maphash.Bytes(seed, f.key) ^ maphash.String(seed, f.identity)
	f.tag, f.unsafe = fragmentTable[0].Part(f.key), s.Unsafe
	f.ttl, f.reloadable = cmp.Or(max(ttl, 0), f.hints.ttl, c.opts.TTL), f.hints.stale > 0
	return f, nil
}

func (f *fragment) close() { f.db.cache.letGo(f.db) }

func (f *fragment) look(ctx context.Context) (e *entry, bypass string) {
	switch mode := f.db.cache.opts.Mode; {
	case mode == ModeOff || mode == ModeShadow:
		return nil, "cache off"
	case f.hints.off:
		return nil, "hint"
	case f.unsafe != "":
		return nil, f.unsafe
	}
	// A reader takes any entry that its maker's TTL allows.
	ttl := f.ttl
	defer func() { f.ttl = ttl }()
	f.ttl = math.MaxInt64 / 2
	if e, bypass = f.find(ctx); bypass == schemaMoved {
		f.generation = f.db.tracker.Generation()
		return f.find(ctx)
	}
	return e, bypass
}

func (f *fragment) served(ctx context.Context, e *entry) {
	f.report(ctx, f.db.cache, f.outcome, "")
	f.hints.sources.addEntry(&f.search, e)
}

func (f *fragment) sources() *sources {
	return &sources{db: f.db, scope: f.hints.scope, tags: []invalidate.Tag{f.tables[0], f.tag}}
}

func (f *fragment) fits(result *codec.Result) bool {
	return result != nil && int64(result.Size()) <= f.db.cache.opts.MaxResultBytes
}

// built stores a value if that is allowed, and passes its sources on to the fragment that it is part of.
func (f *fragment) built(ctx context.Context, from *sources, bypass string, began invalidate.Instant, result *codec.Result) {
	tags := from.result()
	if tags == nil || f.hints.off {
		f.hints.sources.spoil()
		bypass = cmp.Or(bypass, "built from uncacheable queries")
	}
	f.hints.sources.add(&f.search, tags)
	if bypass != "" && (tags == nil || !f.keepsAnyway(bypass)) {
		f.report(ctx, f.db.cache, Bypass, bypass)
		return
	}
	f.report(ctx, f.db.cache, Miss, "")
	f.shape.learnCost(invalidate.Now() - began)
	if f.fits(result) {
		f.keep(began, result, tags)
	}
}
