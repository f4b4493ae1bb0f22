package cachedsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/feed"
)

var (
	_ driver.Driver        = (*Driver)(nil)
	_ driver.DriverContext = (*Driver)(nil)
	_ driver.Connector     = (*Connector)(nil)
	_ io.Closer            = (*Connector)(nil)
)

// Driver is a caching driver for one kind of database. The packages cachedmysql, cachedpgx and cachedsqlite
// each register one.
type Driver struct {
	dialect dialect.Dialect
	// cache is set in the Driver that a Connector returns, which is how From finds it.
	cache *Cache
}

// NewDriver is for the driver packages of this module.
func NewDriver(d dialect.Dialect) *Driver { return &Driver{dialect: d} }

// Open makes a connection with a cache of its own. database/sql uses OpenConnector instead.
func (d *Driver) Open(dsn string) (driver.Conn, error) {
	c, err := d.NewConnector(dsn, Options{})
	if err != nil {
		return nil, err
	}
	defer c.Close() // The connection keeps it going.
	return c.Connect(context.Background())
}

// OpenConnector checks the DSN's cache_ parameters. It dials nothing and starts nothing.
func (d *Driver) OpenConnector(dsn string) (driver.Connector, error) {
	c, err := d.NewConnector(dsn, Options{})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// NewConnector is OpenConnector with options. Pass the result to [database/sql.OpenDB].
func (d *Driver) NewConnector(dsn string, opts Options) (*Connector, error) {
	dsn, params, err := d.dialect.SplitDSN(dsn)
	if err != nil {
		return nil, err
	}
	if err := opts.apply(params); err != nil {
		return nil, err
	}
	inner, identity, err := d.dialect.Connector(dsn)
	if err != nil {
		return nil, err
	}
	return d.connector(inner, identity, opts)
}

// Wrap caches in front of a connector of the inner driver, and closes it at Close. Its hooks may give each
// connection another user, database or session, so connections are dialled and reset just when the plain
// driver's would be, and their state is read afterwards.
func (d *Driver) Wrap(inner driver.Connector, opts Options) (*Connector, error) {
	if inner == nil {
		return nil, errors.New("cachedsql: Wrap needs a connector")
	}
	return d.connector(inner, "", opts)
}

func (d *Driver) connector(inner driver.Connector, identity string, opts Options) (*Connector, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	return &Connector{newCache(d.dialect, inner, identity, opts)}, nil
}

// Connector makes connections that share one Cache.
type Connector struct{ cache *Cache }

// Cache returns the connector's cache.
func (c *Connector) Cache() *Cache { return c.cache }

// Driver implements [driver.Connector].
func (c *Connector) Driver() driver.Driver { return &Driver{c.cache.dialect, c.cache} }

// Connect implements [driver.Connector]. Once the state of a new connection is known, dialling waits until a
// statement needs the database.
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.cache.connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Close is called by [database/sql.DB.Close]. Connections still in use keep invalidating, and the last of them
// to close frees the cache.
func (c *Connector) Close() error { return c.cache.engine.Close() }

func init() {
	feed.TargetOf = func(connector driver.Connector) feed.Target {
		c := connector.(*Connector).cache
		return feed.Target{Dialect: c.dialect, Inner: c.plain, Logger: c.opts.Logger, Prefix: c.opts.Prefix, Redis: c.opts.redisClient()}
	}
}
