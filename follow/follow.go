// Package follow invalidates cached results, row by row, for writes that bypass the caching driver. It reads
// the binary log of MySQL or MariaDB, or PostgreSQL's logical replication, and reports to the log in Redis.
//
//	err := follow.Run(ctx, "cachedpgx", "postgres://follower@db/shop?cache_redis=redis://cache:6379", follow.Options{})
//
// A follower keeps no state. Whenever it may have missed something, it invalidates every entry. Several may run at once.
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
	// databaseTimeout is how long the database may take over a query, or leave the stream silent.
	databaseTimeout = 30 * time.Second
	// The pause between two attempts to connect doubles from minBackoff to maxBackoff.
	minBackoff = 50 * time.Millisecond
	maxBackoff = 2 * time.Second
	// backlog bounds the changes that have been read and wait to be sent.
	backlog = 1024
)

// Options configure a follower. The zero value is safe.
type Options struct {
	// Cache has what a DSN cannot carry. Only Redis, RedisURL, Prefix and Logger matter here.
	Cache cachedsql.Options
	// Publication names the PostgreSQL publication to read. The default is "cachedsql".
	Publication string
	// Following, if set, is called each time the follower has connected and invalidated what it may have missed.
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
		defer func() { _ = target.Redis.Close() }() // Nothing is left to send by then.
	}

	innerDSN, _, err := target.Dialect.SplitDSN(dsn)
	if err != nil {
		return err
	}
	f := &follower{
		Target:      target,
		log:         invalidate.NewAppender(target.Redis, engine.LogKey(target.Prefix)),
		dsn:         innerDSN,
		publication: cmp.Or(opts.Publication, "cachedsql"),
	}
	return f.run(ctx, kind.connect, opts.Following)
}

// run follows one stream after another. It gives up only if the first one does not start.
func (f *follower) run(ctx context.Context, connect connectFunc, onFollowing func()) error {
	var started bool
	var lastWarning string
	following := func() {
		started = true
		lastWarning = ""
		f.Logger.Info("cachedsql: following the database; all earlier entries are invalidated")
		if onFollowing != nil {
			onFollowing()
		}
	}
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		err := f.follow(ctx, connect, following)
		switch {
		case ctx.Err() != nil:
			return nil
		case !started:
			return fmt.Errorf("cachedsql: %w", err)
		case err.Error() != lastWarning:
			lastWarning = err.Error()
			f.Logger.Warn("cachedsql: the follower has lost the database, and outside writes go unnoticed until it is back", "error", err)
		}
		// A stream that lasted a while shows that the earlier trouble was over.
		if time.Since(began) > databaseTimeout {
			backoff = minBackoff
		}
		if sleep(ctx, backoff) != nil {
			return nil
		}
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

// A stream delivers the changes of one replication connection. Its methods other than close run concurrently, each
// in one goroutine.
type stream interface {
	// read emits changes until it fails.
	read(context.Context, emitFunc) error
	// watch polls for what the stream does not carry, until it fails.
	watch(context.Context, emitFunc) error
	// visible returns a test for the waiting transactions. It passes only transactions that any new query would see.
	visible(ctx context.Context, waiting []pendingChange) (func(txID) bool, error)
	close()
}

type emitFunc func(txID, invalidate.Change)

// A txID names a transaction in its stream's own terms. The zero txID stands for one that is known to be visible.
type txID struct {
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
	// dsn is the inner driver's, without the cache's parameters.
	dsn         string
	publication string
	// warned is the set of messages that warn has logged.
	warned sync.Map
}

// follow runs one stream until it fails.
func (f *follower) follow(ctx context.Context, connect connectFunc, following func()) error {
	// Whatever the stream attaches to its context is released when this attempt ends.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Appending nothing checks that Redis can be reached.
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
	// Nothing is known of what happened before the stream began.
	if err := f.append(ctx, invalidate.Change{Extent: invalidate.Schema}); err != nil {
		return err
	}
	following()

	group, ctx := errgroup.WithContext(ctx)
	changes := make(chan pendingChange, backlog)
	emit := func(tx txID, c invalidate.Change) {
		if c.Extent != invalidate.Nothing {
			select {
			case changes <- pendingChange{tx, c}:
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
