package backend

import (
	"context"
	"slices"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Unavailable is the reason to bypass while the log is out of reach.
const Unavailable = "log unavailable"

var accessReasons = [...]string{
	invalidate.Unavailable:  Unavailable,
	invalidate.Writing:      "write in progress",
	invalidate.Unprofitable: "table written too often",
}

// Passing reports whether a reason to bypass comes from the state of the log, and says nothing of the query.
func Passing(bypass string) bool { return bypass != "" && slices.Contains(accessReasons[:], bypass) }

// Lease makes sure that every write to the tables that showed before now is known.
func (db *Database) Lease(ctx context.Context, tables []invalidate.Tag, now invalidate.Instant) (bypass string) {
	if !db.quiet(ctx) {
		return accessReasons[invalidate.Writing]
	}
	return accessReasons[db.Tracker.Lease(ctx, tables, now)]
}

var schemaTag = []invalidate.Tag{invalidate.Table("", "", "")}

// LeaseSchema learns of all DDL that showed before now, and reports whether it could.
func (db *Database) LeaseSchema(ctx context.Context, now invalidate.Instant) bool {
	return db.Tracker.Lease(ctx, schemaTag, now) == invalidate.Granted
}

// Stamp is [invalidate.Tracker.Stamp], also for a replica. The stamp is zero if there is a reason to bypass.
func (db *Database) Stamp(ctx context.Context, tables []invalidate.Tag, last *invalidate.Proof, generation uint64) (_ invalidate.Stamp, bypass string) {
	stamp, access := db.Tracker.Stamp(ctx, tables, last, generation)
	if access == invalidate.Granted && db.tie != nil {
		return db.tie.lagged(ctx, tables, stamp)
	}
	return stamp, accessReasons[access]
}

// A Write keeps all readers off what a statement changes.
type Write struct {
	open      *invalidate.Write
	unbracket func()
	tie       *tie
}

// Open returns once a statement on link may let the change show. Exclusive is as for [dialect.File.Bracket].
func (db *Database) Open(ctx context.Context, change invalidate.Change, link dialect.Link, exclusive bool) (w Write, err error) {
	if w.tie = db.tie; w.tie != nil {
		db = w.tie.replica // It may have been promoted, and its primary may be gone.
	} else {
		db.Poller.Wrote()
	}
	if w.open, err = db.Tracker.Open(ctx, change); err == nil && db.file != nil {
		w.unbracket = db.file.Bracket(ctx, link, exclusive)
	}
	return w, err
}

// End follows the statement. Unless that is settled, its change may still show.
func (w Write) End(succeeded, settled bool) {
	if w.tie != nil && succeeded {
		w.tie.wrote()
	}
	if w.unbracket != nil {
		w.unbracket()
	}
	if settled {
		w.open.Close()
	} else {
		w.open.Abandon()
	}
}
