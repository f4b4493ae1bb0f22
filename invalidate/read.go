package invalidate

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// A lease is the readers' state for one slot. The times are Instants.
type lease struct {
	ends, renewAt atomic.Int64
	// askedAt is when demand was last signalled under a standing open.
	askedAt atomic.Int64
	// reads and cost, the database's time for one, say what caching the slot is worth.
	reads atomic.Uint64
	cost  atomic.Int64
}

// Access says whether the cache may be used for a read.
type Access uint8

// The answers of Lease and Stamp.
const (
	// Granted means that every write that has shown so far is known.
	Granted Access = iota
	// Unavailable means that the log is out of reach, or not to be trusted just now.
	Unavailable
	// Writing means that a write to a whole table is open.
	Writing
	// Unprofitable means that a table is under a standing open.
	Unprofitable
)

// Lease comes first in every read of the given tables; now was read after the read began. While reads keep
// coming it touches neither the network nor a lock.
func (t *Tracker) Lease(ctx context.Context, tables []Tag, now clock.Instant) Access {
	current := true
	for _, table := range tables {
		l := &t.leases[table.slot()]
		l.reads.Add(1)
		current = current && now < clock.Instant(l.renewAt.Load())
	}
	if current {
		return Granted
	}
	return t.renew(ctx, tables, now)
}

func (t *Tracker) renew(ctx context.Context, tables []Tag, now clock.Instant) Access {
	t.WatchFenceUntil(now + 2*watchPeriod)
	if t.paused.Load() {
		return Unavailable
	}
	for _, table := range tables {
		if t.view.standing[table.slot()].Load() > 0 && !t.demand(table, now) {
			return Unprofitable
		}
	}

	r := t.ask(tables, now)
	if t.covers(tables, now) {
		return Granted
	}
	deadline := clock.Now() + readWait // The read may have spent long on the catalog or on another caller's miss.
	if !t.wait(ctx, r.done, deadline) || r.failed {
		return Unavailable
	}
	// However late its reply, an exchange that was sent after the read began serves that read.
	if t.covers(tables, now) || r.trusted && r.sent >= now || r.trustedFrom == 0 && t.sync(ctx, deadline) {
		return Granted
	}
	return Unavailable
}

// RequestLease asks for a lease without waiting. It reports whether Lease would have to wait, so that the caller can put
// the time to use.
func (t *Tracker) RequestLease(tables []Tag, now clock.Instant) bool {
	standing := func(table Tag) bool { return t.view.standing[table.slot()].Load() > 0 }
	if t.covers(tables, now) || t.paused.Load() || slices.ContainsFunc(tables, standing) {
		return false
	}
	t.ask(tables, now)
	return true
}

// ask returns the round that will renew the leases.
func (t *Tracker) ask(tables []Tag, now clock.Instant) *round {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, table := range tables {
		t.wanted[table.slot()] = now
		// Other readers need not ask again before the lease is over.
		l := &t.leases[table.slot()]
		l.renewAt.Store(l.ends.Load())
	}
	r := t.flying
	if r == nil || !r.declares(tables) || now >= r.sent+r.req.lease {
		r = t.join()
	}
	return r
}

func (t *Tracker) covers(tables []Tag, now clock.Instant) bool {
	for _, table := range tables {
		if now >= clock.Instant(t.leases[table.slot()].ends.Load()) {
			return false
		}
	}
	return true
}

// sync joins exchanges until one is trusted, looking at the fence in between if nobody has been watching it.
func (t *Tracker) sync(ctx context.Context, deadline clock.Instant) bool {
	for {
		t.mu.Lock()
		r := t.join()
		t.mu.Unlock()
		if !t.wait(ctx, r.done, deadline) || r.failed || r.trustedFrom != 0 {
			return false
		}
		if r.trusted {
			return true
		}
		t.mu.Lock()
		looked := t.look()
		t.mu.Unlock()
		if looked == nil || !t.wait(ctx, looked, deadline) {
			return false
		}
	}
}

// await waits briefly for the round that choose returns under the mutex, and reports whether there was one.
func (t *Tracker) await(ctx context.Context, choose func() *round) bool {
	if t.paused.Load() {
		return false
	}
	t.mu.Lock()
	r := choose()
	if r == t.next {
		t.join()
	}
	t.mu.Unlock()
	return r != nil && t.wait(ctx, r.done, clock.Now()+readWait)
}

// wait reports whether done is closed in time. If not, later reads do not wait at all.
func (t *Tracker) wait(ctx context.Context, done <-chan struct{}, deadline clock.Instant) bool {
	select {
	case <-done:
		return true
	case <-time.After(deadline - clock.Now()):
		t.SuspendCaching()
	case <-ctx.Done():
	}
	return false
}

// SuspendCaching sends reads to the database until the log has answered promptly again.
func (t *Tracker) SuspendCaching() {
	t.WatchFenceUntil(clock.Now() + 2*watchPeriod)
	t.paused.Store(t.dial != nil) // An embedded database's log always answers.
}

// WatchFenceUntil says that an entry may be used until the given time, so the fence must be watched that long.
func (t *Tracker) WatchFenceUntil(until clock.Instant) {
	for {
		old := t.needed.Load()
		// Rounding up keeps most calls from writing.
		if int64(until) <= old || t.needed.CompareAndSwap(old, int64(until+slowTick)) {
			return
		}
	}
}

// declare asks for leases on the slots that have been read lately.
func (t *Tracker) declare(req *request, now clock.Instant) {
	for s, at := range t.wanted {
		req.declared = append(req.declared, s)
		if now-at > 2*maxLease {
			delete(t.wanted, s)
		}
	}
	if len(req.declared) > 0 {
		req.declared = append(req.declared, slotAll)
	}
}

func (r *round) declares(tables []Tag) bool {
	for _, table := range tables {
		if !slices.Contains(r.req.declared, table.slot()) {
			return false
		}
	}
	return true
}

// grant publishes the leases of a round. They run from when it was sent, which is before the log granted them.
func (t *Tracker) grant(r *round, length time.Duration) {
	if !r.trusted {
		if r.trustedFrom != 0 {
			t.paused.Store(true)
		}
		return
	}
	if t.anchor.received-r.sent < readWait/2 {
		t.paused.Store(false)
	}
	for _, s := range r.req.declared {
		if s != slotAll && t.view.standing[s].Load() == 0 {
			t.leases[s].ends.Store(int64(r.sent + length))
			t.leases[s].renewAt.Store(int64(r.sent + length*2/3))
		}
	}
}

// RecordReadCost records how long the database took over a read of the tables.
func (t *Tracker) RecordReadCost(tables []Tag, took time.Duration) {
	const weight = 16
	for _, table := range tables {
		cost := &t.leases[table.slot()].cost
		if old := cost.Load(); old == 0 {
			cost.Store(int64(took))
		} else {
			cost.Store(old + (int64(took)-old)/weight)
		}
	}
}
