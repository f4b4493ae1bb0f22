package invalidate

import (
	"context"
	"slices"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// An exchangeQueue lets a process have one exchange with the log in flight at a time. Callers who need one
// meanwhile all share the next, so the load on Redis does not grow with theirs. The tracker's mutex guards it.
type exchangeQueue struct {
	// current is in flight, or nil. next has not been sent, and is never nil.
	current, next *exchange
	// lastSent is when the last exchange was sent, whatever came of it.
	lastSent clock.Instant
	// lastRegistered is when the process last asked to be counted.
	lastRegistered clock.Instant
}

// An exchange is one request to the log and its outcome. The tracker's mutex guards it until done is closed, and
// after that it does not change.
type exchange struct {
	done chan struct{}
	// wanted is set once somebody needs the exchange to be sent.
	wanted bool
	sent   clock.Instant
	req    request
	// opens has the writes whose open records are in the request.
	opens []*Write

	failed bool
	// trusted says that the view knew of every write when the exchange ran. If not, and trustedFrom is set, the log
	// is in a grace period or a fence was seen, and no exchange will be trusted before that time.
	trusted     bool
	trustedFrom clock.Instant
	// records are those of the reply, and epoch is the view's after it.
	records []record
	epoch   uint64
}

func newExchange() *exchange { return &exchange{done: make(chan struct{})} }

// join returns an exchange that had not been sent before the call, and sees to it that it will be.
func (t *Tracker) join() *exchange {
	e := t.exchanges.next
	e.wanted = true
	if t.exchanges.current != nil {
		return e // sendExchanges takes it up when the current one is over.
	}
	t.beginExchange()
	if t.embedded() {
		rep, _ := t.log.exchange(t.lifetime, &e.req) // Without locks it cannot fail or block.
		t.completeExchange(e, rep)
	} else {
		go t.sendExchanges(e)
	}
	return e
}

// lockAndJoin is join for a caller that does not hold the mutex.
func (t *Tracker) lockAndJoin() *exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.join()
}

// beginExchange makes the next exchange the current one, and has each part of the tracker add to its request.
func (t *Tracker) beginExchange() *exchange {
	q, now := &t.exchanges, clock.Now()
	e := q.next
	q.current, q.next = e, newExchange()
	e.sent, q.lastSent = now, now
	e.req = request{process: t.process, cursor: t.view.cursor, retry: t.outage.err != nil}
	if !t.config.Guest && now-q.lastRegistered > registerEvery {
		e.req.register = true
		q.lastRegistered = now
	}
	t.demand.addTo(&e.req, now, t.logClock.roundTrip)
	t.writes.addTo(e)
	e.req.proposal, t.watcher.proposal = t.watcher.proposal, nil
	return e
}

// sendExchanges is the goroutine that sends e, and then each following exchange for as long as one is wanted.
func (t *Tracker) sendExchanges(e *exchange) {
	for e != nil {
		ctx, cancel := context.WithTimeout(t.lifetime, callLimit)
		rep, err := t.log.exchange(ctx, &e.req)
		cancel()

		t.mu.Lock()
		switch {
		case t.exchanges.current != e:
			// It took too long, and the ticker has failed it. Its own error may still name the cause.
			if err != nil && t.outage.err != nil {
				t.logOutage(err)
			}
		case err != nil:
			t.failExchange(err)
		default:
			t.completeExchange(e, rep)
		}
		e = nil
		if t.exchanges.current == nil && t.exchanges.next.wanted && t.lifetime.Err() == nil {
			e = t.beginExchange()
		}
		t.mu.Unlock()
	}
}

// completeExchange hands a reply to each part of the tracker, and wakes those who wait for it.
func (t *Tracker) completeExchange(e *exchange, rep *reply) {
	t.logClock.update(e.sent, clock.Now(), rep.now)
	t.endOutage(rep)
	if len(rep.records) > 0 {
		t.demand.lastWrite = t.logClock.received
	}
	if rep.snapshot != nil && !e.req.register {
		t.exchanges.lastRegistered = 0 // The log may be a new one, which has not counted this process.
	}

	// The view must have the records before the leases are published, so that a read under a new lease sees them.
	watchLeft := t.decideTrust(e, rep)
	t.view.apply(rep, e.trusted)
	t.history.apply(rep)
	t.grantLeases(e, min(rep.lease, watchLeft))
	t.confirmOpens(e, rep)
	t.noteReadsElsewhere(rep)
	t.reconcileOpens(rep.now)

	e.records, e.epoch = rep.records, t.view.epoch.Load()
	t.exchanges.current = nil
	close(e.done)
}

// failExchange begins or continues an outage. It fails the next exchange along with the current one, because its
// callers have waited as long.
func (t *Tracker) failExchange(err error) {
	q := &t.exchanges
	t.logOutage(err)
	t.outage.err = err
	t.faults.Add(1)
	t.leases.suspended.Store(true)
	t.writes.dropCloses(slices.Concat(q.current.req.records, t.writes.closes)...)
	t.writes.closes = nil
	t.retireAllStanding()
	for _, w := range t.writes.open {
		// The log may be lost too, and the open with it, so the fence must cover the write.
		w.logged = false
		t.raiseFence(ownSchema)
	}
	for _, e := range []*exchange{q.current, q.next} {
		e.failed = true
		close(e.done)
	}
	q.current, q.next = nil, newExchange()
}

// awaitExchange reports whether the exchange has succeeded by the deadline.
func (t *Tracker) awaitExchange(ctx context.Context, e *exchange, deadline clock.Instant) bool {
	return t.awaitOrSuspend(ctx, e.done, deadline) && !e.failed
}

// awaitOrSuspend reports whether done is closed by the deadline. If that passes, later reads do not wait at all.
func (t *Tracker) awaitOrSuspend(ctx context.Context, done <-chan struct{}, deadline clock.Instant) bool {
	inTime := clock.Wait(ctx, done, deadline)
	if !inTime && ctx.Err() == nil {
		t.SuspendCaching()
	}
	return inTime
}

// awaitChosen waits briefly for the exchange that choose returns, and reports whether there was one and it has
// ended. It calls choose under the mutex.
func (t *Tracker) awaitChosen(ctx context.Context, choose func() *exchange) bool {
	if t.leases.suspended.Load() {
		return false
	}
	t.mu.Lock()
	e := choose()
	if e == t.exchanges.next {
		t.join()
	}
	t.mu.Unlock()
	return e != nil && t.awaitOrSuspend(ctx, e.done, clock.Now()+readWait)
}
