package lookup

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/plan"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// An Entry is a cached result. Apart from its atomic fields it is read-only, and callers get copies of what they
// could change.
type Entry struct {
	// identity, query and key are the whole key, so a collision of hashes is only a miss.
	identity, query, key string

	// born is when the query was sent, and cost how long it took. From ripe on it is reloaded if in demand.
	// linger is how long it is kept after it expires, for callers who accept stale results.
	born, ripe, expires invalidate.Instant
	cost, linger        time.Duration
	Result              codec.Result
	proof               invalidate.Proof

	// borrowed is the part of the result's size that it shares with others.
	borrowed int

	// currentAt is the last Instant at which a caller who accepts stale results found the entry valid.
	currentAt atomic.Int64
	// demand counts the hits since the entry became ripe. reloadAt is the earliest Instant for another reload.
	demand   atomic.Int32
	reloadAt atomic.Int64
}

func (s *Search) newEntry(born invalidate.Instant, ttl, cost time.Duration, result *codec.Result) *Entry {
	e := &Entry{
		identity: s.Identity, query: s.Query, key: string(s.Key), Result: *result,
		born: born, expires: born + ttl, cost: cost, linger: s.Hints.Stale,
	}
	e.currentAt.Store(int64(born))
	e.ripe = e.expires - min(max(ttl/5, 3*cost), ttl*2/3)
	return e
}

func (e *Entry) size() int {
	const fixed, perTag = int(unsafe.Sizeof(Entry{})), 8
	return fixed + len(e.query) + len(e.key) + perTag*cap(e.proof.Tags()) + e.Result.Size() - e.borrowed
}

func (e *Entry) life() time.Duration { return e.expires - e.born + min(e.linger, Forever) }

func (s *Search) names(e *Entry) bool {
	return e.key == string(s.Key) && e.query == s.Query && e.identity == s.Identity
}

func (s *Search) fromMemory() *Entry {
	if memory := s.Tiers.memory; memory != nil {
		if e, ok := memory.Get(s.Hash); ok && s.names(e) {
			return e
		}
	}
	return nil
}

// toMemory comes before anyone else has the entry.
func (s *Search) toMemory(e *Entry) {
	s.DB.Tracker.Keep(e.expires)
	s.DB.Poller.Keep(e.proof.Tags(), e.expires)
	if memory := s.Tiers.memory; memory != nil {
		e.borrowed = s.Tiers.columns.Share(&e.Result)
		memory.Set(s.Hash, e)
	}
}

// Queried follows a query that took the given time, and whose result was to be stored.
func (s *Search) Queried(cost time.Duration, oversized bool) {
	s.DB.Tracker.Cost(s.Tables, cost)
	s.Shape.Filled(usage.Fill{Cost: cost, Voided: s.voided != nil, Oversized: oversized, Shared: s.shares()})
}

// Keep stores a complete result, for which work began at the given time and after Claim.
func (s *Search) Keep(began invalidate.Instant, result *codec.Result, tags []invalidate.Tag) {
	// Entries that are filled together should not all end together.
	ttl, cost := s.TTL-rand.N(s.TTL/10+1), invalidate.Now()-began
	if slices.Contains(tags, plan.Today) {
		if ttl = min(ttl, sameDateFor(time.Now().Add(-cost))); ttl <= 0 {
			return
		}
	}
	e, tracker := s.newEntry(began, ttl, cost, result), s.DB.Tracker
	valid := tracker.Prove(&e.proof, s.stamp, s.Tables, tags) && tracker.Valid(&e.proof)
	if s.flight != nil {
		s.flight.entry = e
	}
	if valid {
		s.Tiers.flights.learn(s.Hash, toAll)
	} else {
		s.Tiers.flights.learn(s.Hash, toProcess)
	}
	if valid || s.Hints.Stale > 0 {
		s.toMemory(e)
	}
	if valid && s.shares() {
		s.toShared(e)
	}
}

// Unkept follows work whose result could not be stored, so that callers stop waiting for each other's.
func (s *Search) Unkept() { s.Tiers.flights.learn(s.Hash, toNobody) }

// Replace voids what depends on the tag in every process. It then stores the result, unless that is nil, in place
// of Claim and Keep.
func (s *Search) Replace(ctx context.Context, tag invalidate.Tag, result *codec.Result) (err error) {
	// wait is how long other processes are given to be able to see the result.
	const wait = 100 * time.Millisecond
	if s.stamp, err = s.DB.Tracker.Replace(ctx, s.Tables[0], tag); err != nil || result == nil {
		return err
	}
	stored := make(chan struct{})
	s.stored = func() { close(stored) }
	s.Keep(invalidate.Now(), result, []invalidate.Tag{s.Tables[0], tag})
	s.Release(false)
	select {
	case <-stored:
	case <-time.After(wait):
	}
	return nil
}

// sameDateFor returns how long after t the server's date and offset from UTC are sure to stay as they are. In
// every zone they change only on a quarter hour, and the server's clock may be a little ahead or behind.
func sameDateFor(t time.Time) time.Duration {
	const quarter, skew = 15 * time.Minute, 2 * time.Second
	return t.Add(-skew).Truncate(quarter).Add(quarter - skew).Sub(t)
}
