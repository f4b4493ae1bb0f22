package cachedsql

import (
	"context"
	"sync"
	"sync/atomic"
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
	done     chan struct{}
	patience time.Duration
	// overdue is the Instant at which the others stop waiting.
	overdue atomic.Int64
	// These are set before done is closed. found says that the entry was not made but came from a tier. It is nil
	// if there was an error or nothing to store; again then says that the leader left for reasons of its own.
	entry        *entry
	found, again bool
}

func (f *flight) extend() { f.overdue.Store(int64(invalidate.Now() + f.patience)) }

func (f *flight) left() time.Duration { return invalidate.Instant(f.overdue.Load()) - invalidate.Now() }

// A worth says who could use the entry that was last made for a key, and so who should wait for the next.
type worth uint64

const (
	toAll worth = iota
	// toProcess is for an entry that a write overtook. Only callers who were there before it began can use it.
	toProcess
	toNobody
)

type flights struct {
	mu     sync.Mutex
	byHash map[uint64]*flight
	// worths has some recent keys' hashes, each with its worth in place of the lowest bits.
	worths [1024]atomic.Uint64
}

func (all *flights) learn(hash uint64, w worth) {
	if w != all.worth(hash) {
		n := uint64(len(all.worths))
		all.worths[hash%n].Store(hash/n*n + uint64(w))
	}
}

func (all *flights) worth(hash uint64) worth {
	n := uint64(len(all.worths))
	if known := all.worths[hash%n].Load(); known/n == hash/n {
		return worth(known % n)
	}
	return toAll
}

// board returns the flight for a key, and whether the caller leads it.
func (all *flights) board(hash uint64, patience time.Duration) (f *flight, leader bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if f = all.byHash[hash]; f != nil {
		if f.left() > 0 {
			return f, false
		}
		// The work may simply be slow, and is made no faster by starting it again and again.
		patience = max(patience, 2*f.patience)
	}
	if all.byHash == nil {
		all.byHash = map[uint64]*flight{}
	}
	f = &flight{done: make(chan struct{}), patience: patience}
	f.extend()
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

func (s *search) cost() time.Duration { return max(s.shape.usualCost(), s.lastCost) }

// cheap is never true of fragments. They share one shape, whose cost says little about any of them.
func (s *search) cheap() bool { return s.kind == "" && s.cost() != 0 && s.cost() < worthALock }

// queues reports whether the caller may wait for another, and is likely to gain by it.
func (s *search) queues() bool {
	return !s.alone && s.shape.storable() && s.db.cache.flights.worth(s.hash) != toNobody
}

// takeTurn waits while another caller makes the entry, and returns that if it is acceptable. After one failure
// a waiter takes over. After two, each is owed the database's own answer.
func (s *search) takeTurn(ctx context.Context) *entry {
	s.outcome = MemoryHit
	for setbacks := 0; setbacks < 2 && s.queues(); {
		f, leader := s.db.cache.flights.board(s.hash, max(leastPatience, 4*s.cost()))
		if leader {
			s.flight = f
			f.entry = s.lead(ctx)
			f.found = f.entry != nil
			return f.entry
		}

		select {
		case <-f.done:
		case <-time.After(f.left()):
			continue
		case <-ctx.Done():
			return nil
		}
		// A query sent after this call began has seen every write that ended before. Any other entry is judged
		// under the waiter's own lease, which knows of those writes.
		if e := f.entry; e != nil && s.names(e) && (!f.found && e.born > s.now && s.suits(e) || s.accepts(ctx, e)) {
			return e
		}
		if !f.again {
			setbacks++
		}
	}
	return nil
}

// lead looks in the tiers once more, since the flight before may have landed after the miss.
func (s *search) lead(ctx context.Context) *entry {
	if e := s.fromMemory(); e != nil && s.accepts(ctx, e) {
		return e
	}
	if s.outcome = SharedHit; s.deferred {
		if e := s.fromShared(ctx); e != nil {
			return e
		}
	}
	return s.lockOrWait(ctx)
}

// lockOrWait takes the fill lock, which expires if its holder dies, or returns the entry that the holder stores.
func (s *search) lockOrWait(ctx context.Context) *entry {
	c, f := s.db.cache, s.flight
	if c.shared == nil || s.cheap() || s.hints.refresh >= s.now || c.flights.worth(s.hash) != toAll {
		return nil
	}
	key := sharedKey(c.opts.Prefix, s.db.tracker.Epoch(), s)
	const longestPause = 50 * time.Millisecond
	// The wait outlasts one holder that dies. It has an end, since writes may void each entry before it is seen.
	giveUp := invalidate.Now() + 2*f.patience
	for pause := time.Millisecond; invalidate.Now() < giveUp; pause = min(pause*3/2, longestPause) {
		var failed bool
		if s.stored, failed = c.shared.Lock(key, f.patience); failed {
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
