package cachedsql

import (
	"context"
	"slices"
	"time"

	"github.com/cachedsql/cachedsql/invalidate"
)

// schemaMoved is the reason to start a search again.
const schemaMoved = "schema change"

// quick is the cost below which a result that a write has voided is made again by each process for itself.
const quick = time.Millisecond

// forever bounds the times that callers give, so that sums of them do not overflow.
const forever = 10 * 365 * 24 * time.Hour

var accessReasons = [...]string{
	invalidate.Unavailable:  "log unavailable",
	invalidate.Writing:      "write in progress",
	invalidate.Unprofitable: "table written too often",
}

// A search looks for one entry, a query's or a fragment's, and stores it after a miss. It is the only way to the
// tiers.
type search struct {
	now   invalidate.Instant
	hints hints

	db    *database
	shape *shape
	// identity, subject and key name the entry, and hash covers all three. key is a buffer that is reused.
	identity, subject string
	key               []byte
	hash              uint64
	// kind, if it is set, is the type that a fragment's value must have.
	kind string
	// tables are those that the entry is known to depend on, by the catalog of that generation.
	tables     []invalidate.Tag
	generation uint64
	ttl        time.Duration
	// alone is set if the caller must not wait for another, who may be waiting for its locks. reloadable is set
	// if the entry can be made anew in the background.
	alone, reloadable bool

	// outcome says how the entry was found, and outdated that a write had voided the one last judged.
	outcome  Outcome
	outdated bool
	judged   *entry
	// lastCost is that of an entry that was found and not accepted.
	lastCost time.Duration
	// private keeps the result out of the shared tier.
	private bool
	// deferred is set if the shared tier has been left for a flight's leader to ask.
	deferred bool
	// These are set by claim, for a caller that is to make the entry. stored is called once other processes can
	// have it, or will not.
	stamp  invalidate.Stamp
	flight *flight
	stored func()
}

// find returns an acceptable entry, or else the reason why none must be stored, if there is one.
func (s *search) find(ctx context.Context) (e *entry, bypass string) {
	const rare = "rarely repeated"
	shapes := &s.db.cache.shapes
	s.hints.refresh, s.outdated = min(s.hints.refresh, s.now), false
	if e = s.fromMemory(); e == nil && s.hints.refresh == 0 && !s.shape.wants(shapes, s.hash) {
		return nil, rare
	}
	var key string
	var data []byte
	if e == nil && s.db.cache.shared != nil && s.cheap() && s.db.tracker.Hurry(s.tables, s.now) {
		key, data = s.askShared(ctx) // The two round trips overlap.
	}
	bypass = s.lease(ctx)
	switch {
	case e == nil:
	case bypass == "" && s.accepts(ctx, e):
		if s.outcome = MemoryHit; s.hints.stale > 0 {
			e.currentAt.Store(int64(s.now))
		}
		return e, ""
	case s.hints.stale > 0 && s.tolerates(e, bypass == ""):
		s.outcome = StaleHit
		return e, ""
	case bypass == "" && s.hints.refresh == 0 && !s.shape.wants(shapes, s.hash):
		return nil, rare
	}
	if bypass != "" {
		return nil, bypass
	}
	// Such a query costs no more than asking the store, which the same write has probably voided.
	if s.private = s.outdated && s.kind == "" && s.shape.usualCost() < quick && !s.hints.background; s.private {
		return nil, ""
	}
	// A crowd that all asked the store would slow it just when the lock matters.
	if s.deferred = s.subject != "" && !s.cheap() && s.queues(); s.deferred {
		return nil, ""
	}
	if s.outcome = SharedHit; key == "" {
		key, data = s.askShared(ctx)
	}
	return s.adopt(ctx, key, data), ""
}

// lease makes sure that every write that has shown so far is known.
func (s *search) lease(ctx context.Context) (bypass string) {
	if !s.db.quiet(ctx) {
		return accessReasons[invalidate.Writing]
	}
	if access := s.db.tracker.Lease(ctx, s.tables, s.now); access != invalidate.Granted {
		return accessReasons[access]
	}
	if s.db.tracker.Generation() != s.generation {
		return schemaMoved
	}
	return ""
}

// storeFailed spares the next read a second wait if the store that has stopped answering also has the log.
func (s *search) storeFailed() {
	if s.db.cache.opts.Store == nil {
		s.db.tracker.Suspect()
	}
}

// accepts judges an entry, wherever it came from, under the lease.
func (s *search) accepts(ctx context.Context, e *entry) bool {
	if s.lastCost = e.cost; s.now >= e.expires || s.now-e.born >= s.ttl || e.born < s.hints.refresh || !s.suits(e) {
		return false
	}
	// Only a fragment's entry knows all of its tables.
	tracker := s.db.tracker
	if tables := e.proof.Tables(); len(tables) > len(s.tables) && tracker.Lease(ctx, tables, s.now) != invalidate.Granted {
		return false
	}
	s.outdated, s.judged = !tracker.Valid(&e.proof), e
	return !s.outdated
}

func (s *search) suits(e *entry) bool { return s.kind == "" || e.result.Columns[0].Name == s.kind }

// tolerates reports whether an entry was still right no longer ago than the caller allows.
func (s *search) tolerates(e *entry, leased bool) bool {
	currentAt := invalidate.Instant(e.currentAt.Load())
	if leased && len(e.proof.Tables()) == len(s.tables) && s.db.tracker.Valid(&e.proof) {
		currentAt = min(e.expires, e.born+s.ttl)
	}
	return s.reloadable && !s.alone && s.hints.refresh == 0 && s.suits(e) && s.now-currentAt <= s.hints.stale
}

// claim follows a miss. It returns the entry if another caller was making it. Otherwise this caller is to, and
// must call release afterwards.
func (s *search) claim(ctx context.Context) (e *entry, bypass string) {
	if e = s.takeTurn(ctx); e != nil {
		return e, ""
	}
	var access invalidate.Access
	s.stamp, access = s.db.tracker.Stamp(ctx, s.tables, s.generation)
	if access == invalidate.Granted && s.db.tie != nil {
		return nil, s.db.tie.lagged(ctx, s)
	}
	return nil, accessReasons[access]
}

// release lets those who wait for the caller's entry go on, whether or not it has made one. Again says that
// a failure was the caller's own.
func (s *search) release(again bool) {
	if s.stored != nil {
		s.stored()
	}
	if s.flight != nil {
		s.flight.again = again
		s.db.cache.flights.land(s.hash, s.flight)
	}
	s.stored, s.flight = nil, nil
}

// keepsAnyway reports whether a result is worth storing despite a bypass. It is never valid, but may be stale.
func (s *search) keepsAnyway(bypass string) bool {
	return s.hints.stale > 0 && s.reloadable && !s.alone && bypass != "" && slices.Contains(accessReasons[:], bypass)
}
