package backend

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/digest"
	"github.com/cachedsql/cachedsql/internal/poll"
	"github.com/cachedsql/cachedsql/invalidate"
)

// newPoller returns nil if the database is not to be polled.
func (db *Database) newPoller(tracker *invalidate.Tracker, s *dialect.Session, link dialect.Link) *poll.Poller {
	h := db.handle
	if _, ok := link.(dialect.Marker); !ok || h.NoPolling || h.Guest {
		return nil
	}
	return poll.New(poll.Config{
		// What the catalog shows depends on the account and its settings.
		Redis: h.Redis, Key: h.Prefix + ":poll:" + digest.Of(db.ID, s.Key, strconv.FormatBool(s.ReadCommitted)),
		Database: s.Env.Database, Tracker: tracker, Marker: &db.reader,
		Failed: func(err error) {
			h.Faults.Report("poll", "cannot poll for writes that go round the driver, so they may show only when entries expire", "error", err)
		},
	})
}

// Watch has relations polled until the given time. If their results are to be stored, it waits for their first
// marks, which must come before any entry.
func (db *Database) Watch(ctx context.Context, relations []catalog.Name, until invalidate.Instant, stored bool) {
	// The lease tells quickly whether Redis is worth waiting for.
	if db.Poller.Watch(relations, until) && stored && db.LeaseSchema(ctx, invalidate.Now()) {
		db.Poller.Await(ctx)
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
