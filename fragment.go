package cachedsql

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"time"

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
func Fetch[T any](ctx context.Context, c *Cache, key string, ttl time.Duration, build func(context.Context) (T, error)) (value T, err error) {
	f, err := c.fragment(ctx, key, kindOf[T](), ttl)
	if err != nil {
		return build(ctx)
	}
	defer f.close(ctx)

	e, bypass := f.look(ctx)
	if e == nil && bypass == "" {
		e, bypass = f.claim(ctx)
	}
	if e != nil {
		f.served(ctx, e)
		if f.due(e) {
			f.reload(ctx, e, func(ctx context.Context) { _, _ = Fetch(ctx, c, key, ttl, build) })
		}
		return unpack[T](e.result.Cells[0])
	}
	if err := ctx.Err(); err != nil {
		return value, err
	}

	from, began := f.sources(), invalidate.Now()
	if value, err = build(withHint(ctx, func(h *hints) { *h = h.inherited(from) })); err != nil {
		f.report(ctx, c, Bypass, cmp.Or(bypass, bypassUntraceable))
		return value, err
	}
	// The first caller gets what later ones will.
	result, value, err := pack(value, c.opts.MaxResultBytes)
	if errors.Is(err, errTooLarge) {
		err = nil
	}
	if tags := f.built(ctx, from, bypass); tags != nil && result != nil {
		f.shape.learnCost(invalidate.Now() - began)
		f.keep(began, result, tags)
	} else if bypass == "" && ctx.Err() == nil {
		c.flights.learn(f.hash, toNobody)
	}
	return value, err
}

// Get returns the value cached under key, if there is one of that type.
func Get[T any](ctx context.Context, c *Cache, key string) (value T, ok bool) {
	e := c.peek(ctx, key, kindOf[T]())
	if e == nil {
		return value, false
	}
	value, err := unpack[T](e.result.Cells[0])
	return value, err == nil
}

// Exists reports whether a value is cached under key.
func (c *Cache) Exists(ctx context.Context, key string) bool { return c.peek(ctx, key, "") != nil }

func (c *Cache) peek(ctx context.Context, key, kind string) *entry {
	f, err := c.fragment(ctx, key, kind, forever)
	if err != nil {
		return nil
	}
	defer f.close(ctx)
	e, bypass := f.look(ctx)
	switch {
	case e != nil:
		f.served(ctx, e)
	case bypass == "":
		f.report(ctx, c, Miss, "")
	default:
		f.report(ctx, c, Bypass, bypass)
	}
	return e
}

// Set replaces the value under key in every process. The new one depends on no query. A value that is too large
// or cannot be encoded is an error, and the old one is dropped all the same.
func Set[T any](ctx context.Context, c *Cache, key string, value T, ttl time.Duration) error {
	// wait is how long Set waits for other processes to be able to see the value.
	const wait = 100 * time.Millisecond
	f, err := c.fragment(ctx, key, kindOf[T](), ttl)
	if err != nil {
		return err
	}
	defer f.close(ctx)
	result, _, unfit := pack(value, c.opts.MaxResultBytes)
	if f.stamp, err = f.db.tracker.Replace(ctx, f.tables[0], f.tag); err != nil || unfit != nil {
		return cmp.Or(err, unfit)
	}
	stored := make(chan struct{})
	f.stored = func() { close(stored) }
	f.keep(invalidate.Now(), result, f.sources().result())
	f.release(false)
	select {
	case <-stored:
	case <-time.After(wait):
	}
	return nil
}

// Delete drops the value under key, and those built from it, in every process.
func (c *Cache) Delete(ctx context.Context, key string) error {
	return c.drop(ctx, key, func(f *fragment) invalidate.Tag { return f.tag })
}

// Clear drops all values of [Fetch] and [Set] in every process and scope, with one write to the log. Query
// results stay.
func (c *Cache) Clear(ctx context.Context) error {
	return c.drop(ctx, "", func(f *fragment) invalidate.Tag { return f.tables[0] })
}

func (c *Cache) drop(ctx context.Context, key string, tag func(*fragment) invalidate.Tag) error {
	f, err := c.fragment(ctx, key, "", 0)
	if err != nil {
		return err
	}
	defer f.close(ctx)
	_, err = f.db.tracker.Replace(ctx, f.tables[0], tag(&f))
	return err
}

// A fragment is the search for a computed value. To the log, values are the rows of one table.
type fragment struct {
	search
	tag invalidate.Tag
	// unsafe is the session's reason to cache nothing.
	unsafe string
	// traced is set once the fragment being built round this call knows what the call's outcome depends on. An
	// error, a panic, a change and an absence depend on no tag.
	traced bool
}

// bypassUntraceable is the reason not to store a value whose sources are spoiled.
const bypassUntraceable = "built from uncacheable queries"

var fragmentTable = []invalidate.Tag{invalidate.Table("", "", "fragments")}

// fragment starts a search, for the caller to close.
func (c *Cache) fragment(ctx context.Context, key, kind string, ttl time.Duration) (f fragment, err error) {
	f.now = invalidate.Now()
	f.hints.load(ctx)
	s, err := c.hold(ctx)
	if err != nil {
		f.hints.sources.spoil()
		return f, err
	}
	// Which of a wrapped connector's sessions a caller would get is not known here. A scope stands in for that.
	f.identity = s.identity
	if !c.uniform && f.hints.scope != "" {
		f.identity = s.db.id + c.identity
	}
	f.db, f.shape, f.tables, f.generation = s.db, c.shapes.named("Fetch"), fragmentTable, s.db.tracker.Generation()
	f.key = appendText(appendText(nil, 'f', f.hints.scope), 'k', key)
	f.hash = maphash.Bytes(seed, f.key) ^ maphash.String(seed, f.identity)
	f.tag, f.kind, f.unsafe = fragmentTable[0].Part(f.key), kind, s.Unsafe
	if s.db.tie != nil {
		f.unsafe = unsafeReplica
	}
	f.ttl, f.reloadable = min(cmp.Or(max(ttl, 0), f.hints.ttl, c.opts.TTL), forever), f.hints.stale > 0
	return f, nil
}

func (f *fragment) close(ctx context.Context) {
	if !f.traced {
		f.hints.sources.spoil()
	}
	f.release(ctx.Err() != nil)
	f.db.cache.letGo(f.db)
}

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
	f.ttl = forever
	if e, bypass = f.find(ctx); bypass == schemaMoved {
		f.generation = f.db.tracker.Generation()
		return f.find(ctx)
	}
	return e, bypass
}

func (f *fragment) served(ctx context.Context, e *entry) {
	f.report(ctx, f.db.cache, f.outcome, "")
	f.hints.sources.addEntry(&f.search, e)
	f.traced = true
}

func (f *fragment) sources() *sources {
	return &sources{db: f.db, identity: f.identity, scope: f.hints.scope, tags: []invalidate.Tag{f.tables[0], f.tag}}
}

// built passes a new value's sources on to the fragment that it is part of, and returns them if it may be stored.
func (f *fragment) built(ctx context.Context, from *sources, bypass string) []invalidate.Tag {
	tags := from.result()
	// Once the context has ended, database/sql fails queries before the driver sees them.
	if f.traced = tags != nil && !f.hints.off && ctx.Err() == nil; f.traced {
		f.hints.sources.add(&f.search, tags)
	}
	if !f.traced || bypass != "" && !f.keepsAnyway(bypass) {
		f.report(ctx, f.db.cache, Bypass, cmp.Or(bypass, bypassUntraceable))
		return nil
	}
	f.report(ctx, f.db.cache, Miss, "")
	return tags
}
