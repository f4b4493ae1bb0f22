package backend

import (
	"context"
	"errors"
	"time"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/replica"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A replica shows neither its primary's locks nor its latest catalog. So a session on one caches only while it is
// tied to a handle on the primary, whose tracker, catalog and poller it then uses. Its keys stay its own.
type tie struct {
	// replica is the database that the session is really on. The tie holds it.
	replica, primary *Database
}

const (
	unsafeReplica = "replica"
	// untiedLife is how long a session that is not tied goes unread, and so a promotion unnoticed.
	untiedLife = 5 * time.Second
)

var bypassReplica = [...]string{
	replica.Behind:    "replica behind",
	replica.NoPrimary: "replica without a primary",
	replica.Unmatched: "replica does not match",
	replica.Unknown:   "replica position unknown",
}

// seekPrimary ties a session that has just been read to its primary, if it is on a replica and that is safe.
func (s *Session) seekPrimary() {
	own := s.DB
	if s.Unsafe != "" {
		return
	}
	if own.writable.Store(!s.Replica); !s.Replica {
		return
	}
	s.follower = own.follower()
	// A path or a role that was read before the replica had the latest DDL may mean something else by now.
	status := s.follower.Last()
	if primary := primaryOf(status); primary != nil && status.Since < s.read {
		s.DB, s.Generation = own.handle.tie(own, primary), status.Generation
		return
	}
	untied := *s.Session
	untied.Unsafe, s.Session = unsafeReplica, &untied
}

// primaryOf returns the primary's database if it is open and the replica has reached its catalog.
func primaryOf(status *replica.Status) *Database {
	primary, _ := status.Primary.(*Database)
	if primary == nil || !primary.open.Load() || status.Generation != primary.Tracker.Generation() {
		return nil
	}
	return primary
}

// tie trades the caller's hold on a replica for one on the database that stands for it and its primary.
func (h *Handle) tie(own, primary *Database) *Database {
	h.mu.Lock()
	defer h.mu.Unlock()
	db := own.tied
	if db == nil || db.users == 0 || db.tie.primary != primary {
		db = &Database{
			handle: h, ID: own.ID, values: own.values, tie: &tie{own, primary},
			realm: primary.realm, source: primary.source, Poller: primary.Poller,
		}
		own.tied = db
	} else {
		own.users-- // That one holds it already.
	}
	db.users++
	return db
}

// Mistied reports whether the session is on a replica and must be read again, because it is tied and should not be,
// or the other way round.
func (s *Session) Mistied(ctx context.Context, now invalidate.Instant) bool {
	return s.follower != nil && s.mistied(primaryOf(s.follower.Status(ctx, now)), now)
}

func (s *Session) mistied(primary *Database, now invalidate.Instant) bool {
	if t := s.DB.tie; t != nil {
		return primary != t.primary || t.replica.writable.Load()
	}
	return primary != nil || now-s.read > untiedLife
}

// UnsafeForFragments is Unsafe for the values of Fetch, whose stamps cannot be held back as a query's are.
func (s *Session) UnsafeForFragments() string {
	if s.DB.tie != nil {
		return unsafeReplica
	}
	return string(s.Unsafe)
}

// WhyUnsafe is Unsafe, made precise for a replica.
func (s *Session) WhyUnsafe() string {
	if s.follower == nil {
		return string(s.Unsafe)
	}
	return bypassReplica[s.follower.Last().Trouble]
}

// lagged moves a stamp back to one that the replica has reached.
func (t *tie) lagged(ctx context.Context, tables []invalidate.Tag, current invalidate.Stamp) (_ invalidate.Stamp, bypass string) {
	// An outside write that came before its table's first mark is in no record, so the replica must have it too.
	stamp, ok := t.replica.follower().Stamp(ctx, t.primary, current, t.primary.Poller.Marked(tables))
	var proof invalidate.Proof
	if tracker := t.primary.Tracker; !ok || !tracker.Prove(&proof, stamp, tables, tables) || !tracker.Valid(&proof) {
		return invalidate.Stamp{}, bypassReplica[replica.Behind]
	}
	return stamp, ""
}

// wrote follows a write that a replica has accepted. Without Redis it is not in the primary's log.
func (t *tie) wrote() {
	if t.replica.handle.Redis == nil {
		ctx, cancel := context.WithTimeout(context.Background(), catalogRest)
		defer cancel()
		_ = t.primary.Tracker.Void(ctx, invalidate.Change{Reach: invalidate.AllRows}) // If the log is down, so are its entries.
	}
}

func (db *Database) follower() *replica.Follower {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.following == nil {
		db.following = replica.New(db, db.primaries, func(err error) {
			db.handle.Faults.Report("replica", "cannot tell how far the replica has got, so its results are not cached", "error", err)
		})
	}
	return db.following
}

// primaries lists the databases of the process that have the same name and log as this one, and take writes.
func (db *Database) primaries() (found []replica.Primary) {
	ours := db.handle
	realmsMu.Lock()
	defer realmsMu.Unlock()
	for _, r := range realms {
		for _, other := range r.members {
			theirs := other.handle
			if r.writable.Load() && other.open.Load() && other.ID != db.ID && other.name == db.name && !theirs.Guest &&
				theirs.Prefix == ours.Prefix && theirs.RedisURL == ours.RedisURL && (theirs.Redis == nil) == (ours.Redis == nil) {
				found = append(found, other)
			}
		}
	}
	return found
}

// Server implements replica.Primary.
func (db *Database) Server() string { return db.ID }

// Sample implements replica.Primary.
func (db *Database) Sample(ctx context.Context) (stamp invalidate.Stamp, generation uint64, ok bool) {
	leased := db.LeaseSchema(ctx, invalidate.Now())
	if generation = db.Tracker.Generation(); !leased {
		return stamp, generation, false
	}
	stamp, access := db.Tracker.Stamp(ctx, nil, nil, generation)
	return stamp, generation, access == invalidate.Granted
}

// Progress implements dialect.Replicator.
func (db *Database) Progress(ctx context.Context) (progress dialect.Progress, err error) {
	err = db.reader.use(ctx, func(ctx context.Context) (err error) {
		replicator, ok := db.reader.own.Link.(dialect.Replicator)
		if !ok {
			return errors.ErrUnsupported
		}
		progress, err = replicator.Progress(ctx)
		return err
	})
	return progress, err
}
