package cachedsql

import (
	"cmp"
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/lookup"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A fragment is the search for a computed value. To the log, values are the rows of one table.
type fragment struct {
	lookup.Search
	cache *Cache
	// bypass is the reason to neither look for the value nor store it.
	bypass string
	// traced is set once the fragment being built round this call knows what the call's outcome depends on. An
	// error, a panic, a change and an absence depend on no tag.
	traced bool
}

// bypassUntraceable is the reason not to store a value whose sources are spoiled.
const bypassUntraceable = "built from uncacheable queries"

var fragmentTable = []invalidate.Tag{invalidate.Table("", "", "fragments")}

// open starts the search, for the caller to close.
func (f *fragment) open(ctx context.Context, c *Cache, key, kind string, ttl time.Duration) error {
	f.Now = invalidate.Now()
	f.Hints.Load(ctx)
	s, err := c.hold(ctx)
	if err != nil {
		f.Hints.Sources.Spoil()
		return err
	}
	// Which of a wrapped connector's sessions a caller would get is not known here. A scope stands in for that.
	if f.Identity = s.Identity; !c.source.Uniform && f.Hints.Scope != "" {
		f.Identity = s.DB.ID + c.source.Identity
	}
	f.cache, f.Tiers, f.DB, f.Shape, f.Tables = c, c.tiers, s.DB, c.shapes.Named("Fetch"), fragmentTable
	f.Key, f.Hash = fragmentKey(f.Identity, f.Hints.Scope, key)
	f.Kind, f.TTL, f.Reloadable = kind, min(cmp.Or(max(ttl, 0), f.Hints.TTL, c.opts.TTL), lookup.Forever), f.Hints.Stale > 0

	switch f.bypass = s.UnsafeForFragments(); {
	case c.opts.Mode == ModeOff || c.opts.Mode == ModeShadow:
		f.bypass = "cache off"
	case f.Hints.Off:
		f.bypass = "hint"
	}
	return nil
}

func (f *fragment) close(ctx context.Context) {
	if !f.traced {
		f.Hints.Sources.Spoil()
	}
	f.Release(ctx.Err() != nil)
	f.cache.letGo(f.DB)
}

func (f *fragment) tag() invalidate.Tag { return fragmentTable[0].Part(f.Key) }

// look takes one step of the search, unless that has ended in a bypass.
func (f *fragment) look(ctx context.Context, step func(context.Context) (*lookup.Entry, string)) (e *lookup.Entry) {
	if f.bypass == "" {
		e, f.bypass = step(ctx)
	}
	if f.traced = e != nil; f.traced {
		f.cache.report(ctx, &f.Search, f.Outcome, "")
		f.Served(e)
	}
	return e
}

// missed reports a search that has found nothing.
func (f *fragment) missed(ctx context.Context, bypass string) {
	if bypass == "" {
		f.cache.report(ctx, &f.Search, usage.Miss, "")
	} else if f.cache.opts.Mode != ModeShadow { // There it would pull down the hit rate that the mode is to show.
		f.cache.report(ctx, &f.Search, usage.Bypass, bypass)
	}
}

// built passes a new value's sources on to the fragment that it is part of, and returns them if it may be stored.
func (f *fragment) built(ctx context.Context, from *lookup.Sources) []invalidate.Tag {
	tags, bypass := from.Tags(), f.bypass
	// Once the context has ended, database/sql fails queries before the driver sees them.
	if f.traced = tags != nil && !f.Hints.Off && ctx.Err() == nil; f.traced {
		f.Depends(tags)
	} else {
		bypass = cmp.Or(bypass, bypassUntraceable)
	}
	if f.missed(ctx, bypass); bypass != "" {
		return nil
	}
	return tags
}
