package cachedsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/tier"
	"github.com/cachedsql/cachedsql/store"
)

var errClosed = errors.New("cachedsql: the cache is closed")

// Cache is the cache behind one [sql.DB]. It is safe for concurrent use.
type Cache struct {
	dialect dialect.Dialect
	traits  dialect.Traits
	inner   driver.Connector
	opts    Options
	// identity stands for the inner driver's options in every key.
	identity string
	// uniform says that all new connections are alike, so that one need not be dialled to know its state.
	// sharing says that other processes can have the same identity.
	uniform, sharing bool

	// baseline is the session of a new connection, and checker the inner driver's way with arguments.
	baseline atomic.Pointer[session]
	checker  atomic.Pointer[driver.NamedValueChecker]
	// scout is held by the connection that is finding out the baseline.
	scout chan struct{}

	shapes   shapes
	culprits culprits
	flights  flights
	reloader reloader
	// faults counts those of the catalog, of shared entries and of databases that have been let go.
	faults atomic.Uint64
	// writeWait is the time that writes have spent being opened.
	writeWait atomic.Int64

	// These are made for the first connection. memory and shared may stay nil.
	statements *tier.Memory[*statement]
	memory     *tier.Memory[*entry]
	shared     *tier.Shared
	redis      redis.UniversalClient

	mu sync.Mutex
	// users counts the connections and calls that need the cache. It is freed once closed and unused.
	users     int
	closed    bool
	databases map[string]*database
	warned    map[string]bool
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

func newCache(d dialect.Dialect, inner driver.Connector, identity string, opts Options) *Cache {
	return &Cache{
		dialect: d, traits: d.Traits(), inner: inner, opts: opts, identity: identity + "\x00" + opts.Identity,
		uniform: identity != "", sharing: identity != "" || opts.Identity != "",
		databases: map[string]*database{}, warned: map[string]bool{}, scout: make(chan struct{}, 1),
	}
}

func (c *Cache) connect(ctx context.Context) (*conn, error) {
	if err := c.retain(); err != nil {
		return nil, err
	}
	cn := &conn{cache: c, tx: transaction{status: dialect.TxIdle}, suspect: !c.uniform}
	if err := cn.assumeOrDial(ctx); err != nil {
		_ = cn.Close() // The dial's error is the one to report.
		return nil, err
	}
	return cn, nil
}

func (c *Cache) retain() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	c.users++
	if c.statements == nil {
		c.start()
	}
	return nil
}

func (c *Cache) start() {
	c.statements = tier.NewMemory(statementBytes, (*statement).size, (*statement).life)
	if c.opts.MemoryBytes > 0 {
		c.memory = tier.NewMemory(c.opts.MemoryBytes, (*entry).size, (*entry).life)
	}
	if c.traits.Embedded {
		return
	}
	if c.redis = c.opts.Redis; c.opts.RedisURL != "" {
		newClient, _ := parseRedisURL(c.opts.RedisURL) // The options have been checked.
		c.redis = newClient()
	}
	if c.redis != nil && c.sharing {
		entries := c.opts.Store
		if entries == nil {
			entries = store.Redis(c.redis)
		}
		c.shared = tier.NewShared(entries, c.opts.Gutter, c.storeChanged)
	}
}

func (c *Cache) storeChanged(node string, err error) {
	if err == nil {
		c.opts.Logger.Info("cachedsql: shared entries are within reach again", "node", node)
		return
	}
	c.opts.Logger.Warn("cachedsql: cannot read shared entries, so misses go to the gutter or the database; check the store", "node", node, "error", err)
}

func (c *Cache) release() error {
	c.mu.Lock()
	c.users--
	last := c.closed && c.users == 0
	c.mu.Unlock()
	if !last {
		return nil
	}

	if s := c.baseline.Swap(nil); s != nil {
		c.leave(s.db)
	}
	var err error
	if c.statements != nil {
		c.statements.Close()
	}
	if c.memory != nil {
		c.memory.Close()
	}
	if c.shared != nil {
		c.shared.Close()
	}
	if c.redis != nil && c.opts.Redis == nil {
		err = c.redis.Close()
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
	c.reloader.close()
	return c.release()
}

// warn logs a message the first time that its key comes up.
func (c *Cache) warn(key, message string, args ...any) {
	const most = 1024
	c.mu.Lock()
	first := !c.warned[key] && len(c.warned) < most
	if first {
		c.warned[key] = true
	}
	c.mu.Unlock()
	if first {
		c.opts.Logger.Warn("cachedsql: "+message, args...)
	}
}

// hold returns the session of a new connection, dialling only if that is not known. The caller must let go.
func (c *Cache) hold(ctx context.Context) (*session, error) {
	if err := c.retain(); err != nil {
		return nil, err
	}
	s := c.holdBaseline()
	if s != nil {
		return s, nil
	}
	cn, err := c.connect(ctx)
	if err == nil {
		_ = cn.Close() // It has run none of the user's statements.
		if s = c.holdBaseline(); s != nil {
			return s, nil
		}
		err = errors.New("cachedsql: the session could not be read")
	}
	return nil, errors.Join(err, c.release())
}

func (c *Cache) letGo(db *database) {
	c.leave(db)
	_ = c.release() // An error of closing is for Close to report.
}
