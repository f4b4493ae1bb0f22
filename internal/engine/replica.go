package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/replica"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A replica shows neither its primary's locks nor its latest catalog. So a session on one caches only while it is
// bound to a database that another engine in the process has on the primary. It then uses that one's tracker, catalog
// and poller. Its keys stay its own.
type replicaBinding struct {
	// replica is the database that the session is really on. The binding holds it.
	replica, primary *database
}

// unboundLife is how long a session that is not bound goes unread, and so how long a promotion goes unnoticed.
const unboundLife = 5 * time.Second

// bindToPrimary is for a session that has just been read. If that is on a replica, it is either bound or made unsafe.
func (s *sessionInfo) bindToPrimary() {
	if s.Unsafe != bypass.None {
		return
	}
	s.db.log.writable.Store(!s.Replica)
	if !s.Replica {
		return
	}
	s.monitor = s.db.replicaMonitor()
	// A path or a role that was read before the replica had the latest DDL may mean something else by now.
	status := s.monitor.Last()
	if primary := usablePrimary(status); primary != nil && status.Since < s.readAt {
		s.db = s.db.bind(primary)
		s.generation = status.Generation
		return
	}
	unbound := *s.Session
	unbound.Unsafe = bypass.Replica
	s.Session = &unbound
}

// usablePrimary returns the primary's database if it is open and the replica has reached its catalog.
func usablePrimary(status *replica.Status) *database {
	primary, _ := status.Primary.(*database)
	if primary == nil || !primary.open.Load() || status.Generation != primary.tracker.Generation() {
		return nil
	}
	return primary
}

// bind trades the caller's hold on a replica for one on the database that stands for it and its primary.
func (db *database) bind(primary *database) *database {
	all := &db.engine.databases
	all.mu.Lock()
	defer all.mu.Unlock()
	if db.bound != nil && db.bound.holders > 0 && db.bound.binding.primary == primary {
		db.holders-- // The binding holds the replica already.
	} else {
		db.bound = &database{
			engine: db.engine, id: db.id, dialValues: db.dialValues, binding: &replicaBinding{db, primary},
			log: primary.log, tracker: primary.tracker, poller: primary.poller, catalogSource: primary.catalogSource,
		}
	}
	db.bound.holders++
	return db.bound
}

// replicaBindingStale reports whether the session is on a replica and must be read again, because it is bound and
// should not be, or the other way round.
func (s *sessionInfo) replicaBindingStale(ctx context.Context, now clock.Instant) bool {
	if s.monitor == nil {
		return false
	}
	primary := usablePrimary(s.monitor.Status(ctx, now))
	if binding := s.db.binding; binding != nil {
		promoted := binding.replica.log.writable.Load()
		return promoted || primary != binding.primary
	}
	return primary != nil || now-s.readAt > unboundLife
}

// bypassReason says why an unsafe session is so. For a replica that changes from moment to moment.
func (s *sessionInfo) bypassReason() bypass.Reason {
	if s.monitor == nil || s.Unsafe == bypass.None {
		return s.Unsafe
	}
	return cmp.Or(s.monitor.Last().Reason, bypass.ReplicaBehind)
}

// replicatedStamp moves a stamp back to one that the replica has reached.
func (b *replicaBinding) replicatedStamp(ctx context.Context, tables []invalidate.Tag, current invalidate.Stamp) (invalidate.Stamp, bypass.Reason) {
	// An outside write from before its table was first polled is in no record, so the replica must have that too.
	polledSince := b.primary.poller.WatchedSince(tables)
	stamp, ok := b.replica.replicaMonitor().Stamp(ctx, b.primary, current, polledSince)
	tracker := b.primary.tracker
	var dependencies invalidate.Dependencies
	if !ok || !tracker.Track(&dependencies, stamp, tables, tables) || !tracker.Valid(&dependencies) {
		return invalidate.Stamp{}, bypass.ReplicaBehind
	}
	return stamp, bypass.None
}

// invalidatePrimary follows a write that a replica has accepted. Without Redis that is not in the primary's log.
func (b *replicaBinding) invalidatePrimary() {
	if b.replica.engine.redis != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// This fails only if the log is down, and no entry is served then.
	_ = b.primary.tracker.Invalidate(ctx, invalidate.Change{Extent: invalidate.AllRows})
}

func (db *database) replicaMonitor() *replica.Monitor {
	db.monitorOnce.Do(func() {
		db.monitor = replica.New(db, db.possiblePrimaries, func(err error) {
			db.engine.faults.Report("replica", "cannot tell how far the replica has got, so its results are not cached", "error", err)
		})
	})
	return db.monitor
}

// possiblePrimaries lists the databases of the process that have the same name and log as this one, and take writes.
func (db *database) possiblePrimaries() (found []replica.Primary) {
	sharedLogsMu.Lock()
	defer sharedLogsMu.Unlock()
	for _, log := range sharedLogs {
		for _, other := range log.members {
			usable := log.writable.Load() && other.open.Load() && !other.engine.config.Guest
			if usable && other.id != db.id && other.name == db.name && db.engine.sameLogOptions(other.engine) {
				found = append(found, other)
			}
		}
	}
	return found
}

func (e *Engine) sameLogOptions(other *Engine) bool {
	return e.config.Prefix == other.config.Prefix && e.config.RedisURL == other.config.RedisURL &&
		(e.redis == nil) == (other.redis == nil)
}

// Server implements replica.Primary.
func (db *database) Server() string { return db.id }

// Sample implements replica.Primary.
func (db *database) Sample(ctx context.Context) (stamp invalidate.Stamp, generation uint64, ok bool) {
	leased := db.leaseSchema(ctx, clock.Now())
	generation = db.tracker.Generation()
	if !leased {
		return stamp, generation, false
	}
	stamp, access := db.tracker.Stamp(ctx, nil, nil, generation)
	return stamp, generation, access == invalidate.Granted
}

// Progress implements dialect.Replicator.
func (db *database) Progress(ctx context.Context) (dialect.Progress, error) {
	return ask(ctx, &db.reader, func(ctx context.Context, link dialect.Link) (dialect.Progress, error) {
		replicator, ok := link.(dialect.Replicator)
		if !ok {
			return nil, errors.ErrUnsupported
		}
		return replicator.Progress(ctx)
	})
}
