package engine

import (
	"hash/maphash"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/resultset"
	"github.com/cachedsql/cachedsql/invalidate"
)

// forever bounds the durations that callers give, so that sums of them do not overflow.
const forever = 10 * 365 * 24 * time.Hour

// An entryKey names an entry.
type entryKey struct {
	// identity stands for the session. query is empty for a fragment.
	identity, query string
	// args is the connection's memory, and is good only until its next call.
	args []byte
	// hash covers the other three. It finds an entry in this process, and those are then compared.
	hash uint64
}

func hashKey(statementHash uint64, args []byte) uint64 {
	return statementHash ^ maphash.Bytes(seed, args)
}

// An entry is a cached result. Apart from its atomic fields it is read-only once it is stored.
type entry struct {
	// These are the whole key, so a collision of hashes is only a miss.
	identity, query, args string

	result       codec.Result
	dependencies invalidate.Dependencies
	// sharedBytes is the part of the result's size that it shares with other entries.
	sharedBytes int
	// filledAt is when the query was sent, and cost how long it took.
	filledAt clock.Instant
	cost     time.Duration
	// From refreshAt on, the entry is reloaded if it is in demand. After it expires it is kept for staleFor, for
	// callers who accept stale results.
	refreshAt, expires clock.Instant
	staleFor           time.Duration

	// validAt is the last Instant at which a caller who accepts stale results found the entry valid.
	validAt atomic.Int64
	// lateHits counts the hits since refreshAt. nextReload is the earliest Instant for another reload.
	lateHits   atomic.Int32
	nextReload atomic.Int64
}

var entryOverhead = int(reflect.TypeFor[entry]().Size())

func (l *lookup) newEntry(result *codec.Result, filledAt clock.Instant, cost, ttl time.Duration) *entry {
	e := &entry{
		identity: l.key.identity, query: l.key.query, args: string(l.key.args), result: *result,
		filledAt: filledAt, cost: cost, expires: filledAt + ttl, staleFor: l.hints.Stale,
	}
	// A reload gets the last fifth of the entry's life, or more if the query is slow.
	reloadWindow := min(max(ttl/5, 3*cost), ttl*2/3)
	e.refreshAt = e.expires - reloadWindow
	e.validAt.Store(int64(filledAt))
	return e
}

func (e *entry) size() int {
	const bytesPerTag = 8
	result := resultset.Size(&e.result) - e.sharedBytes
	return entryOverhead + len(e.query) + len(e.args) + bytesPerTag*cap(e.dependencies.Tags()) + result
}

func (e *entry) lifetime() time.Duration { return e.expires - e.filledAt + min(e.staleFor, forever) }

func (e *entry) hasKey(key *entryKey) bool {
	return e.args == string(key.args) && e.query == key.query && e.identity == key.identity
}

// fromMemory returns this process's entry for the key, valid or not.
func (l *lookup) fromMemory() *entry {
	if memory := l.engine.memory; memory != nil {
		if e, ok := memory.Get(l.key.hash); ok && e.hasKey(&l.key) {
			return e
		}
	}
	return nil
}

// toMemory stores an entry that nobody else has yet. For as long as it lives, someone must watch for writes that are
// not in the log.
func (l *lookup) toMemory(e *entry) {
	l.db.tracker.WatchFenceUntil(e.expires)
	l.db.poller.Extend(e.dependencies.Tags(), e.expires)
	if memory := l.engine.memory; memory != nil {
		e.sharedBytes = l.engine.columns.Share(&e.result)
		memory.Set(l.key.hash, e)
	}
}

// store makes an entry of a complete result. Work on that began at the given time, after the stamp was taken.
func (l *lookup) store(began clock.Instant, result *codec.Result, tags []invalidate.Tag) {
	cost := clock.Now() - began
	ttl := l.ttl - rand.N(l.ttl/10+1) // Entries that are filled together should not all expire together.
	if slices.Contains(tags, deps.Today) {
		ttl = min(ttl, sameDateFor(time.Now().Add(-cost)))
	}
	if ttl <= 0 {
		return
	}
	e := l.newEntry(result, began, cost, ttl)
	if l.flight != nil {
		l.flight.entry = e
	}

	tracker := l.db.tracker
	if !tracker.Track(&e.dependencies, l.stamp, l.tables, tags) || !tracker.Valid(&e.dependencies) {
		// A write has overtaken the query.
		l.engine.flights.recordFill(l.key.hash, overtaken)
		if l.hints.Stale > 0 {
			l.toMemory(e)
		}
		return
	}
	l.engine.flights.recordFill(l.key.hash, stored)
	l.toMemory(e)
	if l.usesShared() {
		l.toShared(e)
	}
}

// sameDateFor returns how long after t the server's date and offset from UTC are sure to stay as they are. In
// every zone they change only on a quarter hour, and the server's clock may be a little ahead or behind.
func sameDateFor(t time.Time) time.Duration {
	const quarter, skew = 15 * time.Minute, 2 * time.Second
	return t.Add(-skew).Truncate(quarter).Add(quarter - skew).Sub(t)
}
