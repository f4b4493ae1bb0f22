package invalidate

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// Access says whether the cache may be used for a read.
type Access uint8

// These are the answers of Lease and Stamp.
const (
	// Granted means that every write that has become visible so far is known.
	Granted Access = iota
	// Unavailable means that the log is out of reach, or not to be trusted just now.
	Unavailable
	// Writing means that a write to a whole table is open.
	Writing
	// Unprofitable means that a table is under a standing open.
	Unprofitable
)

// A leaseTable has the leases that the process holds. All its fields are atomic, so that a hit takes no lock.
type leaseTable struct {
	slots [tableSlots]lease
	// suspended sends reads without a lease straight to the database, until an exchange finds all in order again.
	suspended atomic.Bool
	// watchUntil is the instant up to which an entry may be alive, and so the fence must be watched.
	watchUntil clock.Deadline
}

// A lease is the readers' state for one slot. Until it ends, no other process lets a write to the slot become
// visible unless this one has seen its open.
type lease struct {
	// ends and renewAt are instants. A read after renewAt asks for the next lease, without waiting for it.
	ends, renewAt atomic.Int64
	// signalledAt is when the holders of standing opens were last told that the slot is being read.
	signalledAt atomic.Int64
	// reads counts the slot's reads, and readCost is the database's time for one. They say what caching it is worth.
	reads    atomic.Uint64
	readCost atomic.Int64
}

func (l *leaseTable) of(table Tag) *lease { return &l.slots[table.slot()] }

// cover reports whether all the tables are leased at the given time.
func (l *leaseTable) cover(tables []Tag, now clock.Instant) bool {
	return !slices.ContainsFunc(tables, func(table Tag) bool { return int64(now) >= l.of(table).ends.Load() })
}

// Lease comes first in every read of the given tables. The time must have been taken after the caller's query began.
// While reads keep coming, Lease touches neither the network nor a lock.
func (t *Tracker) Lease(ctx context.Context, tables []Tag, now clock.Instant) Access {
	current := true
	for _, table := range tables {
		l := t.leases.of(table)
		l.reads.Add(1)
		current = current && int64(now) < l.renewAt.Load()
	}
	if current {
		return Granted
	}
	return t.renewLeases(ctx, tables, now)
}

// renewLeases asks for new leases, and waits for them only if the old ones have ended.
func (t *Tracker) renewLeases(ctx context.Context, tables []Tag, now clock.Instant) Access {
	t.WatchFenceUntil(now + 2*watchPeriod)
	if t.leases.suspended.Load() {
		return Unavailable
	}
	for _, table := range tables {
		if t.view.hasStandingOpen(table) && !t.signalRead(table, now) {
			return Unprofitable
		}
	}

	e := t.askForLeases(tables, now)
	if t.leases.cover(tables, now) {
		return Granted
	}
	// The wait does not count from now, since the read may have spent long on the catalog or on another's miss.
	deadline := clock.Now() + readWait
	if !t.awaitExchange(ctx, e, deadline) {
		return Unavailable
	}
	// However late its reply, an exchange that was sent after the read began has shown every write before the read.
	servesThisRead := e.trusted && e.sent >= now
	if servesThisRead || t.leases.cover(tables, now) {
		return Granted
	}
	if e.trustedFrom == 0 && t.awaitTrust(ctx, deadline) {
		return Granted
	}
	return Unavailable
}

// RequestLease asks for a lease without waiting for it. It reports whether Lease would have to wait, so that the
// caller can put the time to use.
func (t *Tracker) RequestLease(tables []Tag, now clock.Instant) bool {
	if t.leases.cover(tables, now) || t.leases.suspended.Load() || slices.ContainsFunc(tables, t.view.hasStandingOpen) {
		return false
	}
	t.askForLeases(tables, now)
	return true
}

// askForLeases takes the mutex, and returns the exchange that will renew the leases. That is the one in flight if it
// asks for them all, and they would not be over already.
func (t *Tracker) askForLeases(tables []Tag, now clock.Instant) *exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.exchanges.current
	suffices := current != nil && now < current.sent+current.req.lease
	for _, table := range tables {
		t.demand.slots[table.slot()] = now
		suffices = suffices && slices.Contains(current.req.leaseSlots, table.slot())
		// Other readers need not ask again before the lease is over.
		l := t.leases.of(table)
		l.renewAt.Store(l.ends.Load())
	}
	if suffices {
		return current
	}
	return t.join()
}

// A leaseDemand is what the process will ask for in its next exchange. The tracker's mutex guards it.
type leaseDemand struct {
	// slots has the slots that have been read lately, each with the time when a read last asked for its lease.
	slots map[slot]clock.Instant
	// lastWrite is when a reply last brought records.
	lastWrite clock.Instant
}

// addTo asks for leases in a request. Their length weighs the exchanges that renewing costs against the writers' wait.
func (d *leaseDemand) addTo(req *request, now clock.Instant, roundTrip time.Duration) {
	shortest := quietLease
	if now-d.lastWrite < tick {
		shortest = busyLease
	}
	req.lease = min(max(4*roundTrip, shortest), maxLease)
	for s, askedAt := range d.slots {
		req.leaseSlots = append(req.leaseSlots, s)
		if now-askedAt > 2*maxLease {
			delete(d.slots, s)
		}
	}
	if len(req.leaseSlots) > 0 {
		// A write to every table waits on this one slot, so every reader must lease it.
		req.leaseSlots = append(req.leaseSlots, slotAll)
	}
}

// grantLeases publishes the leases of an exchange. They count from when it was sent, which is before the log granted
// them, so they end here no later than writers believe.
func (t *Tracker) grantLeases(e *exchange, length time.Duration) {
	if !e.trusted {
		if e.trustedFrom != 0 {
			t.leases.suspended.Store(true)
		}
		return
	}
	if t.logClock.received-e.sent < readWait/2 {
		t.leases.suspended.Store(false)
	}
	for _, s := range e.req.leaseSlots {
		if s != slotAll && t.view.standing[s].Load() == 0 {
			t.leases.slots[s].ends.Store(int64(e.sent + length))
			t.leases.slots[s].renewAt.Store(int64(e.sent + length*2/3))
		}
	}
}

// SuspendCaching sends reads to the database until the log has answered promptly again.
func (t *Tracker) SuspendCaching() {
	t.WatchFenceUntil(clock.Now() + 2*watchPeriod) // The watch's exchanges are what ends the suspension.
	t.leases.suspended.Store(!t.embedded())        // An embedded database's log always answers.
}

// WatchFenceUntil says that an entry may be used until the given time, so the fence must be watched that long.
func (t *Tracker) WatchFenceUntil(until clock.Instant) { t.leases.watchUntil.Extend(until, slowTick) }
