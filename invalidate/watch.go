package invalidate

import (
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// This file is the readers' side of the fence. The writers' side is in fence.go.

// A fenceWatcher is a process's share in watching the fence. Whichever process finds the log's watch about to run
// out checks the fence and proposes a new watch, so one check serves them all. The tracker's mutex guards it.
type fenceWatcher struct {
	// watch and epoch are the log's, as of the last exchange.
	watch watch
	epoch uint64
	// checking is closed when the check under way is over. It is nil if there is none.
	checking chan struct{}
	// proposal goes with the next exchange.
	proposal *proposal
	// sawFence says that the last good check found the fence up.
	sawFence bool
	// failing is set from a failed check until the next good one. The database may have restarted meanwhile.
	failing bool
	// retryAt is the earliest time for a check after one that failed.
	retryAt clock.Instant
}

// decideTrust decides whether a reply shows every write that there has been, and records that in the exchange. It
// returns how long the watch lasts, which is how long no write can start behind the fence.
func (t *Tracker) decideTrust(e *exchange, rep *reply) time.Duration {
	if t.embedded() {
		e.trusted = true
		return rep.lease
	}
	w := &t.watcher
	if rep.head.Epoch != w.epoch {
		w.proposal = nil // Its times may be on another server's clock.
	}
	w.watch, w.epoch = rep.watch, rep.head.Epoch
	left := time.Duration(rep.watch.until - rep.now)
	checkDue := left < watchPeriod*7/10 || w.failing
	if checkDue && w.proposal == nil && t.leases.watchUntil.After(t.logClock.received) {
		t.startFenceCheck()
	}
	if from := max(rep.graceEnds, rep.watch.from); rep.now < from {
		e.trustedFrom = t.logClock.instant(from)
	} else {
		e.trusted = left > 0 && !w.failing
	}
	return left
}

// awaitTrust joins exchanges until one is trusted, and reports whether that happened by the deadline. In between it
// checks the fence, which nobody may have been watching.
func (t *Tracker) awaitTrust(ctx context.Context, deadline clock.Instant) bool {
	for {
		e := t.lockAndJoin()
		if !t.awaitExchange(ctx, e, deadline) || e.trustedFrom != 0 {
			return false
		}
		if e.trusted {
			return true
		}
		t.mu.Lock()
		checked := t.startFenceCheck()
		t.mu.Unlock()
		if checked == nil || !t.awaitOrSuspend(ctx, checked, deadline) {
			return false
		}
	}
}

// startFenceCheck starts a check unless one is under way, and returns a channel that is closed at its end. It returns
// nil if there can be no check just now.
func (t *Tracker) startFenceCheck() <-chan struct{} {
	w := &t.watcher
	if w.checking == nil && t.lifetime.Err() == nil && clock.Now() >= w.retryAt {
		w.checking = make(chan struct{})
		asOfNow, epoch := t.logClock, w.epoch
		t.workers.Go(func() { t.checkFence(asOfNow, epoch) })
	}
	return w.checking
}

// checkFence is the goroutine that asks the database about the fence. Its arguments are from when it was started.
func (t *Tracker) checkFence(logClock logClock, epoch uint64) {
	var raised bool
	var sent clock.Instant
	err := t.conn.use(t.lifetime, func(ctx context.Context, locks Locks) (err error) {
		sent = clock.Now()
		raised, err = locks.Raised(ctx)
		return err
	})

	t.mu.Lock()
	defer t.mu.Unlock()
	w := &t.watcher
	if err != nil {
		if !w.failing && t.lifetime.Err() == nil {
			t.config.Logger.Warn("cachedsql: cannot watch the fence, so nothing is cached; check that the database is up and allows this account another connection", "error", err)
		}
		w.failing, w.retryAt = true, clock.Now()+slowTick
		t.faults.Add(1)
		t.leases.suspended.Store(true)
	} else if t.outage.err == nil && w.epoch == epoch {
		t.proposeWatch(raised, logClock.earliest(sent), logClock.latest(clock.Now()))
	}
	close(w.checking)
	w.checking = nil
}

// proposeWatch passes on what a check saw at some moment between the two times. A fence stays up for longer than a
// watch lasts, so checks that leave no gap cannot miss one. After a gap, a new token invalidates all entries.
func (t *Tracker) proposeWatch(raised bool, earliest, latest logTime) {
	w := &t.watcher
	next := w.watch
	next.until = earliest + logTime(watchPeriod)
	gap := latest >= w.watch.until
	if raised || gap || w.failing {
		next.token = newToken()
	}
	if raised {
		next.from = latest + logTime(fenceLinger)
	}
	if raised && !w.sawFence {
		t.config.Logger.Warn("cachedsql: a process is writing behind the fence, so nothing is cached; its own log says why it cannot use Redis")
	} else if !raised && (w.sawFence || w.failing) {
		t.config.Logger.Info("cachedsql: the fence is down; caching resumes")
	}
	w.sawFence, w.failing = raised, false
	w.proposal = &proposal{watch: next, replaces: w.watch.token}
	t.join()
}
