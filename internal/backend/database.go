package backend

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/digest"
	"github.com/cachedsql/cachedsql/internal/plan"
	"github.com/cachedsql/cachedsql/internal/poll"
	"github.com/cachedsql/cachedsql/internal/replica"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// catalogLife bounds how long DDL that went round the driver, and that polling misses, goes unnoticed.
	catalogLife = 30 * time.Second
	// The catalog is read anew at most catalogBurst times in a row, and then once in catalogPace, so that
	// statements that might be DDL do not each cost a reload.
	catalogBurst = 20
	catalogPace  = 100 * time.Millisecond
)

// A Database is one handle's dealings with one running database. A handle has several only across a restart
// or a failover, or if its connector's hooks choose among them.
type Database struct {
	handle *Handle
	// name is the same on a primary and its replicas, unlike ID.
	ID, name string
	// values has those of the context in which the database was found, for hooks that go by them.
	values context.Context
	// users counts the connections on it and the baseline. The handle's mutex guards it.
	users int

	// The realm, source and Poller are set once join is done, under the handle's mutex. From then until the last
	// user leaves, open is set.
	join sync.Once
	open atomic.Bool
	*realm
	source func() catalog.Source
	Poller *poll.Poller
	reader catalogReader

	// tie is set if this stands for a replica and its primary. On the replica itself, tied is the latest such
	// database, under the handle's mutex, and following is set under mu.
	tie       *tie
	tied      *Database
	following *replica.Follower

	known atomic.Pointer[Catalog]
	mu    sync.Mutex
	// reloaded runs ahead of the clock by catalogPace for each recent reload.
	reloaded invalidate.Instant
}

// A Catalog is what has been read of the catalog since the generation began.
type Catalog struct {
	Planner    *plan.Planner
	Generation uint64
	Expires    invalidate.Instant
}

// enter returns the database of a session just read through link, for the caller to leave.
func (h *Handle) enter(ctx context.Context, s *dialect.Session, link dialect.Link) *Database {
	h.mu.Lock()
	db := h.databases[s.Database]
	if db == nil {
		db = &Database{handle: h, ID: s.Database, values: context.WithoutCancel(ctx)}
		db.reader.db, db.name = db, digest.Of(h.Traits.Name, s.Env.Database, s.Env.Home)
		if h.databases == nil {
			h.databases = map[string]*Database{}
		}
		h.databases[db.ID] = db
	}
	db.users++
	h.mu.Unlock()

	db.join.Do(func() {
		r := joinRealm(ctx, db, s)
		h.mu.Lock()
		defer h.mu.Unlock()
		defer db.open.Store(true)
		db.realm, db.source, db.Poller = r, db.reader.renewed, db.newPoller(r.Tracker, s, link)
		for _, old := range h.databases {
			// One DSN leads to one primary.
			if old != db && old.open.Load() && old.name == db.name && h.Uniform && !s.Replica && s.Unsafe == "" {
				old.Tracker.Superseded()
			}
		}
		if s.Private {
			db.source = func() catalog.Source { return link }
		} else if r.file != nil {
			db.source = func() catalog.Source { return r.file }
		}
	})
	return db
}

// Leave gives up a hold on the database. The last user to leave frees it.
func (db *Database) Leave() {
	h := db.handle
	h.mu.Lock()
	db.users--
	last := db.users == 0
	if last && db.tie == nil {
		delete(h.databases, db.ID)
		h.Faults.Add(db.Tracker.Faults())
	}
	h.mu.Unlock()
	switch {
	case !last:
	case db.tie != nil:
		db.tie.replica.Leave()
	default:
		db.open.Store(false)
		if db.following != nil {
			db.following.Close()
		}
		db.Poller.Close()
		leaveRealm(db)
		db.reader.close()
	}
}

// Catalog returns what is known of the catalog. While that keeps changing, it may be of an older generation.
func (db *Database) Catalog(now invalidate.Instant) *Catalog {
	known := db.known.Load()
	if known != nil && known.Generation == db.Tracker.Generation() && now < known.Expires {
		return known
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.known.Load() == known && db.reloaded < now+catalogBurst*catalogPace {
		db.reloaded = max(db.reloaded, now) + catalogPace
		warn := func(key, message string) { db.handle.Faults.Warn(key, message) }
		db.known.Store(&Catalog{plan.New(db.source(), warn), db.Tracker.Generation(), now + catalogLife})
	}
	return db.known.Load()
}

// dial opens a connection of the cache's own.
func (db *Database) dial(ctx context.Context) (*ownConn, error) {
	dialCtx, cancel := context.WithCancel(db.values)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	inner, err := db.handle.Inner.Connect(dialCtx)
	if err != nil {
		return nil, err
	}
	own := &ownConn{conn: inner}
	if err := db.attach(ctx, own); err != nil {
		return nil, errors.Join(err, inner.Close())
	}
	return own, nil
}

// attach gives one of the cache's own connections a new Link, which remembers nothing.
func (db *Database) attach(ctx context.Context, own *ownConn) error {
	own.Link = db.handle.Link(own.conn)
	s, err := own.Session(ctx)
	if err == nil && s.Database != db.ID {
		return errors.New("the database has been restarted or replaced")
	}
	return err
}

// Locks looks on a new connection, since an error on the tracker's own would cost it the owner lock.
func (db *Database) Locks(ctx context.Context) (fence, owned bool, err error) {
	own, err := db.dial(ctx)
	if err != nil {
		return false, false, err
	}
	fence, err = own.Raised(ctx)
	if owners, ok := own.Link.(dialect.Owners); ok && err == nil {
		owned, err = owners.Owned(ctx)
	}
	return fence, owned, errors.Join(err, own.Release(ctx))
}
