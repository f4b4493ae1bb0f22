package cachedsql

import (
	"context"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// worthALock is the cost from which other processes are kept from running the same query.
	worthALock = 5 * time.Millisecond
	// leastPatience is the shortest time for which a caller is left to make an entry before the next one tries.
	leastPatience = 2 * time.Second
)

// A flight is one caller making an entry while the others in the process wait.
type flight struct {
	done chan struct{}
	// overdue is when the others stop waiting.
	overdue invalidate.Instant
	// These are set before done is closed. entry is nil if there was an error or nothing to store; again then
	// says that the reason lay with the leader, so that another should take over.
	entry *entry
	again bool
}

type flights struct {
	mu     sync.Mutex
	byHash map[uint64]*flight
}

// board returns the flight for a key, and whether the caller leads it.
func (all *flights) board(hash uint64, patience time.Duration) (f *flight, leader bool) {
	now := invalidate.Now()
	all.mu.Lock()
	defer all.mu.Unlock()
	if f = all.byHash[hash]; f != nil && now < f.overdue {
		return f, false
	}
	if all.byHash == nil {
		all.byHash = map[uint64]*flight{}
	}
	f = &flight{done: make(chan struct{}), overdue: now + patience}
	all.byHash[hash] = f
	return f, true
}

func (all *flights) land(hash uint64, f *flight) {
	all.mu.Lock()
	if all.byHash[hash] == f {
		delete(all.byHash, hash)
	}
	all.mu.Unlock()
	close(f.done)
}

// takeTurn waits while another caller makes the entry, and returns that if it is acceptable. It is judged under
// the waiter's own lease, so it cannot be from before the waiter's own write.
func (s *search) takeTurn(ctx context.Context) *entry {
	cost := s.shape.usualCost()
	patience := max(leastPatience, 4*cost)
	s.outcome = MemoryHit
	for voided := 0; voided < 2; {
		f, leader := s.db.cache.flights.board(s.hash, patience)
		if leader {
			s.flight = f
			// The flight before may have landed since the miss.
			if f.entry = s.fromMemory(); f.entry == nil || !s.accepts(ctx, f.entry) {
				s.outcome, f.entry = SharedHit, s.lockOrWait(ctx, cost, patience)
			}
			return f.entry
		}

		select {
		case <-f.done:
		case <-time.After(f.overdue - invalidate.Now()):
			continue
		case <-ctx.Done():
			return nil
		}
		switch e := f.entry; {
		case e != nil && s.names(e) && s.accepts(ctx, e):
			return e
		case e != nil:
			voided++
		case !f.again:
			return nil // Each caller is owed the database's own error.
		}
	}
	return nil
}

// lockOrWait takes the fill lock, which expires if its holder dies, or returns the entry that the holder stores.
func (s *search) lockOrWait(ctx context.Context, cost, patience time.Duration) *entry {
	c := s.db.cache
	if c.shared == nil || cost != 0 && cost < worthALock || s.hints.refresh >= s.now {
		return nil
	}
	key := sharedKey(c.opts.Prefix, s.db.tracker.Epoch(), s)
	const longestPause = 50 * time.Millisecond
	// Writes may void each entry before it is seen, so the wait has an end.
	giveUp := invalidate.Now() + patience + 2*longestPause
	for pause := time.Millisecond; invalidate.Now() < giveUp; pause = min(pause*3/2, longestPause) {
		var failed bool
		if s.stored, failed = c.shared.Lock(key, patience); failed {
			s.storeFailed()
		}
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
