package cachedsql

import (
	"context"
	"errors"
	"time"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/replica"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A replica shows neither its primary's locks nor its latest catalog. So a session on one caches only while it is
// tied to a handle on the primary, whose tracker, catalog and poller it then uses. Its keys stay its own.
type tie struct {
	// replica is the database that the session is really on. The tie holds it.
	replica, primary *database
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
func (s *session) seekPrimary() {
	own := s.db
	if s.Unsafe != "" {
		return
	}
	if own.writable.Store(!s.Replica); !s.Replica {
		return
	}
	s.follower = own.follower()
	// A path or a role that was read before the replica had the latest DDL may mean something else by now.
	if status := s.follower.Last(); primaryOf(status) != nil && status.Since < s.read {
		s.db, s.generation = own.cache.tie(own, status.Primary.(*database)), status.Generation
		return
	}
	untied := *s.Session
	untied.Unsafe, s.Session = unsafeReplica, &untied
}

// primaryOf returns the primary's database if it is open and the replica has reached its catalog.
func primaryOf(status *replica.Status) *database {
	primary, _ := status.Primary.(*database)
	if primary == nil || !primary.open.Load() || status.Generation != primary.tracker.Generation() {
		return nil
	}
	return primary
}

// tie trades the caller's hold on a replica for one on the database that stands for it and its primary.
func (c *Cache) tie(own, primary *database) *database {
	c.mu.Lock()
	defer c.mu.Unlock()
	db := own.tied
	if db == nil || db.users == 0 || db.tie.primary != primary {
		db = &database{
			cache: c, id: own.id, values: own.values, tie: &tie{own, primary},
			realm: primary.realm, source: primary.source, poller: primary.poller,
		}
		own.tied = db
	} else {
		own.users-- // That one holds it already.
	}
	db.users++
	return db
}

// followPrimary has the session read again if it is tied and should not be, or the other way round.
func (c *conn) followPrimary(ctx context.Context, now invalidate.Instant) {
	s := c.session
	primary := primaryOf(s.follower.Status(ctx, now))
	if t := s.db.tie; t == nil && (primary != nil || now-s.read > untiedLife) ||
		t != nil && (primary != t.primary || t.replica.writable.Load()) {
		c.unread |= sqltext.Settings
	}
}

// whyUnsafe is Unsafe, made precise for a replica.
func (s *session) whyUnsafe() string {
	if s.follower == nil {
		return s.Unsafe
	}
	return bypassReplica[s.follower.Last().Trouble]
}

// lagged moves a search's stamp back to one that the replica has reached.
func (t *tie) lagged(ctx context.Context, s *search) (bypass string) {
	// An outside write that came before its table's first mark is in no record, so the replica must have it too.
	stamp, ok := t.replica.follower().Stamp(ctx, t.primary, s.stamp, t.primary.poller.Marked(s.tables))
	var proof invalidate.Proof
	if !ok || !s.db.tracker.Prove(&proof, stamp, s.tables, s.tables) || !s.db.tracker.Valid(&proof) {
		s.stamp = invalidate.Stamp{}
		return bypassReplica[replica.Behind]
	}
	s.stamp = stamp
	return ""
}

// wrote follows a write that a replica has accepted. Without Redis it is not in the primary's log.
func (t *tie) wrote() {
	if t.replica.cache.redis == nil {
		ctx, cancel := context.WithTimeout(context.Background(), catalogRest)
		defer cancel()
		_ = t.primary.void(ctx, invalidate.Change{Reach: invalidate.AllRows}) // If the log is down, so are its entries.
	}
}

func (db *database) follower() *replica.Follower {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.following == nil {
		db.following = replica.New(db, db.primaries, func(err error) {
			db.cache.faults.Add(1)
			db.cache.warn("replica", "cannot tell how far the replica has got, so its results are not cached", "error", err)
		})
	}
	return db.following
}

// primaries lists the databases of the process that have the same name and log as this one, and take writes.
func (db *database) primaries() (found []replica.Primary) {
	ours := db.cache
	realmsMu.Lock()
	defer realmsMu.Unlock()
	for _, r := range realms {
		for _, other := range r.members {
			theirs := other.cache
			if r.writable.Load() && other.open.Load() && other.id != db.id && other.name == db.name && !theirs.opts.Guest &&
				theirs.opts.Prefix == ours.opts.Prefix && theirs.opts.RedisURL == ours.opts.RedisURL && (theirs.redis == nil) == (ours.redis == nil) {
				found = append(found, other)
			}
		}
	}
	return found
}

// Server implements replica.Primary.
func (db *database) Server() string { return db.id }

// Stamp implements replica.Primary.
func (db *database) Stamp(ctx context.Context) (stamp invalidate.Stamp, generation uint64, ok bool) {
	access := db.tracker.Lease(ctx, schemaTag, invalidate.Now())
	if generation = db.tracker.Generation(); access == invalidate.Granted {
		stamp, access = db.tracker.Stamp(ctx, nil, generation)
	}
	return stamp, generation, access == invalidate.Granted
}

// Progress implements dialect.Replicator.
func (db *database) Progress(ctx context.Context) (progress dialect.Progress, err error) {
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
