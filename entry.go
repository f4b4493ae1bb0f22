package cachedsql

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/plan"
	"github.com/cachedsql/cachedsql/invalidate"
)

// An entry is a cached result. Apart from its atomic fields it is read-only, and callers get copies of what they
// could change.
type entry struct {
	// identity, subject and key are the whole key, so a collision of hashes is only a miss.
	identity, subject, key string

	proof  invalidate.Proof
	result codec.Result
	// born is when the query was sent, and cost how long it took. From ripe on it is reloaded if in demand.
	// linger is how long it is kept after it expires, for callers who accept stale results.
	born, ripe, expires invalidate.Instant
	cost, linger        time.Duration

	// currentAt is the last Instant at which a caller who accepts stale results found the entry valid.
	currentAt atomic.Int64
	// demand counts the hits since the entry became ripe. reloadAt is the earliest Instant for another reload.
	demand   atomic.Int32
	reloadAt atomic.Int64
}

func (s *search) newEntry(born invalidate.Instant, ttl, cost time.Duration, result *codec.Result) *entry {
	e := &entry{
		identity: s.identity, subject: s.subject, key: string(s.key), result: *result,
		born: born, expires: born + ttl, cost: cost, linger: s.hints.stale,
	}
	e.currentAt.Store(int64(born))
	e.ripe = e.expires - min(max(ttl/5, 3*cost), ttl*2/3)
	return e
}

func (e *entry) size() int {
	const fixed, perTag = 256, 8
	return fixed + len(e.subject) + len(e.key) + perTag*cap(e.proof.Tags()) + e.result.Size()
}

func (e *entry) life() time.Duration { return e.expires - e.born + min(e.linger, forever) }

func (s *search) names(e *entry) bool {
	return e.key == string(s.key) && e.subject == s.subject && e.identity == s.identity
}

func (s *search) fromMemory() *entry {
	if memory := s.db.cache.memory; memory != nil {
		if e, ok := memory.Get(s.hash); ok && s.names(e) {
			return e
		}
	}
	return nil
}

func (s *search) toMemory(e *entry) {
	s.db.tracker.Keep(e.expires)
	s.db.poller.Keep(e.proof.Tags(), e.expires)
	if memory := s.db.cache.memory; memory != nil {
		memory.Set(s.hash, e)
	}
}

// fromShared returns the shared tier's entry if it is acceptable, and keeps it in memory too.
func (s *search) fromShared(ctx context.Context) *entry {
	key, data := s.askShared(ctx)
	return s.adopt(ctx, key, data)
}

// askShared needs no lease.
func (s *search) askShared(ctx context.Context) (key string, data []byte) {
	c := s.db.cache
	if c.shared == nil || s.hints.refresh >= s.now {
		return "", nil
	}
	key = sharedKey(c.opts.Prefix, s.db.tracker.Epoch(), s)
	data, failed := c.shared.Get(ctx, key)
	if failed {
		s.storeFailed()
	}
	return key, data
}

func (s *search) adopt(ctx context.Context, key string, data []byte) *entry {
	if data == nil {
		return nil
	}
	stored, err := codec.Decode(key, data)
	if err != nil {
		s.db.cache.faults.Add(1)
		return nil
	}
	e := s.newEntry(invalidate.Now()-max(time.Since(stored.Created), 0), stored.TTL, stored.Cost, &stored.Result)
	stamp := invalidate.Stamp{Epoch: stored.Epoch, Position: stored.Position}
	if !s.db.tracker.Prove(&e.proof, stamp, s.tables, convert[invalidate.Tag](stored.Tags)) || !s.accepts(ctx, e) {
		return nil
	}
	s.shape.learnCost(e.cost)
	e.currentAt.Store(int64(s.now))
	s.toMemory(e)
	return e
}

// keep stores a complete result, for which work began at the given time and after the stamp was taken.
func (s *search) keep(began invalidate.Instant, result *codec.Result, tags []invalidate.Tag) {
	c, stamp, f := s.db.cache, s.stamp, s.flight
	// Entries that are filled together should not all end together.
	ttl, cost := s.ttl-rand.N(s.ttl/10+1), invalidate.Now()-began
	if slices.Contains(tags, plan.Today) {
		if ttl = min(ttl, sameDateFor(time.Now().Add(-cost))); ttl <= 0 {
			return
		}
	}
	e := s.newEntry(began, ttl, cost, result)
	valid := s.db.tracker.Prove(&e.proof, stamp, s.tables, tags) && s.db.tracker.Valid(&e.proof)
	if f != nil {
		f.entry = e
	}
	if valid {
		c.flights.learn(s.hash, toAll)
	} else {
		c.flights.learn(s.hash, toProcess)
	}
	if valid || s.hints.stale > 0 {
		s.toMemory(e)
	}
	if !valid || c.shared == nil || s.private {
		return
	}

	key, created := sharedKey(c.opts.Prefix, stamp.Epoch, s), time.Now().Add(-cost)
	stored, tracker := s.stored, s.db.tracker
	s.stored = nil
	c.shared.Put(key, ttl, func() ([]byte, error) {
		stamp, valid := tracker.Export(context.Background(), &e.proof)
		if !valid {
			return nil, errClosed
		}
		return codec.Encode(key, &codec.Entry{
			Epoch: stamp.Epoch, Position: stamp.Position, Tags: convert[uint64](tags),
			Created: created, TTL: ttl, Cost: cost, Result: e.result,
		})
	}, stored)
}

// sameDateFor returns how long after t the server's date and offset from UTC are sure to stay as they are. In
// every zone they change only on a quarter hour, and the server's clock may be a little ahead or behind.
func sameDateFor(t time.Time) time.Duration {
	const quarter, skew = 15 * time.Minute, 2 * time.Second
	return t.Add(-skew).Truncate(quarter).Add(quarter - skew).Sub(t)
}

func convert[To, From ~uint64](list []From) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = To(item)
	}
	return converted
}
