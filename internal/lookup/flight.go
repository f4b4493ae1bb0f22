package lookup

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// leastPatience is the shortest time for which a caller is left to make an entry before the next one tries.
const leastPatience = 2 * time.Second

// A flight is one caller finding or making an entry while the others in the process wait.
type flight struct {
	done     chan struct{}
	patience time.Duration
	// overdue is the Instant at which the others stop waiting.
	overdue atomic.Int64
	// These are set before done is closed. The entry is nil if there was an error or nothing to store; again then
	// says that the leader left for reasons of its own. outcome is Miss unless the entry came from a tier.
	entry   *Entry
	outcome usage.Counter
	again   bool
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
	f = &flight{done: make(chan struct{}), patience: patience, outcome: usage.Miss}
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

// queues reports whether the caller may wait for another, and is likely to gain by it.
func (s *Search) queues() bool {
	return !s.Alone && s.Shape.Storable() && s.Tiers.flights.worth(s.Hash) != toNobody
}

// takeTurn waits while another caller finds or makes the entry, and returns that if it is acceptable. After one
// failure a waiter takes over. After two, each is owed the database's own answer.
func (s *Search) takeTurn(ctx context.Context) *Entry {
	if !s.queues() {
		return s.fromShared(ctx)
	}
	for setbacks := 0; setbacks < 2 && s.queues(); {
		f, leader := s.Tiers.flights.board(s.Hash, max(leastPatience, 4*s.cost()))
		if leader {
			s.flight = f
			if f.entry = s.lead(ctx); f.entry != nil {
				f.outcome = s.Outcome
			}
			return f.entry
		}
		if s.lease(ctx) != "" {
			return nil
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
		if e := f.entry; e != nil && s.names(e) && (f.outcome == usage.Miss && e.born > s.Now && s.suits(e) || s.accepts(ctx, e)) {
			if s.Outcome = usage.MemoryHit; f.outcome == usage.SharedHit {
				s.Outcome = usage.SharedHit
			}
			return e
		}
		if !f.again {
			setbacks++
		}
	}
	return nil
}

// lead looks in memory once more, since the flight before may have landed after the miss, and then further afield.
func (s *Search) lead(ctx context.Context) *Entry {
	if e := s.fromMemory(); e != nil && s.lease(ctx) == "" && s.accepts(ctx, e) {
		s.Outcome = usage.MemoryHit
		return e
	}
	if e := s.fromShared(ctx); e != nil {
		return e
	}
	return s.lockOrWait(ctx)
}
