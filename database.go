package cachedsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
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

// A database is one handle's dealings with one running database. A handle has several only across a restart
// or a failover, or if its connector's hooks choose among them.
type database struct {
	cache *Cache
	// name is the same on a primary and its replicas, unlike id.
	id, name string
	// values has those of the context in which the database was found, for hooks that go by them.
	values context.Context
	// users counts the connections on it and the cache's baseline. The cache's mutex guards it.
	users int

	// The realm, source and poller are set once join is done, under the cache's mutex. From then until the last
	// user leaves, open is set.
	join sync.Once
	open atomic.Bool
	*realm
	source func() catalog.Source
	poller *poll.Poller
	reader catalogReader

	// tie is set if this stands for a replica and its primary. On the replica itself, tied is the latest such
	// database, under the cache's mutex, and following is set under mu.
	tie       *tie
	tied      *database
	following *replica.Follower

	known atomic.Pointer[knownCatalog]
	mu    sync.Mutex
	// reloaded runs ahead of the clock by catalogPace for each recent reload.
	reloaded invalidate.Instant
}

// A knownCatalog is what has been read of the catalog since the generation began.
type knownCatalog struct {
	planner    *plan.Planner
	generation uint64
	expires    invalidate.Instant
}

// enter returns the database of a session just read through link, for the caller to leave.
func (c *Cache) enter(ctx context.Context, s *dialect.Session, link dialect.Link) *database {
	c.mu.Lock()
	db := c.databases[s.Database]
	if db == nil {
		db = &database{cache: c, id: s.Database, values: context.WithoutCancel(ctx)}
		db.reader.db, db.name = db, digest(c.traits.Name, s.Env.Database, s.Env.Home)
		c.databases[db.id] = db
	}
	db.users++
	c.mu.Unlock()

	db.join.Do(func() {
		r := joinRealm(ctx, db, s)
		c.mu.Lock()
		defer c.mu.Unlock()
		defer db.open.Store(true)
		db.realm, db.source, db.poller = r, db.reader.renewed, db.newPoller(r.tracker, s, link)
		for _, old := range c.databases {
			// One DSN leads to one primary.
			if old != db && old.open.Load() && old.name == db.name && c.uniform && !s.Replica && s.Unsafe == "" {
				old.tracker.Superseded()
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

func (c *Cache) leave(db *database) {
	c.mu.Lock()
	db.users--
	last := db.users == 0
	if last && db.tie == nil {
		delete(c.databases, db.id)
		c.faults.Add(db.tracker.Faults())
	}
	c.mu.Unlock()
	switch {
	case !last:
	case db.tie != nil:
		c.leave(db.tie.replica)
	default:
		db.open.Store(false)
		if db.following != nil {
			db.following.Close()
		}
		db.poller.Close()
		leaveRealm(db)
		db.reader.close()
	}
}

// catalog returns what is known of the catalog. While that keeps changing, it may be of an older generation.
func (db *database) catalog(now invalidate.Instant) *knownCatalog {
	known := db.known.Load()
	if known != nil && known.generation == db.tracker.Generation() && now < known.expires {
		return known
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.known.Load() == known && db.reloaded < now+catalogBurst*catalogPace {
		db.reloaded = max(db.reloaded, now) + catalogPace
		warn := func(key, message string) { db.cache.warn(key, message) }
		db.known.Store(&knownCatalog{plan.New(db.source(), warn), db.tracker.Generation(), now + catalogLife})
	}
	return db.known.Load()
}

// dial opens a connection of the cache's own.
func (db *database) dial(ctx context.Context) (*ownConn, error) {
	dialCtx, cancel := context.WithCancel(db.values)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	inner, err := db.cache.inner.Connect(dialCtx)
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
func (db *database) attach(ctx context.Context, own *ownConn) error {
	own.Link = db.cache.link(own.conn)
	s, err := own.Session(ctx)
	if err == nil && s.Database != db.id {
		return errors.New("the database has been restarted or replaced")
	}
	return err
}

func (c *Cache) link(inner driver.Conn) dialect.Link {
	return c.dialect.Link(inner, dialect.Settings{NoHiddenTriggers: c.opts.NoHiddenTriggers})
}
