package invalidate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/clock"
)

var errTimeout = errors.New("no answer in time")

// A round is one exchange, shared by all who asked for one before it was sent. The tracker's mutex guards it
// until done is closed. Every method of Tracker in this file needs that mutex, except fly.
type round struct {
	done   chan struct{}
	joined bool
	sent   clock.Instant
	req    request
	opens  []*Write

	// trusted says that the view was complete when the exchange ran. If not, and trustedFrom is set, that is
	// when a grace or the echo of a fence ends.
	trusted     bool
	trustedFrom clock.Instant
	failed      bool
	// records are those of the reply, and epoch that of the view after it.
	records []record
	epoch   uint64
}

func newRound() *round { return &round{done: make(chan struct{})} }

// join returns a round that has not been sent yet, and sees to it that it will be.
func (t *Tracker) join() *round {
	r := t.next
	r.joined = true
	if t.flying == nil {
		t.start()
	}
	return r
}

func (t *Tracker) start() {
	r := t.depart()
	if t.dial != nil {
		go t.fly(r)
		return
	}
	rep, _ := t.log.exchange(t.life, &r.req) // Without locks it cannot fail.
	t.land(r, rep)
}

func (t *Tracker) depart() *round {
	r := t.next
	t.flying, t.next = r, newRound()
	r.sent = clock.Now()
	t.tried = r.sent
	r.req = request{process: t.process, cursor: t.view.cursor, lease: t.leaseLength(r.sent)}
	r.req.retry = t.down != nil
	if r.req.enlist = !t.guest && r.sent-t.enlisted > enlistPace; r.req.enlist {
		t.enlisted = r.sent
	}
	t.declare(&r.req, r.sent)
	t.announce(r)
	r.req.proposal, r.req.expected = t.lookout.proposal, t.lookout.expected
	t.lookout.proposal = nil
	return r
}

// leaseLength weighs the exchanges that renewing costs against the writers' wait.
func (t *Tracker) leaseLength(now clock.Instant) time.Duration {
	least := quietLease
	if now-t.written < tick {
		least = busyLease
	}
	return min(max(4*t.roundTrip, least), maxLease)
}

// fly carries rounds for as long as callers keep joining them.
func (t *Tracker) fly(r *round) {
	for r != nil {
		ctx, cancel := context.WithTimeout(t.life, callLimit)
		rep, err := t.log.exchange(ctx, &r.req)
		cancel()

		t.mu.Lock()
		switch {
		case t.flying != r: // It took too long, and has been failed already.
			if err != nil && t.down != nil {
				t.noteOutage(err)
			}
		case err != nil:
			t.fail(err)
		default:
			t.land(r, rep)
		}
		r = nil
		if t.flying == nil && t.next.joined && t.life.Err() == nil {
			r = t.depart()
		}
		t.mu.Unlock()
	}
}

// land takes in a reply. Records are applied before leases are published, so that a reader under the new
// lease sees them.
func (t *Tracker) land(r *round, rep *reply) {
	before, now := t.anchor, clock.Now()
	t.anchor = anchor{sent: r.sent, received: now, now: rep.now}
	t.measure(before)
	t.noteRecovery(rep)
	if len(rep.records) > 0 {
		t.written = now
	}

	if rep.snapshot != nil && !r.req.enlist {
		t.enlisted = 0 // The log may be a new one.
	}

	fenceless := t.trust(r, rep)
	t.view.apply(rep, r.trusted)
	t.history.note(rep)
	t.grant(r, min(rep.lease, fenceless))
	t.confirm(r, rep)
	r.records, r.epoch, t.flying = rep.records, t.view.epoch.Load(), nil
	close(r.done)
}

// measure learns the round trip, and whether the log's clock has jumped forward, which would make leases
// look over too soon.
func (t *Tracker) measure(before anchor) {
	const slowly = 64
	a := t.anchor
	if took := a.received - a.sent; took < t.roundTrip {
		t.roundTrip = (t.roundTrip + took) / 2
	} else {
		t.roundTrip += (min(took, maxLease) - t.roundTrip) / slowly
	}
	if a.received > t.leapEnds {
		t.leap = 0
	}
	if leap := time.Duration(a.now - before.latest(a.received)); leap > 0 {
		t.leap, t.leapEnds = t.leap+leap, a.received+maxLease
	}
}

// fail ends the round in flight, and the next one, whose callers have waited as long.
func (t *Tracker) fail(err error) {
	t.noteOutage(err)
	t.faults.Add(1)
	t.down = err
	t.paused.Store(true)
	t.dropCloses(t.flying.req.records)
	t.dropCloses(t.closes)
	t.closes = nil
	for _, l := range t.loads {
		t.retire(l)
	}
	for w := range t.writes {
		// The log may be lost too, and the open with it.
		w.logged = false
		t.raise("")
	}
	for _, r := range []*round{t.flying, t.next} {
		r.failed = true
		close(r.done)
	}
	t.flying, t.next = nil, newRound()
}

// noteOutage logs an outage once, and again for each further cause that has a remedy of its own: the first
// error is often a timeout that hides the cause.
func (t *Tracker) noteOutage(err error) {
	advice, specific := t.advise(err)
	if t.life.Err() != nil || t.down != nil && (!specific || slices.Contains(t.advised, advice)) {
		return
	}
	t.advised = append(t.advised, advice)
	t.logger.Warn("cachedsql: "+advice+"; reads go to the database, and writes go behind a fence there", "error", err)
}

func (t *Tracker) advise(err error) (advice string, specific bool) {
	switch {
	case errors.Is(err, errNotOwner):
		return "another process is using this database; set cache_redis in all of them to cache in more than one, with cache_mode=off until all have it", true
	case t.local:
		return "cannot take the owner lock; check that the database is up and allows this account another connection", false
	case redis.IsAuthError(err):
		return "Redis refuses the login; check the user and password in cache_redis", true
	case redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "The user executing the script") || redis.HasErrorPrefix(err, "ACL failure"):
		return "Redis denies a command; the cache needs " + neededCommands, true
	case redis.IsOOMError(err):
		return "Redis is out of memory; raise maxmemory or set maxmemory-policy to volatile-lru", true
	case redis.IsReadOnlyError(err):
		return "the Redis client is talking to a replica; unless a failover is under way, point it at the primary and turn ReplicaOnly off", true
	default:
		return "cannot use the log in Redis; check the server and cache_redis", false
	}
}

func (t *Tracker) noteRecovery(rep *reply) {
	if t.down != nil {
		t.logger.Info("cachedsql: the log is within reach again; caching resumes in a few seconds")
		t.down, t.advised = nil, nil
	}
	if epoch := t.view.cursor.Epoch; epoch != 0 && epoch != rep.head.Epoch && !t.local {
		t.logger.Warn("cachedsql: Redis has lost the log, so all entries are void; caching resumes in a few seconds. Unless Redis was restarted, flushed or failed over, give it more memory")
	}
}
