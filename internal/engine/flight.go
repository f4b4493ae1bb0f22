package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/usage"
)

// shortestTimeout is the least time that a caller is given to fill an entry before the next one tries.
const shortestTimeout = 2 * time.Second

// A flight is one caller, its leader, finding or filling an entry while the others in the process wait. This is
// singleflight, except that waiters judge the entry for themselves and take over from a leader that is too slow.
type flight struct {
	done    chan struct{}
	timeout time.Duration
	// deadline is the Instant at which the others stop waiting.
	deadline atomic.Int64

	// The leader sets these before done is closed. The entry is nil after an error, or if there was nothing to store.
	// The outcome is Miss unless the entry came from a tier. For retry, see lookup.release.
	entry   *entry
	outcome usage.Counter
	retry   bool
}

func (f *flight) extendDeadline() { f.deadline.Store(int64(clock.Now() + f.timeout)) }

func (f *flight) timeLeft() time.Duration { return clock.Instant(f.deadline.Load()) - clock.Now() }

// A fillResult is how the last fill of a key ended, which tells who would gain by waiting for the next.
type fillResult uint64

const (
	// stored makes it worth waiting in any process.
	stored fillResult = iota
	// overtaken by a write, an entry serves only the callers in this process that came before its query was sent.
	overtaken
	// unstorable makes it pointless to wait.
	unstorable
)

// flights has the flights of one engine.
type flights struct {
	mu     sync.Mutex
	byHash map[uint64]*flight
	// recent has the hashes of some keys, each in the slot that its low bits name, with a fillResult in their place.
	recent [recentFills]atomic.Uint64
}

const recentFills = 1024

func (all *flights) recordFill(hash uint64, result fillResult) {
	if slot := hash % recentFills; result != all.lastFill(hash) {
		all.recent[slot].Store(hash - slot + uint64(result))
	}
}

func (all *flights) lastFill(hash uint64) fillResult {
	recorded := all.recent[hash%recentFills].Load()
	if recorded/recentFills != hash/recentFills {
		return stored
	}
	return fillResult(recorded % recentFills)
}

// join returns the flight for a key, and whether the caller leads it.
func (all *flights) join(hash uint64, timeout time.Duration) (f *flight, leader bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if running := all.byHash[hash]; running != nil {
		if running.timeLeft() > 0 {
			return running, false
		}
		// The work may simply be slow, and is made no faster by starting it again and again.
		timeout = max(timeout, 2*running.timeout)
	}
	if all.byHash == nil {
		all.byHash = map[uint64]*flight{}
	}
	f = &flight{done: make(chan struct{}), timeout: timeout, outcome: usage.Miss}
	f.extendDeadline()
	all.byHash[hash] = f
	return f, true
}

func (all *flights) finish(hash uint64, f *flight) {
	all.mu.Lock()
	if all.byHash[hash] == f {
		delete(all.byHash, hash)
	}
	all.mu.Unlock()
	close(f.done)
}

// mayWait reports whether the caller may wait for another, and is likely to gain by it.
func (l *lookup) mayWait() bool {
	return !l.holdsLocks && !l.shape.Oversized() && l.engine.flights.lastFill(l.key.hash) != unstorable
}

// joinFlight waits while another caller finds or fills the entry, and returns that if it is acceptable. After one
// failure a waiter takes over. After two, each asks the database for itself.
func (l *lookup) joinFlight(ctx context.Context) *entry {
	if !l.mayWait() {
		return l.fromShared(ctx)
	}
	for failures := 0; failures < 2 && l.mayWait(); {
		f, leader := l.engine.flights.join(l.key.hash, max(shortestTimeout, 4*l.expectedCost()))
		if leader {
			return l.lead(ctx, f)
		}
		if !l.lease(ctx) {
			return nil
		}
		select {
		case <-f.done:
		case <-time.After(f.timeLeft()):
			continue
		case <-ctx.Done():
			return nil
		}
		if l.acceptsFlight(ctx, f) {
			l.outcome = usage.MemoryHit
			if f.outcome == usage.SharedHit {
				l.outcome = usage.SharedHit
			}
			return f.entry
		}
		if !f.retry {
			failures++
		}
	}
	return nil
}

// acceptsFlight judges the entry of a flight that has finished. A query that was sent after this call began has seen
// every write that ended before. Any other entry is judged under the waiter's own lease, which knows of those writes.
func (l *lookup) acceptsFlight(ctx context.Context, f *flight) bool {
	e := f.entry
	if e == nil || !e.hasKey(&l.key) {
		return false
	}
	if f.outcome == usage.Miss && e.filledAt > l.now {
		return l.hasType(e)
	}
	return l.accepts(ctx, e)
}

// lead looks for the entry on behalf of all who wait. It starts with memory again, since the flight before may have
// finished after the caller's miss.
func (l *lookup) lead(ctx context.Context, f *flight) *entry {
	l.flight = f
	if e := l.fromMemory(); e != nil && l.lease(ctx) && l.accepts(ctx, e) {
		l.outcome = usage.MemoryHit
		f.entry = e
	}
	if f.entry == nil {
		f.entry = l.fromShared(ctx)
	}
	if f.entry == nil {
		f.entry = l.lockOrWait(ctx)
	}
	if f.entry != nil {
		f.outcome = l.outcome
	}
	return f.entry
}
