package cachedsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/connection"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/fault"
	"github.com/cachedsql/cachedsql/internal/lookup"
	"github.com/cachedsql/cachedsql/internal/statement"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/store"
)

var errClosed = errors.New("cachedsql: the cache is closed")

// Cache is the cache behind one [sql.DB]. It is safe for concurrent use.
type Cache struct {
	dialect dialect.Dialect
	// scanner is the dialect, if it scans by rules of its own.
	scanner dialect.Scanner
	inner   driver.Connector
	// identity stands for the inner driver's options. It is empty if they are not known.
	identity string
	opts     Options
	faults   *fault.Log
	shapes   usage.Shapes

	// These are made for the first user, under mu.
	source *connection.Source
	tiers  *lookup.Tiers

	mu sync.Mutex
	// users counts the connections and calls that need the cache. It is freed once closed and unused.
	users  int
	closed bool
	// reloads is apart from the user's pool, which a reload must not wait for or use up.
	reloads *sql.DB
}

// From returns the cache behind a handle opened with one of the caching drivers. It reports false for any
// other, and for one with another driver wrapped round ours; keep the [Connector] in that case.
func From(db *sql.DB) (*Cache, bool) {
	d, ok := db.Driver().(*Driver)
	if !ok || d.cache == nil {
		return nil, false
	}
	return d.cache, true
}

func (c *Cache) start() {
	o, traits := &c.opts, c.dialect.Traits()
	c.scanner, _ = c.dialect.(dialect.Scanner)
	h := &backend.Handle{
		Dialect: c.dialect, Traits: traits, Settings: dialect.Settings{NoHiddenTriggers: o.NoHiddenTriggers},
		Inner: c.inner, Identity: c.identity + "\x00" + o.Identity, Uniform: c.identity != "",
		RedisURL: o.RedisURL, Prefix: o.Prefix, Guest: o.Guest, NoPolling: o.NoPolling, Faults: c.faults,
	}
	if !traits.Embedded {
		h.Redis = o.redisClient()
	}
	c.source = connection.NewSource(h, statement.Config{
		Shapes: &c.shapes, Faults: c.faults, Permits: o.permits, Off: o.Mode == ModeOff, BindsLiterals: traits.Rebinds,
	})

	tiers := lookup.Config{MemoryBytes: o.MemoryBytes, SharedKey: c.sharedKey, Faults: c.faults}
	// Entries are shared only if other processes can have the same identity.
	if h.Redis != nil && (h.Uniform || o.Identity != "") {
		if tiers.Store, tiers.Gutter = o.Store, o.Gutter; o.Store == nil {
			tiers.Store, tiers.BesideLog = store.Redis(h.Redis), true
		}
	}
	c.tiers = lookup.New(tiers)
}

func (c *Cache) retain() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	if c.users++; c.source == nil {
		c.start()
	}
	return nil
}

func (c *Cache) release() (err error) {
	c.mu.Lock()
	c.users--
	last := c.closed && c.users == 0
	c.mu.Unlock()
	if !last {
		return nil
	}
	if c.source != nil {
		c.tiers.Close()
		c.source.Close()
		if client := c.source.Redis; client != nil && c.opts.Redis == nil {
			err = client.Close()
		}
	}
	if closer, ok := c.inner.(io.Closer); ok {
		err = errors.Join(err, closer.Close())
	}
	return err
}

func (c *Cache) close() error {
	c.mu.Lock()
	again := c.closed
	if !again {
		c.closed = true
		c.users++
	}
	c.mu.Unlock()
	if again {
		return nil
	}
	if c.tiers != nil {
		c.tiers.StopReloads()
	}
	if c.reloads != nil {
		_ = c.reloads.Close() // It has only read.
	}
	return c.release()
}

func (c *Cache) connect(ctx context.Context) (*conn, error) {
	if err := c.retain(); err != nil {
		return nil, err
	}
	live, err := c.source.Connect(ctx)
	if err != nil {
		_ = c.release() // The dial's error is the one to report.
		return nil, err
	}
	return &conn{cache: c, live: live}, nil
}

// reloadPool is only for reloads, which close waits for.
func (c *Cache) reloadPool() *sql.DB {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reloads == nil {
		// Hiding the Connector's Close keeps this pool from closing the cache.
		c.reloads = sql.OpenDB(struct{ driver.Connector }{&Connector{c}})
		c.reloads.SetConnMaxIdleTime(time.Minute)
	}
	return c.reloads
}

// hold returns the session of a new connection, dialling only if that is not known. The caller must let go.
func (c *Cache) hold(ctx context.Context) (*backend.Session, error) {
	if err := c.retain(); err != nil {
		return nil, err
	}
	s := c.source.Baseline()
	if s != nil {
		return s, nil
	}
	live, err := c.source.Connect(ctx)
	if err == nil {
		_ = live.Close() // It has run none of the user's statements.
		if s = c.source.Baseline(); s != nil {
			return s, nil
		}
		err = errors.New("cachedsql: the session could not be read")
	}
	return nil, errors.Join(err, c.release())
}

func (c *Cache) letGo(db *backend.Database) {
	db.Leave()
	_ = c.release() // An error of closing is for Close to report.
}
