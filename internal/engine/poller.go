package engine

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/digest"
	"github.com/cachedsql/cachedsql/internal/poll"
)

// newPoller returns the poller that looks for outside writes, or nil if the database is not to be polled.
func (db *database) newPoller(s *dialect.Session, link dialect.Link) *poll.Poller {
	e := db.engine
	if _, ok := link.(dialect.Fingerprinter); !ok || e.config.NoPolling || e.config.Guest {
		return nil
	}
	// What the catalog shows depends on the account and its settings.
	viewer := digest.Of(db.id, s.Key, strconv.FormatBool(s.ReadCommitted))
	return poll.New(poll.Config{
		Redis: e.redis, Key: e.config.Prefix + ":poll:" + viewer,
		Database: s.Env.Database, Tracker: db.tracker, Fingerprinter: &db.reader,
		OnError: func(err error) {
			e.faults.Report("poll", "cannot poll for writes that bypass the driver, so they may be seen only when entries expire", "error", err)
		},
	})
}

// watch has relations polled until the given time. If their results are to be stored, it waits for the first poll,
// since an outside write before that would go unnoticed.
func (db *database) watch(ctx context.Context, relations []catalog.Name, until clock.Instant, stored bool) {
	needsBaseline := db.poller.Watch(relations, until)
	// The lease tells quickly whether Redis is worth waiting for.
	if needsBaseline && stored && db.leaseSchema(ctx, clock.Now()) {
		db.poller.AwaitBaseline(ctx)
	}
}

// Fingerprints implements dialect.Fingerprinter. It asks in batches, so that queries that need the catalog get a turn.
func (r *catalogReader) Fingerprints(ctx context.Context, names []catalog.Name, definitions bool) (all []dialect.Fingerprint, lag time.Duration, err error) {
	const batchSize = 64
	for batch := range slices.Chunk(names, batchSize) {
		some, err := ask(ctx, r, func(ctx context.Context, link dialect.Link) (some []dialect.Fingerprint, err error) {
			some, lag, err = link.(dialect.Fingerprinter).Fingerprints(ctx, batch, definitions)
			return some, err
		})
		if err != nil {
			return nil, 0, err
		}
		all = append(all, some...)
	}
	return all, lag, nil
}
