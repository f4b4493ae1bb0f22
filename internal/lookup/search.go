package lookup

import (
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// SchemaMoved is the reason to start a search again.
const SchemaMoved = "schema change"

// Forever bounds the times that callers give, so that sums of them do not overflow.
const Forever = 10 * 365 * 24 * time.Hour

// A Search looks for one entry, and stores it after a miss. The caller sets the fields before Outcome, and then:
//
//  1. Find looks in memory.
//  2. Claim waits for whoever is making the entry, or looks in the shared tier, or else takes a stamp.
//  3. Keep stores what the caller has made since.
//  4. Release follows any Claim.
//
// Each of the first two ends the search if it returns an entry or a reason to bypass.
type Search struct {
	// Now is from just after the caller's call began.
	Now   invalidate.Instant
	Hints Hints

	Tiers *Tiers
	DB    *backend.Database
	Shape *usage.Shape
	// Identity, Query and Key name the entry, and Hash covers all three. Query is empty for a fragment. The
	// caller may reuse Key's memory afterwards.
	Identity, Query string
	Key             []byte
	Hash            uint64
	// Kind, if it is set, is the type that a fragment must have.
	Kind string
	// Tables are those that the entry is known to depend on, for a query by the catalog of that Generation.
	Tables     []invalidate.Tag
	Generation uint64
	TTL        time.Duration
	// Alone is set if the caller must not wait for another, who may be waiting for its locks. Reloadable is set
	// if the entry can be made anew in the background.
	Alone, Reloadable bool

	// Outcome says how the entry was found.
	Outcome usage.Counter
	progress
}

// progress is what a Search has learnt since Find.
type progress struct {
	// refused is the answer to the request for a lease, once that has been made.
	leased  bool
	refused string
	// voided is the entry last judged, if a write had voided it. lastCost is that of the last one looked at.
	voided   *Entry
	lastCost time.Duration
	// private keeps the search away from the shared tier.
	private bool

	// These are for a caller that is to make the entry. stored is called once other processes can have it, or
	// will not.
	stamp  invalidate.Stamp
	flight *flight
	stored func()
}

// Find returns an entry from memory, or else the reason why none must be stored, if there is one.
func (s *Search) Find(ctx context.Context) (_ *Entry, bypass string) {
	const rare = "rarely repeated"
	s.Hints.Refresh, s.progress = min(s.Hints.Refresh, s.Now), progress{}
	switch e := s.fromMemory(); {
	case e == nil:
	case s.lease(ctx) == "" && s.accepts(ctx, e):
		if s.Outcome = usage.MemoryHit; s.Hints.Stale > 0 {
			e.currentAt.Store(int64(s.Now))
		}
		return e, ""
	case s.Hints.Stale > 0 && s.tolerates(e):
		s.Outcome = usage.StaleHit
		return e, ""
	case s.refused != "":
		return nil, s.unlessStale(s.refused)
	}
	if s.Hints.Refresh == 0 && !s.Shape.Wants(s.Hash) {
		return nil, rare
	}
	s.private = s.voided != nil && s.refillsAlone()
	return nil, ""
}

// Claim returns an entry that another caller or process has made. If it returns nothing, this caller is to make it.
func (s *Search) Claim(ctx context.Context) (_ *Entry, bypass string) {
	// Where the lease takes a round trip, the one to the shared tier overlaps with it.
	if underWay := !s.leased && s.DB.Tracker.Hurry(s.Tables, s.Now); !underWay {
		s.lease(ctx)
	}
	if s.refused == "" {
		if e := s.takeTurn(ctx); e != nil {
			return e, ""
		}
	}
	if bypass = s.lease(ctx); bypass == "" {
		var last *invalidate.Proof
		if s.voided != nil {
			last = &s.voided.proof
		}
		s.stamp, bypass = s.DB.Stamp(ctx, s.Tables, last, s.Generation)
	}
	return nil, s.unlessStale(bypass)
}

// Peek is Find and Claim for a caller that will not make the entry, and does not wait for anyone who does.
func (s *Search) Peek(ctx context.Context) (e *Entry, bypass string) {
	if e, bypass = s.Find(ctx); e != nil || bypass != "" {
		return e, bypass
	}
	if s.lease(ctx) != "" {
		return nil, s.refused
	}
	return s.fromShared(ctx), ""
}

// Release lets those who wait for the caller's entry go on, whether or not it has made one. Again says that
// a failure was the caller's own.
func (s *Search) Release(again bool) {
	if s.stored != nil {
		s.stored()
	}
	if s.flight != nil {
		s.flight.again = again
		s.Tiers.flights.land(s.Hash, s.flight)
	}
	s.stored, s.flight = nil, nil
}

// Missed charges a miss to the write that caused it, if one did.
func (s *Search) Missed() {
	if e := s.voided; e != nil {
		s.Shape.Voided(e.proof.Tags(), e.born)
	}
}

// StillValid judges an entry under a lease that is taken now, and so knows of every write that has shown so far.
func (s *Search) StillValid(ctx context.Context, e *Entry) bool {
	s.Now, s.leased = invalidate.Now(), false
	return s.lease(ctx) == "" && s.DB.Tracker.Valid(&e.proof)
}

func (s *Search) forFragment() bool { return s.Query == "" }

// lease makes sure that every write that showed before the call began is known.
func (s *Search) lease(ctx context.Context) (bypass string) {
	if s.leased {
		return s.refused
	}
	s.leased, s.refused = true, s.DB.Lease(ctx, s.Tables, s.Now)
	if generation := s.DB.Tracker.Generation(); s.forFragment() {
		s.Generation = generation
	} else if s.refused == "" && generation != s.Generation {
		s.refused = SchemaMoved
	}
	return s.refused
}

// accepts judges an entry, wherever it came from, once the search has its lease.
func (s *Search) accepts(ctx context.Context, e *Entry) bool {
	if s.lastCost = e.cost; s.Now >= s.endOf(e) || e.born < s.Hints.Refresh || !s.suits(e) {
		return false
	}
	// Only a fragment's entry knows all of its tables.
	tracker := s.DB.Tracker
	if tables := e.proof.Tables(); len(tables) > len(s.Tables) && tracker.Lease(ctx, tables, s.Now) != invalidate.Granted {
		return false
	}
	if !tracker.Valid(&e.proof) {
		s.voided = e
		return false
	}
	return true
}

// endOf returns when an entry is too old for the caller. A fragment lasts as long as its maker said.
func (s *Search) endOf(e *Entry) invalidate.Instant {
	if s.forFragment() || e.expires-e.born <= s.TTL {
		return e.expires
	}
	return e.born + s.TTL
}

func (s *Search) suits(e *Entry) bool { return s.Kind == "" || e.Result.Columns[0].Name == s.Kind }

// tolerates reports whether an entry was still right no longer ago than the caller allows.
func (s *Search) tolerates(e *Entry) bool {
	currentAt := invalidate.Instant(e.currentAt.Load())
	if s.refused == "" && len(e.proof.Tables()) == len(s.Tables) && s.DB.Tracker.Valid(&e.proof) {
		currentAt = s.endOf(e)
	}
	return s.Reloadable && !s.Alone && s.Hints.Refresh == 0 && s.suits(e) && s.Now-currentAt <= s.Hints.Stale
}

// unlessStale drops a reason to bypass if the result is worth storing anyway. It has no stamp and is never valid,
// but may be served as stale.
func (s *Search) unlessStale(bypass string) string {
	if s.Hints.Stale > 0 && s.Reloadable && !s.Alone && backend.Passing(bypass) {
		return ""
	}
	return bypass
}
