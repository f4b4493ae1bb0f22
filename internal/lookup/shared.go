package lookup

import (
	"context"
	"errors"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// quick is the cost below which a result that a write has voided is made again by each process for itself. The
	// query takes no longer than asking the store, whose entry the same write has probably voided.
	quick = time.Millisecond
	// worthALock is the cost from which other processes are kept from running the same query.
	worthALock = 5 * time.Millisecond
)

var errVoided = errors.New("a write has voided the entry")

func (s *Search) cost() time.Duration { return max(s.Shape.Cost(), s.lastCost) }

// cheap is never true of fragments. They share one shape, whose cost says little about any of them.
func (s *Search) cheap() bool { return !s.forFragment() && s.cost() != 0 && s.cost() < worthALock }

// shares reports whether the search has to do with the shared tier at all.
func (s *Search) shares() bool { return s.Tiers.shared != nil && !s.private }

// refillsAlone follows a look in memory that has found only an entry that a write has voided.
func (s *Search) refillsAlone() bool {
	return s.cheap() && s.Shape.Cost() < quick && !s.Hints.Background
}

func (s *Search) asksShared() bool { return s.shares() && s.Hints.Refresh < s.Now }

func (s *Search) sharedKey(epoch uint64) string {
	return s.Tiers.config.SharedKey(epoch, s.Identity, s.Query, s.Key)
}

// fromShared returns the shared tier's entry if it is acceptable, and keeps it in memory too. It asks before it
// waits for the lease.
func (s *Search) fromShared(ctx context.Context) *Entry {
	if !s.asksShared() || s.cheap() && !s.Shape.ExpectsShared() {
		return nil
	}
	epoch, early := s.DB.Tracker.Epoch(), !s.leased
	key := s.sharedKey(epoch)
	data, failed := s.Tiers.shared.Get(ctx, key)
	if failed {
		s.storeFailed()
	}
	if s.lease(ctx) != "" {
		return nil
	}
	if early && s.DB.Tracker.Epoch() != epoch {
		return s.fromShared(ctx) // That was the wrong key.
	}
	if data == nil {
		return nil
	}
	return s.adopt(ctx, key, data)
}

// storeFailed spares the caller a second wait, and the next one too if the store also has the log.
func (s *Search) storeFailed() {
	if s.Tiers.config.BesideLog {
		s.DB.Tracker.Suspect()
	}
	if !s.leased && s.DB.Tracker.Hurry(s.Tables, s.Now) {
		s.leased, s.refused = true, backend.Unavailable
	}
}

func (s *Search) adopt(ctx context.Context, key string, data []byte) *Entry {
	stored, err := codec.Decode(key, data)
	if err != nil {
		s.Tiers.config.Faults.Add(1)
		return nil
	}
	e := s.newEntry(invalidate.Now()-max(time.Since(stored.Created), 0), stored.TTL, stored.Cost, &stored.Result)
	stamp := invalidate.Stamp{Epoch: stored.Epoch, Position: stored.Position}
	if !s.DB.Tracker.Prove(&e.proof, stamp, s.Tables, convert[invalidate.Tag](stored.Tags)) || !s.accepts(ctx, e) {
		return nil
	}
	s.Outcome = usage.SharedHit
	s.Shape.FoundShared()
	s.Shape.LearnCost(e.cost)
	e.currentAt.Store(int64(s.Now))
	s.toMemory(e)
	return e
}

// toShared stores the entry in the background, and takes over the duty to call stored.
func (s *Search) toShared(e *Entry) {
	key, created := s.sharedKey(s.stamp.Epoch), time.Now().Add(-e.cost)
	tracker, ttl := s.DB.Tracker, e.expires-e.born
	s.Tiers.shared.Put(key, ttl, func() ([]byte, error) {
		stamp, valid := tracker.Export(context.Background(), &e.proof)
		if !valid {
			return nil, errVoided
		}
		return codec.Encode(key, &codec.Entry{
			Epoch: stamp.Epoch, Position: stamp.Position, Tags: convert[uint64](e.proof.Tags()),
			Created: created, TTL: ttl, Cost: e.cost, Result: e.Result,
		})
	}, s.stored)
	s.stored = nil
}

// lockOrWait takes the fill lock, which expires if its holder dies, or returns the entry that the holder stores.
func (s *Search) lockOrWait(ctx context.Context) *Entry {
	if !s.asksShared() || s.cheap() || s.Tiers.flights.worth(s.Hash) != toAll || s.lease(ctx) != "" {
		return nil
	}
	key, f := s.sharedKey(s.DB.Tracker.Epoch()), s.flight
	const longestPause = 50 * time.Millisecond
	// The wait outlasts one holder that dies. It has an end, since writes may void each entry before it is seen.
	giveUp := invalidate.Now() + 2*f.patience
	for pause := time.Millisecond; invalidate.Now() < giveUp; pause = min(pause*3/2, longestPause) {
		var failed bool
		if s.stored, failed = s.Tiers.shared.Lock(key, f.patience); failed {
			s.storeFailed()
			return nil
		}
		f.extend()
		// A holder frees the lock only after it has stored the entry.
		if e := s.fromShared(ctx); e != nil || s.stored != nil {
			return e
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

func convert[To, From ~uint64](list []From) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = To(item)
	}
	return converted
}
