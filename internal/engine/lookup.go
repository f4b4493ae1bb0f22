package engine

import (
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A lookup is one caller's search for one entry, of a query or of a fragment. read.go has its steps, and this file
// has the rules by which it judges what it finds.
type lookup struct {
	engine *Engine
	db     *database
	shape  *usage.Shape
	hints  Hints
	// now is from just after the caller's call began.
	now clock.Instant
	key entryKey
	// valueType, unless it is empty, is the type that a fragment must have.
	valueType string
	// tables are those that the entry is known to depend on. For a query they came from the catalog of generation.
	tables     []invalidate.Tag
	generation uint64
	ttl        time.Duration
	// holdsLocks is set if the caller must not wait for another, who may be waiting for its locks.
	holdsLocks bool
	// reloadable is set if the entry can be filled again in the background.
	reloadable bool

	// The rest is learnt on the way. A lookup asks for one lease, and refusal is the reason why it was not granted.
	leaseAsked bool
	refusal    bypass.Reason
	// outcome says where the entry was found.
	outcome usage.Counter
	// invalidated is the last entry that was turned down because of a write. lastCost is that of the last one judged.
	invalidated *entry
	lastCost    time.Duration
	// localOnly keeps the lookup away from the shared tier.
	localOnly bool

	// These are for the caller that is to fill the entry. Others in this process wait for its flight. afterShared is
	// called once other processes can have the entry, or never will.
	stamp       invalidate.Stamp
	flight      *flight
	afterShared func()
}

func (l *lookup) isFragment() bool { return l.key.query == "" }

// refreshes reports whether the caller wants a new entry even if there is a valid one.
func (l *lookup) refreshes() bool { return l.hints.Refresh || l.hints.isReload() }

// lease makes sure that every write that became visible before the call began is known, and reports whether it could.
func (l *lookup) lease(ctx context.Context) bool {
	if !l.leaseAsked {
		l.leaseAsked = true
		l.refusal = l.db.lease(ctx, l.tables, l.now)
		generation := l.db.tracker.Generation()
		if l.isFragment() {
			l.generation = generation
		}
		if l.refusal == bypass.None && generation != l.generation {
			l.refusal = bypass.SchemaChange
		}
	}
	return l.refusal == bypass.None
}

// accepts judges an entry, wherever it came from. The lookup must have its lease.
func (l *lookup) accepts(ctx context.Context, e *entry) bool {
	l.lastCost = e.cost
	tooOld := l.now >= l.expiry(e) || e.filledAt < l.hints.newerThan
	predatesRefresh := l.hints.Refresh && e.filledAt < l.now
	if tooOld || predatesRefresh || !l.hasType(e) {
		return false
	}
	// The tables that a fragment depends on are known only once its entry has been found.
	tracker := l.db.tracker
	if tables := e.dependencies.Tables(); len(tables) > len(l.tables) && tracker.Lease(ctx, tables, l.now) != invalidate.Granted {
		return false
	}
	if !tracker.Valid(&e.dependencies) {
		l.invalidated = e
		return false
	}
	return true
}

// expiry returns when an entry is too old for this caller. A fragment lasts as long as whoever built it said.
func (l *lookup) expiry(e *entry) clock.Instant {
	if l.isFragment() || e.expires-e.filledAt <= l.ttl {
		return e.expires
	}
	return e.filledAt + l.ttl
}

func (l *lookup) hasType(e *entry) bool {
	return l.valueType == "" || e.result.Columns[0].Name == l.valueType
}

// wantsStale reports whether the caller accepts stale results, and can be given them. A stale result is served only
// while it is being reloaded.
func (l *lookup) wantsStale() bool { return l.hints.Stale > 0 && l.reloadable && !l.holdsLocks }

// acceptsStale reports whether an entry that was turned down was still right no longer ago than the caller allows.
func (l *lookup) acceptsStale(e *entry) bool {
	if !l.wantsStale() || l.refreshes() || !l.hasType(e) {
		return false
	}
	validAt := clock.Instant(e.validAt.Load())
	leased := l.refusal == bypass.None && len(e.dependencies.Tables()) == len(l.tables)
	if leased && l.db.tracker.Valid(&e.dependencies) {
		validAt = l.expiry(e) // No write has touched it. It has only expired.
	}
	return l.now-validAt <= l.hints.Stale
}

// unlessWantedStale drops a reason to bypass if the result is worth storing anyway. Such an entry has no stamp and is
// never valid, but it can be served as stale.
func (l *lookup) unlessWantedStale(reason bypass.Reason) bypass.Reason {
	if l.wantsStale() && reason.Transient() {
		return bypass.None
	}
	return reason
}

// release lets those who wait for the caller's entry go on, whether or not it has filled one. If retry is set, the
// caller gave up for reasons of its own, such as being cancelled, so a waiter should expect to succeed.
func (l *lookup) release(retry bool) {
	if l.afterShared != nil {
		l.afterShared()
		l.afterShared = nil
	}
	if l.flight != nil {
		l.flight.retry = retry
		l.engine.flights.finish(l.key.hash, l.flight)
		l.flight = nil
	}
}

// reportHit counts the hit, and adds the entry's tags to the fragment that is being built, if there is one.
func (l *lookup) reportHit(ctx context.Context, e *entry) {
	l.engine.report(ctx, &l.hints, l.shape, l.outcome, bypass.None)
	if trace := l.hints.trace; trace != nil {
		trace.add(l.origin(), e.dependencies.Tags())
		if l.outcome == usage.StaleHit {
			trace.markUncacheable()
		}
	}
}

// reportMiss counts the miss, and charges it to the write that caused it, if one did.
func (l *lookup) reportMiss(ctx context.Context) {
	if e := l.invalidated; e != nil && !l.hints.background {
		l.shape.Invalidated(e.dependencies.Tags(), e.filledAt)
	}
	l.engine.report(ctx, &l.hints, l.shape, usage.Miss, bypass.None)
}

// learnFill takes in what a query cost, for the rules that decide what is worth caching.
func (l *lookup) learnFill(cost time.Duration, oversized bool) {
	l.db.tracker.RecordReadCost(l.tables, cost)
	l.shape.Filled(usage.Fill{Cost: cost, Invalidated: l.invalidated != nil, Oversized: oversized, Shared: l.usesShared()})
}
