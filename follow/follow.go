// Package follow invalidates cached results, row by row, for writes that go round the caching driver. It reads
// the binary log of MySQL or MariaDB, or PostgreSQL's logical replication, and reports to the log in Redis.
//
//	err := follow.Run(ctx, "cachedpgx", "postgres://follower@db/shop?cache_redis=redis://cache:6379", follow.Options{})
//
// A follower keeps no state. Whenever it may have missed something, it voids every entry. Several may run at once.
package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedmysql"
	"github.com/cachedsql/cachedsql/cachedpgx"
	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/feed"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// heartbeat is how often a quiet follower hears from the database and from Redis.
	heartbeat = time.Second
	// patience is how long the database may take over a query, or leave the stream silent.
	patience = 30 * time.Second
	// The rest between two attempts to connect doubles from leastRest to mostRest.
	leastRest, mostRest = 50 * time.Millisecond, 2 * time.Second
	// backlog bounds the changes that have been read and wait to be sent.
	backlog = 1024
)

// Options configure a follower. The zero value is safe.
type Options struct {
	// Cache has what a DSN cannot carry. Only Redis, RedisURL, Prefix and Logger matter here.
	Cache cachedsql.Options
	// Publication names the PostgreSQL publication to read. The default is "cachedsql".
	Publication string
	// Following, if set, is called each time the follower has connected and voided what it may have missed.
	Following func()
}

// Run follows one database until ctx ends, and then returns nil. The driver is "cachedmysql" or "cachedpgx". The
// DSN is like the application's, with the same cache_redis and cache_prefix, for an account that may replicate.
//
// Run returns an error only if it cannot start. If a setting or grant is missing, the error has the fix. Once it
// has started, it logs faults and connects again.
func Run(ctx context.Context, driverName, dsn string, opts Options) error {
	kind, ok := servers[driverName]
	if !ok {
		return errors.New("cachedsql: the follower's driver must be cachedmysql or cachedpgx; SQLite needs no follower")
	}
	connector, err := kind.connector(dsn, opts.Cache)
	if err != nil {
		return err
	}
	defer connector.Close()
	target := feed.TargetOf(connector)
	if target.Redis == nil {
		return errors.New("cachedsql: the follower reports through Redis; give it the application's cache_redis and cache_prefix")
	}
	if opts.Cache.Redis == nil {
		defer func() { _ = target.Redis.Close() }() // All that could be sent has been.
	}

	f := &follower{
		Target: target, log: invalidate.NewAppender(target.Redis, engine.LogKey(target.Prefix)),
		publication: cmp.Or(opts.Publication, "cachedsql"),
	}
	if f.dsn, _, err = target.Dialect.SplitDSN(dsn); err != nil {
		return err
	}
	started, rest, logged := false, leastRest, ""
	for {
		err := f.follow(ctx, kind.connect, func() {
			started, logged = true, ""
			f.Logger.Info("cachedsql: following the database; all earlier entries are void")
			if opts.Following != nil {
				opts.Following()
			}
		})
		switch {
		case ctx.Err() != nil:
			return nil
		case !started:
			return fmt.Errorf("cachedsql: %w", err)
		case err.Error() != logged:
			logged = err.Error()
			f.Logger.Warn("cachedsql: the follower has lost the database, and outside writes go unnoticed until it is back", "error", err)
		}
		if time.Since(f.began) > patience {
			rest = leastRest
		}
		if sleep(ctx, rest) != nil {
			return nil
		}
		rest = min(2*rest, mostRest)
	}
}

var servers = map[string]struct {
	connector func(string, cachedsql.Options) (*cachedsql.Connector, error)
	connect   connectFunc
}{
	"cachedmysql": {cachedmysql.NewConnector, connectBinlog},
	"cachedpgx":   {cachedpgx.NewConnector, connectWAL},
}

// A connectFunc checks the server's settings and starts a stream. Every transaction that is not visible when it
// returns must come up in the stream.
type connectFunc func(context.Context, *follower, *tagger) (stream, error)

// A stream is one connection's worth of changes. Its methods other than close run at once, each in one goroutine.
type stream interface {
	// read emits changes until it fails.
	read(context.Context, emitFunc) error
	// watch looks out for what the stream does not carry, until it fails.
	watch(context.Context, emitFunc) error
	// visible returns a test for the waiting marks. It passes only transactions that any new query would see.
	visible(ctx context.Context, waiting []marked) (func(mark) bool, error)
	close()
}

type emitFunc func(mark, invalidate.Change)

// A mark names a transaction in its stream's own terms. The zero mark stands for one known to be visible.
type mark struct {
	// source is a binary log's file, or the UUID and tag of a GTID.
	source string
	// number is a position in that file, the GTID's number, or PostgreSQL's transaction ID.
	number uint64
	// xa is the XID in MariaDB's XA COMMIT.
	xa string
}

type follower struct {
	feed.Target
	log *invalidate.Appender
	// dsn is the inner driver's.
	dsn, publication string
	// began is the start of the last attempt.
	began  time.Time
	warned sync.Map
}

// follow runs one stream until it fails.
func (f *follower) follow(ctx context.Context, connect connectFunc, following func()) error {
	f.began = time.Now()
	if err := f.append(ctx); err != nil {
		return err
	}
	tags, err := newTagger(ctx, f)
	if err != nil {
		return fmt.Errorf("connecting to the database: %w", err)
	}
	defer tags.close()
	s, err := connect(ctx, f, tags)
	if err != nil {
		return err
	}
	defer s.close()
	if err := f.append(ctx, invalidate.Change{Reach: invalidate.Schema}); err != nil {
		return err
	}
	following()

	group, ctx := errgroup.WithContext(ctx)
	changes := make(chan marked, backlog)
	emit := func(m mark, c invalidate.Change) {
		if c.Reach != invalidate.Nothing {
			select {
			case changes <- marked{m, c}:
			case <-ctx.Done():
			}
		}
	}
	group.Go(func() error { return s.read(ctx, emit) })
	group.Go(func() error { return s.watch(ctx, emit) })
	group.Go(func() error { return (&publisher{follower: f, stream: s, tags: tags}).run(ctx, changes) })
	return group.Wait()
}

func (f *follower) append(ctx context.Context, changes ...invalidate.Change) error {
	if err := f.log.Append(ctx, changes...); err != nil {
		return fmt.Errorf("cannot use the log in Redis; check the server and cache_redis: %w", err)
	}
	return nil
}

// warn logs a message the first time that it comes up.
func (f *follower) warn(message string) {
	if _, again := f.warned.LoadOrStore(message, true); !again {
		f.Logger.Warn("cachedsql: " + message)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
