package invalidate

import (
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// A lookout is a process's share in watching the fence. Whichever process finds the log's watch ageing looks
// at the fence and passes on what it saw, so one look serves them all. The tracker's mutex guards it.
type lookout struct {
	// watch and epoch are the log's, as of the last exchange.
	watch watch
	epoch uint64
	// looking is closed when the look under way is over.
	looking chan struct{}
	// proposal goes with the next exchange.
	proposal *watch
	expected uint64
	// blind is set from a failed look until the next good one: the database may have restarted.
	blind, sawFence bool
	// retryAt is the earliest time for a look after one that failed.
	retryAt clock.Instant
}

// trust decides whether a reply shows every write that there has been, and says for how long after the round
// was sent no fenced write can start.
func (t *Tracker) trust(r *round, rep *reply) time.Duration {
	if t.dial == nil {
		r.trusted = true
		return rep.lease
	}
	if rep.head.Epoch != t.lookout.epoch {
		t.lookout.proposal = nil // Its times may be on another server's clock.
	}
	t.lookout.watch, t.lookout.epoch = rep.watch, rep.head.Epoch
	left := time.Duration(rep.watch.until - rep.now)
	if (left < watchPeriod*7/10 || t.lookout.blind) && t.anchor.received < clock.Instant(t.needed.Load()) && t.lookout.proposal == nil {
		t.look()
	}
	if from := max(rep.ready, rep.watch.from); rep.now < from {
		r.trustedFrom = t.anchor.received + time.Duration(from-rep.now)
	} else {
		r.trusted = left > 0 && !t.lookout.blind
	}
	return left
}

// look starts a look at the fence, unless one is under way. It returns nil if there can be none just now.
func (t *Tracker) look() <-chan struct{} {
	if t.lookout.looking != nil {
		return t.lookout.looking
	}
	if t.life.Err() != nil || clock.Now() < t.lookout.retryAt {
		return nil
	}
	done, anchor, epoch := make(chan struct{}), t.anchor, t.lookout.epoch
	t.lookout.looking = done
	t.workers.Go(func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(t.life, callLimit)
		defer cancel()
		var raised bool
		var sent clock.Instant
		err := t.watchLine.use(ctx, func(locks Locks) (err error) {
			sent = clock.Now()
			raised, err = locks.Raised(ctx)
			return err
		})

		t.mu.Lock()
		defer t.mu.Unlock()
		t.lookout.looking = nil
		if err != nil {
			t.blinded(err)
		} else if t.down == nil && t.lookout.epoch == epoch {
			t.report(raised, anchor.earliest(sent), anchor.latest(clock.Now()))
		}
	})
	return done
}

// report proposes a new watch after a look that ran between the two times. A fence stays up for longer than a
// watch lasts, so looks that leave no gap cannot miss one.
func (t *Tracker) report(raised bool, earliest, latest logTime) {
	l := &t.lookout
	next := l.watch
	next.until = earliest + logTime(watchPeriod)
	if raised || latest >= l.watch.until || l.blind {
		next.token = newToken()
	}
	if raised {
		next.from = latest + logTime(fenceEcho)
	}
	if raised && !l.sawFence {
		t.logger.Warn("cachedsql: a process is writing behind the fence, so nothing is cached; its own log says why it cannot use Redis")
	} else if !raised && (l.sawFence || l.blind) {
		t.logger.Info("cachedsql: the fence is down; caching resumes")
	}
	l.proposal, l.expected, l.blind, l.sawFence = &next, l.watch.token, false, raised
	t.join()
}

func (t *Tracker) blinded(err error) {
	if !t.lookout.blind && t.life.Err() == nil {
		t.logger.Warn("cachedsql: cannot watch the fence, so nothing is cached; check that the database is up and allows this account another connection", "error", err)
	}
	t.faults.Add(1)
	t.lookout.blind, t.lookout.retryAt = true, clock.Now()+slowTick
	t.paused.Store(true)
}
