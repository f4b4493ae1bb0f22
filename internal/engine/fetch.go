package engine

import (
	"cmp"
	"context"
	"hash/maphash"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/internal/value"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A fragment is a value that the user computes. Its entry is found and stored as a query's is. The root package
// documents the exported functions of this file.

// To the log, all fragments are rows of one table.
var fragmentTables = []invalidate.Tag{invalidate.Table("", "", "fragments")}

// A fragmentLookup is a lookup that holds its database until it is closed.
type fragmentLookup struct {
	lookup
	name string
	// reason, once it is set, says why the value is neither looked for nor stored.
	reason bypass.Reason
	// traced is set once the fragment that is being built round this call knows what the call's outcome depends on.
	// An error, a panic, a change and an absence depend on no tag.
	traced bool
}

func (e *Engine) openFragment(ctx context.Context, hints Hints, name, valueType string, ttl time.Duration) (fragmentLookup, error) {
	s, err := e.holdSession(ctx)
	if err != nil {
		hints.trace.markUncacheable()
		return fragmentLookup{}, err
	}
	key := entryKey{identity: s.identity, args: e.config.Keys.Fragment(hints.Scope, name)}
	if e.hooked() && hints.Scope != "" {
		// Which of the connector's sessions a caller would get is not known here. The scope stands in for that.
		key.identity = s.db.id + e.identity()
	}
	key.hash = hashKey(maphash.String(seed, key.identity), key.args)

	f := fragmentLookup{name: name, reason: s.Unsafe, lookup: lookup{
		engine: e, db: s.db, shape: e.shapes.Named("Fetch"), hints: hints, now: clock.Now(),
		key: key, valueType: valueType, tables: fragmentTables,
		ttl:        min(cmp.Or(max(ttl, 0), hints.TTL, e.config.TTL), forever),
		reloadable: hints.Stale > 0,
	}}
	switch {
	case e.config.Mode == ModeOff || e.config.Mode == ModeShadow:
		f.reason = bypass.CacheOff
	case hints.Off:
		f.reason = bypass.Hint
	case s.db.binding != nil:
		f.reason = bypass.Replica // A fragment's stamp cannot be held back to what the replica has, as a query's is.
	}
	return f, nil
}

func (f *fragmentLookup) close(ctx context.Context) {
	if !f.traced {
		f.hints.trace.markUncacheable()
	}
	f.release(ctx.Err() != nil)
	f.engine.releaseSession(f.db)
}

func (f *fragmentLookup) tag() invalidate.Tag { return fragmentTables[0].Part(f.key.args) }

// find looks for the entry in memory and then further. If willFill is set and there is none, the caller is to fill it.
func (f *fragmentLookup) find(ctx context.Context, willFill bool) (found *entry) {
	if f.reason == bypass.None {
		found, f.reason = f.findInMemory(ctx)
	}
	switch {
	case found != nil || f.reason != bypass.None:
	case willFill:
		found, f.reason = f.findElsewhere(ctx)
	case f.lease(ctx):
		found = f.fromShared(ctx)
	default:
		f.reason = f.refusal
	}
	if found != nil {
		f.traced = true
		f.reportHit(ctx, found)
	}
	return found
}

// reportAbsent reports a miss, or with a reason a bypass.
func (f *fragmentLookup) reportAbsent(ctx context.Context, reason bypass.Reason) {
	switch {
	case reason == bypass.None:
		f.reportMiss(ctx)
	case f.engine.config.Mode != ModeShadow: // There it would pull down the hit rate that the mode is to show.
		f.engine.report(ctx, &f.hints, f.shape, usage.Bypass, reason)
	}
}

// Fetch returns the cached value, or else builds and stores it.
func Fetch[T any](ctx context.Context, e *Engine, name string, ttl time.Duration, build func(context.Context) (T, error)) (T, error) {
	f, err := e.openFragment(ctx, HintsFrom(ctx), name, value.KindOf[T](), ttl)
	if err != nil {
		return build(ctx)
	}
	return fetch(ctx, &f, build)
}

// fetch closes the lookup.
func fetch[T any](ctx context.Context, f *fragmentLookup, build func(context.Context) (T, error)) (T, error) {
	defer f.close(ctx)
	found := f.find(ctx, true)
	if found == nil {
		return fillFragment(ctx, f, build)
	}
	if f.claimReload(found) {
		reloadFragment(ctx, f, found, build)
	}
	cached, err := value.Unpack[T](found.result.Cells[0])
	if err != nil {
		// Another process has stored something that this one cannot make, such as a time in a zone that it lacks.
		f.engine.faults.Add(1)
		f.traced = false
		return build(ctx)
	}
	return cached, nil
}

func fillFragment[T any](ctx context.Context, f *fragmentLookup, build func(context.Context) (T, error)) (T, error) {
	if err := ctx.Err(); err != nil {
		var zero T
		return zero, err
	}
	buildCtx, trace := f.startTrace(ctx, fragmentTables[0], f.tag())
	defer trace.finish() // The build function may panic.
	began := clock.Now()
	built, err := build(buildCtx)
	tags := trace.finish()

	// Once the context has ended, database/sql fails queries before the driver sees them.
	f.traced = err == nil && tags != nil && !f.hints.Off && ctx.Err() == nil
	reason := f.reason
	if f.traced {
		f.hints.trace.add(f.origin(), tags)
	} else if reason == bypass.None {
		reason = bypass.UncacheableDependency
	}
	f.reportAbsent(ctx, reason)
	if err != nil {
		return built, err
	}

	// The first caller gets a copy, as later ones will. A value that cannot be packed comes back as it is.
	result, copied, packErr := value.Pack(built, f.engine.config.MaxResultBytes)
	switch {
	case reason == bypass.None && packErr == nil:
		f.shape.LearnCost(clock.Now() - began)
		f.store(began, result, tags)
	case f.reason == bypass.None && ctx.Err() == nil:
		f.engine.flights.recordFill(f.key.hash, unstorable)
	}
	return copied, nil
}

func reloadFragment[T any](ctx context.Context, f *fragmentLookup, old *entry, build func(context.Context) (T, error)) {
	e, name, ttl, hints := f.engine, f.name, f.ttl, f.reloadHints(old)
	e.reload(ctx, old, func(ctx context.Context, _ *reloadWorker) {
		ctx = WithHints(ctx, hints) // The build function must not see the first caller's observer.
		if again, err := e.openFragment(ctx, hints, name, value.KindOf[T](), ttl); err == nil {
			_, _ = fetch(ctx, &again, build) // An error is the next caller's to meet.
		}
	})
}

// Peek returns a fragment's packed value if there is one, of the given type unless that is empty. It does not wait
// for a caller that is building it.
func (e *Engine) Peek(ctx context.Context, name, valueType string) (packed *codec.Result) {
	f, err := e.openFragment(ctx, HintsFrom(ctx), name, valueType, 0)
	if err != nil {
		return nil
	}
	defer f.close(ctx)
	found := f.find(ctx, false)
	if found == nil {
		f.reportAbsent(ctx, f.reason)
		return nil
	}
	return &found.result
}

// Replace invalidates a fragment, and those built from it, in every process. It then stores the packed value in its
// place, unless that is nil.
func (e *Engine) Replace(ctx context.Context, name string, packed *codec.Result, ttl time.Duration) error {
	// shareWait bounds the wait until other processes can see the new value.
	const shareWait = 100 * time.Millisecond
	f, err := e.openFragment(ctx, HintsFrom(ctx), name, "", ttl)
	if err != nil {
		return err
	}
	defer f.close(ctx)
	f.stamp, err = f.db.tracker.Replace(ctx, fragmentTables[0], f.tag())
	if err != nil || packed == nil {
		return err
	}

	shared := make(chan struct{})
	f.afterShared = func() { close(shared) }
	f.store(clock.Now(), packed, []invalidate.Tag{fragmentTables[0], f.tag()})
	f.release(false)
	select {
	case <-shared:
	case <-time.After(shareWait):
	}
	return nil
}

// ClearFragments invalidates all fragments in every process.
func (e *Engine) ClearFragments(ctx context.Context) error {
	HintsFrom(ctx).trace.markUncacheable()
	s, err := e.holdSession(ctx)
	if err != nil {
		return err
	}
	defer e.releaseSession(s.db)
	_, err = s.db.tracker.Replace(ctx, fragmentTables[0], fragmentTables[0])
	return err
}
