package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// This file takes entries to and from the shared tier, which is Redis or the user's own store.

const (
	// A query that costs less than quickQuery takes no longer than asking the shared tier.
	quickQuery = time.Millisecond
	// A query that costs slowQuery or more is worth a lock that keeps other processes from running it too.
	slowQuery = 5 * time.Millisecond
)

var errInvalidated = errors.New("a write has invalidated the entry")

// expectedCost is zero if nothing is known.
func (l *lookup) expectedCost() time.Duration { return max(l.shape.Cost(), l.lastCost) }

// cheap is never true of fragments. They share one shape, whose cost says little about any of them.
func (l *lookup) cheap() bool {
	cost := l.expectedCost()
	return !l.isFragment() && cost != 0 && cost < slowQuery
}

// quickerThanShared follows a miss in memory. If a write has invalidated the entry there, it has probably invalidated
// the shared one too, and each process does better to run a quick query for itself.
func (l *lookup) quickerThanShared() bool {
	return l.invalidated != nil && l.cheap() && l.shape.Cost() < quickQuery && !l.hints.background
}

func (l *lookup) usesShared() bool { return l.engine.shared != nil && !l.localOnly }

func (l *lookup) readsShared() bool { return l.usesShared() && !l.hints.Refresh }

func (l *lookup) sharedKey(epoch uint64) string {
	return l.engine.config.Keys.Shared(epoch, l.key.identity, l.key.query, l.key.args)
}

// fromShared returns the shared tier's entry if it is acceptable, and keeps it in memory too. It asks for the entry
// before it waits for the lease, so that the two round trips overlap.
func (l *lookup) fromShared(ctx context.Context) *entry {
	if !l.readsShared() {
		return nil
	}
	if l.cheap() && !l.shape.ExpectsShared() {
		return nil
	}
	beforeLease := !l.leaseAsked
	epoch := l.db.tracker.Epoch()
	key := l.sharedKey(epoch)
	data, failed := l.engine.shared.Get(ctx, key)
	if failed {
		l.storeFailed()
	}
	switch {
	case !l.lease(ctx):
		return nil
	case beforeLease && l.db.tracker.Epoch() != epoch:
		return l.fromShared(ctx) // The key has the epoch in it, so that was the wrong one.
	case data == nil:
		return nil
	}
	return l.decodeShared(ctx, key, data)
}

// storeFailed spares the caller a second wait, and the next caller too if the same Redis has the log.
func (l *lookup) storeFailed() {
	if l.engine.config.Store == nil {
		l.db.tracker.SuspendCaching()
	}
	if !l.leaseAsked && l.db.tracker.RequestLease(l.tables, l.now) {
		l.leaseAsked = true
		l.refusal = bypass.LogUnavailable
	}
}

func (l *lookup) decodeShared(ctx context.Context, key string, data []byte) *entry {
	decoded, err := codec.Decode(key, data)
	if err != nil {
		l.engine.faults.Add(1)
		return nil
	}
	age := max(time.Since(decoded.Created), 0)
	e := l.newEntry(&decoded.Result, clock.Now()-age, decoded.Cost, decoded.TTL)
	stamp := invalidate.Stamp{Epoch: decoded.Epoch, Position: decoded.Position}
	if !l.db.tracker.Track(&e.dependencies, stamp, l.tables, convert[invalidate.Tag](decoded.Tags)) || !l.accepts(ctx, e) {
		return nil
	}
	l.outcome = usage.SharedHit
	l.shape.FoundShared()
	l.shape.LearnCost(e.cost)
	e.validAt.Store(int64(l.now))
	l.toMemory(e)
	return e
}

// toShared stores the entry in the background, and hands over the duty to call afterShared.
func (l *lookup) toShared(e *entry) {
	key := l.sharedKey(l.stamp.Epoch)
	tracker := l.db.tracker
	created := time.Now().Add(-e.cost)
	ttl := e.expires - e.filledAt
	encode := func() ([]byte, error) {
		stamp, valid := tracker.SharedStamp(context.Background(), &e.dependencies)
		if !valid {
			return nil, errInvalidated
		}
		return codec.Encode(key, &codec.Entry{
			Epoch: stamp.Epoch, Position: stamp.Position, Tags: convert[uint64](e.dependencies.Tags()),
			Created: created, TTL: ttl, Cost: e.cost, Result: e.result,
		})
	}
	l.engine.shared.Put(key, ttl, encode, l.afterShared)
	l.afterShared = nil
}

// lockOrWait is for the leader of a flight. It takes the lock that lets one process fill the entry, or returns the
// entry that the lock's holder stores. The lock expires if its holder dies.
func (l *lookup) lockOrWait(ctx context.Context) *entry {
	const longestPause = 50 * time.Millisecond
	if !l.readsShared() || l.cheap() || l.engine.flights.lastFill(l.key.hash) != stored || !l.lease(ctx) {
		return nil
	}
	key := l.sharedKey(l.db.tracker.Epoch())
	// The wait outlasts one holder that dies. It has an end, since writes may invalidate each entry before it is seen.
	giveUp := clock.Now() + 2*l.flight.timeout
	for pause := time.Millisecond; clock.Now() < giveUp; pause = min(pause*3/2, longestPause) {
		unlock, failed := l.engine.shared.Lock(key, l.flight.timeout)
		l.afterShared = unlock
		if failed {
			l.storeFailed()
			return nil
		}
		l.flight.extendDeadline()
		// A holder frees the lock only after it has stored the entry, so even the new holder looks once more.
		if e := l.fromShared(ctx); e != nil || unlock != nil {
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

func (e *Engine) logStoreChange(node string, err error) {
	if err == nil {
		e.faults.Logger.Info("cachedsql: shared entries are within reach again", "node", node)
		return
	}
	e.faults.Logger.Warn("cachedsql: cannot read shared entries, so misses go to the gutter or the database; check the store",
		"node", node, "error", err)
}

func convert[To, From ~uint64](list []From) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = To(item)
	}
	return converted
}
