package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/digest"
	"github.com/cachedsql/cachedsql/internal/poll"
	"github.com/cachedsql/cachedsql/internal/replica"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A database is what one engine knows of one running database. An engine has several only across a restart or a
// failover, or if its connector's hooks choose among them. A database lives for as long as someone holds it.
type database struct {
	engine *Engine
	// id changes with each restart. name does not, and is the same on a primary and its replicas.
	id, name string
	// dialValues has the values of the context in which the database was found, for hooks that go by them.
	dialValues context.Context
	// holders counts the sessions on it. The mutex of the engine's databases guards it.
	holders int

	// The first holder sets the next four, under that same mutex. From then until the last one leaves, open is set.
	setUp         sync.Once
	open          atomic.Bool
	log           *sharedLog
	tracker       *invalidate.Tracker
	poller        *poll.Poller
	catalogSource func() catalog.Source

	reader  catalogReader
	catalog catalogCache
	// mismatchAt is the last Instant at which one of the cache's own connections found another database in its place.
	mismatchAt atomic.Int64

	// binding is set if this stands for a replica together with its primary. On the replica itself, bound is the latest
	// such database, under the mutex of the engine's databases.
	binding *replicaBinding
	bound   *database
	// monitor is made when the database is first found to be a replica.
	monitor     *replica.Monitor
	monitorOnce sync.Once
}

// databases has the databases of one engine.
type databases struct {
	mu   sync.Mutex
	byID map[string]*database
	// baseline is the session of a new connection, if that is known. It holds its database, which keeps the tracker
	// going while the pool is empty.
	baseline *sessionInfo
}

// holdDatabase returns the database of a session that has just been read through link, for the caller to release.
func (e *Engine) holdDatabase(ctx context.Context, s *dialect.Session, link dialect.Link) *database {
	all := &e.databases
	all.mu.Lock()
	db := all.byID[s.Database]
	if db == nil {
		name := digest.Of(e.traits.Name, s.Env.Database, s.Env.Home)
		db = &database{engine: e, id: s.Database, name: name, dialValues: context.WithoutCancel(ctx)}
		db.reader.db = db
		if all.byID == nil {
			all.byID = map[string]*database{}
		}
		all.byID[db.id] = db
	}
	db.holders++
	all.mu.Unlock()

	db.setUp.Do(func() { db.start(ctx, s, link) })
	return db
}

func (db *database) start(ctx context.Context, s *dialect.Session, link dialect.Link) {
	e := db.engine
	log := joinSharedLog(ctx, db, s)

	e.databases.mu.Lock()
	defer e.databases.mu.Unlock()
	db.log = log
	db.tracker = log.tracker
	db.poller = db.newPoller(s, link)
	switch {
	case s.Private:
		db.catalogSource = func() catalog.Source { return link }
	case log.file != nil:
		db.catalogSource = func() catalog.Source { return log.file }
	default:
		db.catalogSource = db.reader.renewed
	}

	// One DSN leads to one primary, so this one has taken the place of any other of the same name.
	isOnlyPrimary := !e.hooked() && !s.Replica && s.Unsafe == ""
	for _, other := range e.databases.byID {
		if isOnlyPrimary && other.open.Load() && other.name == db.name {
			other.tracker.DatabaseReplaced()
		}
	}
	db.open.Store(true)
}

// release gives up a hold on the database. The last holder frees it.
func (db *database) release() {
	e := db.engine
	e.databases.mu.Lock()
	db.holders--
	last := db.holders == 0
	if last && db.binding == nil {
		delete(e.databases.byID, db.id)
		e.faults.Add(db.tracker.Faults())
	}
	e.databases.mu.Unlock()

	switch {
	case !last:
	case db.binding != nil:
		db.binding.replica.release()
	default:
		db.open.Store(false)
		if db.monitor != nil {
			db.monitor.Close()
		}
		db.poller.Close()
		db.log.leave(db)
		db.reader.close()
	}
}

// started returns the databases that have their trackers.
func (all *databases) started() []*database {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(all.byID)), func(db *database) bool { return db.tracker == nil })
}

// holdBaseline returns the session of a new connection, or nil. The caller must release its database.
func (all *databases) holdBaseline() *sessionInfo {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.baseline != nil {
		all.baseline.db.holders++
	}
	return all.baseline
}

// setBaseline replaces the baseline. With nil it only lets go of the old one.
func (all *databases) setBaseline(s *sessionInfo) {
	all.mu.Lock()
	old := all.baseline
	all.baseline = s
	if s != nil {
		s.db.holders++
	}
	all.mu.Unlock()
	if old != nil {
		old.db.release()
	}
}

// holdSession is for work that has no connection. It returns the session of a new one, and dials only if that is not
// known. The caller must call releaseSession.
func (e *Engine) holdSession(ctx context.Context) (*sessionInfo, error) {
	if err := e.retain(); err != nil {
		return nil, err
	}
	if s := e.databases.holdBaseline(); s != nil {
		if !s.databaseInDoubt() {
			return s, nil
		}
		s.db.release()
	}

	c, err := e.Connect(ctx, e.config.Connector.NewTransport())
	if err == nil {
		_ = c.Close() // It has run none of the user's statements.
		if s := e.databases.holdBaseline(); s != nil {
			return s, nil
		}
		err = fmt.Errorf("cachedsql: %w", ErrSessionUnreadable)
	}
	_ = e.release() // The first error is the one to report.
	return nil, err
}

func (e *Engine) releaseSession(db *database) {
	db.release()
	_ = e.release() // An error of closing is for Close to report.
}

// noteMismatch has every session on the database read again. A proxy can keep connections open while the server behind
// it restarts, and they would otherwise go on as if it had not.
func (db *database) noteMismatch() { db.mismatchAt.Store(int64(clock.Now())) }
