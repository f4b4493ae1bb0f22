package cachedsql

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/poll"
	"github.com/cachedsql/cachedsql/invalidate"
)

// newPoller returns nil if the database is not to be polled.
func (db *database) newPoller(tracker *invalidate.Tracker, s *dialect.Session, link dialect.Link) *poll.Poller {
	c := db.cache
	if _, ok := link.(dialect.Marker); !ok || c.opts.NoPolling || c.opts.Guest {
		return nil
	}
	return poll.New(poll.Config{
		// What the catalog shows depends on the account and its settings.
		Redis: c.redis, Key: c.opts.Prefix + ":poll:" + digest(db.id, s.Key),
		Database: s.Env.Database, Tracker: tracker, Marker: &db.reader,
		Failed: func(err error) {
			c.faults.Add(1)
			c.warn("poll", "cannot poll for writes that go round the driver, so they may show only when entries expire", "error", err)
		},
	})
}

// watch has a new plan's relations polled for as long as it stands. Only a current plan fills, so waiting here
// puts their first marks before any entry.
func (c *conn) watch(ctx context.Context, p *statementPlan, now invalidate.Instant) {
	db := c.session.db
	cacheable := p.bypass == "" && c.cache.opts.Mode != ModeOff
	if c.session.Unsafe != "" || !cacheable && p.Reach != invalidate.Tagged {
		return
	}
	// The lease tells quickly whether Redis is worth waiting for.
	if db.poller.Watch(p.Relations, p.expires) && cacheable && db.tracker.Lease(ctx, schemaTag, now) == invalidate.Granted {
		db.poller.Await(ctx)
	}
}

// Marks implements dialect.Marker.
func (r *catalogReader) Marks(ctx context.Context, names []catalog.Name, definitions bool) (marks []dialect.Mark, lag time.Duration, err error) {
	// Short turns let queries that need the catalog in between.
	const batch = 64
	for part := range slices.Chunk(names, batch) {
		var more []dialect.Mark
		err := r.use(ctx, func(ctx context.Context) (err error) {
			marker, ok := r.own.Link.(dialect.Marker)
			if !ok {
				return errors.ErrUnsupported
			}
			more, lag, err = marker.Marks(ctx, part, definitions)
			return err
		})
		if err != nil {
			return nil, 0, err
		}
		marks = append(marks, more...)
	}
	return marks, lag, nil
}
