package cachedsql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/redisclient"
	"github.com/cachedsql/cachedsql/store"
)

// Mode says which queries are cached. Writes invalidate in every mode.
type Mode string

// The values of [Options.Mode].
const (
	// ModeAuto caches every SELECT that is safe.
	ModeAuto = Mode(engine.ModeAuto)
	// ModeHinted caches only those of them that have a hint.
	ModeHinted = Mode(engine.ModeHinted)
	// ModeOff caches nothing.
	ModeOff = Mode(engine.ModeOff)
	// ModeShadow always answers from the database, and counts the hits and differences that ModeAuto would have had.
	ModeShadow = Mode(engine.ModeShadow)
)

// Options configure a cache. The zero value is safe. A DSN parameter, named in brackets, overrides its field.
type Options struct {
	// RedisURL [cache_redis] is where processes share invalidations and entries. The schemes are redis,
	// rediss and unix, and redis or rediss with +sentinel or +cluster. Without Redis, one process at a time
	// caches a database. SQLite does not use it.
	RedisURL string
	// Redis is a client to use instead of RedisURL. It stays the caller's to close, after the database.
	Redis redis.UniversalClient
	// Prefix [cache_prefix] starts every Redis key. The default is "cachedsql". All processes that use a
	// database must have the same Redis and prefix.
	Prefix string
	// Store holds the shared entries instead of that Redis, which still holds the log. Package store has
	// several. Its clients stay the caller's to close.
	Store store.Store
	// Gutter takes the entries of a node of the store while that is down, and keeps each for at most ten seconds.
	Gutter store.Store

	// TTL [cache_ttl] is the longest that a result is kept. The default is one minute.
	TTL time.Duration
	// Mode [cache_mode] defaults to ModeAuto.
	Mode Mode
	// Allow [cache_allow], if not empty, has the only tables and views that cached queries may name, and Deny
	// [cache_deny] has those that they may not read, even through a view. Each is "name" or "schema.name",
	// in any letter case.
	Allow, Deny []string

	// MaxResultBytes [cache_max_result] is the size in memory past which a result streams through and is
	// not stored. The default is 1 MiB.
	MaxResultBytes int64
	// MemoryBytes [cache_memory] bounds the entries kept in the process. The default is 64 MiB. A negative
	// value, or 0 in a DSN, keeps none.
	MemoryBytes int64

	// NoHiddenTriggers [cache_no_hidden_triggers] is your word that the database has no trigger or cascade
	// that this account cannot see. It matters on MySQL, which hides them from most accounts.
	NoHiddenTriggers bool
	// NoPolling [cache_no_polling] stops looking in the server's statistics and catalog for writes and DDL that
	// bypassed the driver. Set it where a follower reports them, or where there are none.
	NoPolling bool
	// Identity lets wrapped connectors share entries through Redis: give the same value to those whose
	// driver options and hooks are the same. Without it they share only invalidations.
	Identity string

	// Guest is for a tool that looks at an application's cache or invalidates it. Without Redis, a guest leaves
	// the owner lock alone, and so caches nothing. Its invalidations reach every process, whatever its options.
	Guest bool

	// Verify [cache_verify] is the share of hits, from 0 to 1, that also go to the database to be compared. A
	// difference is counted, logged and invalidated.
	Verify float64
	// Observe is told what became of each query, in the caller's goroutine and context. It must be quick.
	Observe func(context.Context, Event)
	// Logger hears of each change of state once. The default is [slog.Default].
	Logger *slog.Logger
}

// complete checks the options and fills in the defaults.
func (o *Options) complete() error {
	const mebibyte = 1 << 20
	o.Prefix = cmp.Or(o.Prefix, "cachedsql")
	o.TTL = cmp.Or(o.TTL, time.Minute)
	o.Mode = cmp.Or(o.Mode, ModeAuto)
	o.MaxResultBytes = cmp.Or(o.MaxResultBytes, mebibyte)
	o.MemoryBytes = cmp.Or(o.MemoryBytes, 64*mebibyte)
	o.Logger = cmp.Or(o.Logger, slog.Default())

	switch {
	case o.Mode != ModeAuto && o.Mode != ModeHinted && o.Mode != ModeOff && o.Mode != ModeShadow:
		return errors.New("cachedsql: cache_mode (Options.Mode) must be auto, hinted, off or shadow")
	case !(o.Verify >= 0 && o.Verify <= 1):
		return errors.New("cachedsql: cache_verify (Options.Verify) must be a share from 0 to 1, such as 0.01")
	case (o.Store != nil || o.Gutter != nil) && o.Redis == nil && o.RedisURL == "":
		return errors.New("cachedsql: Options.Store and Options.Gutter need Redis too, for the log that says which entries are valid")
	case o.TTL < 0:
		return errors.New("cachedsql: Options.TTL must not be negative")
	case o.MaxResultBytes < 0:
		return errors.New("cachedsql: Options.MaxResultBytes must not be negative")
	case strings.ContainsAny(o.Prefix, "{}"):
		return errors.New("cachedsql: cache_prefix (Options.Prefix) must be text without braces, which Redis Cluster reads as a hash tag")
	case o.Redis != nil && o.RedisURL != "":
		return errors.New("cachedsql: give either Options.Redis or cache_redis (Options.RedisURL), not both")
	}
	if err := redisclient.Check(o.Redis, o.RedisURL); err != nil {
		return fmt.Errorf("cachedsql: %w", err)
	}
	return nil
}

// redisClient returns nil without Redis. Unless it is the user's own, the client is new and the caller's to close.
func (o *Options) redisClient() redis.UniversalClient {
	if o.RedisURL == "" {
		return o.Redis
	}
	newClient, _ := redisclient.Parse(o.RedisURL) // The options have been checked.
	return newClient()
}

// permits applies the allow and deny lists to the relations that a query names and to all that it reads.
func (o *Options) permits(named, read []catalog.Name) bool {
	for _, name := range named {
		if len(o.Allow) > 0 && !listed(o.Allow, name) {
			return false
		}
	}
	for _, name := range read {
		if listed(o.Deny, name) {
			return false
		}
	}
	return true
}

func listed(list []string, name catalog.Name) bool {
	for _, item := range list {
		if strings.EqualFold(item, name.Name) || strings.EqualFold(item, name.Schema+"."+name.Name) {
			return true
		}
	}
	return false
}
