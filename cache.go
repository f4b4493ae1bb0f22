package cachedsql

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/fault"
	"github.com/cachedsql/cachedsql/internal/inner"
)

// Cache is the cache behind one [sql.DB]. It is safe for concurrent use.
type Cache struct {
	opts    Options
	dialect dialect.Dialect
	// plain is the inner driver's own connector, and inner makes the cache's connections from it.
	plain  driver.Connector
	inner  *inner.Connector
	engine *engine.Engine
}

// newCache dials nothing and starts nothing. The identity stands for the inner driver's options, if they are known.
func newCache(d dialect.Dialect, plain driver.Connector, identity string, o Options) *Cache {
	c := &Cache{opts: o, dialect: d, plain: plain}
	c.inner = inner.NewConnector(plain, d, dialect.Settings{NoHiddenTriggers: o.NoHiddenTriggers})
	config := engine.Config{
		Dialect: d, Connector: c.inner, Keys: &keys{d, o.Prefix}, Faults: fault.NewLog(o.Logger),
		DriverIdentity: identity, OpenRedis: c.opts.redisClient, Permits: c.opts.permits,

		RedisURL: o.RedisURL, Prefix: o.Prefix, Identity: o.Identity, Store: o.Store, Gutter: o.Gutter,
		Mode: engine.Mode(o.Mode), TTL: o.TTL, MaxResultBytes: o.MaxResultBytes, MemoryBytes: o.MemoryBytes,
		Guest: o.Guest, NoPolling: o.NoPolling, Verify: o.Verify,
	}
	if o.Observe != nil {
		config.Observe = func(ctx context.Context, e engine.Event) { o.Observe(ctx, eventOf(e)) }
	}
	c.engine = engine.New(config)
	return c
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

// Invalidate drops, in every process, the results that depend on the tables. Call it after a write that bypassed
// the driver has committed. Names are written as in SQL, with or without a schema.
func (c *Cache) Invalidate(ctx context.Context, tables ...string) error {
	return c.engine.Invalidate(ctx, tables)
}

// InvalidateAll drops every result, and all that is known of the schema, in every process. Call it after a
// migration that bypassed the driver.
func (c *Cache) InvalidateAll(ctx context.Context) error { return c.engine.InvalidateAll(ctx) }
