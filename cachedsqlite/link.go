package cachedsqlite

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

var errNoLocks = errors.New("SQLite has no advisory locks")

// link is the hold on one of the user's connections. Nothing here but Relations reads the main database,
// so a deferred transaction stays without a snapshot and without a lock.
type link struct {
	routineSource
	// outer is the connection as dialled, perhaps a wrapper. handle is nil if that hides the driver's.
	outer  driver.Conn
	handle *handle
	// counted is the activity up to which commits have been counted.
	counted activity

	// The rest is set by Session.
	place           location
	unique          string
	functionsKey    string
	functionsUnsafe bool
}

var _ dialect.Link = (*link)(nil)

func (l *link) Relations(_ context.Context, names []catalog.Name) ([]*catalog.Relation, error) {
	return readRelations(l.handle, names)
}

func (l *link) Temporary(_ context.Context, name catalog.Name) (bool, error) {
	objects, err := l.tempObjects()
	for _, o := range objects {
		if (o[0] == "table" || o[0] == "view") && fold(o[1]) == fold(name.Name) {
			return true, nil
		}
	}
	return false, err
}

// tempObjects returns the type and name of all that is in the temp schema.
func (l *link) tempObjects() ([][]string, error) {
	if !l.handle.usable() || !l.handle.hasTemp() {
		return nil, nil
	}
	return l.handle.query("SELECT type, name FROM temp.sqlite_schema")
}

func (l *link) TxStatus(context.Context) dialect.TxStatus {
	switch {
	case !l.handle.usable():
		return dialect.TxUnknown
	case !l.handle.autocommit():
		return dialect.TxOpen
	case l.handle.pinned():
		// Rows are still open. A query would see their snapshot, yet a write may commit at once.
		return dialect.TxUnknown
	}
	return dialect.TxIdle
}

// committed reports whether the connection has certainly advanced the commit count of a database in the given
// mode since counted was taken. It takes counted anew, so that brackets that overlap count a commit once.
func (l *link) committed(wal bool) bool {
	if !l.handle.usable() {
		return false
	}
	before, now := l.counted, l.handle.activity()
	l.counted = now
	// A commit that changed no page does not count, and spilled pages may have been rolled back.
	return now.commits != before.commits && now.writes != before.writes && now.spills == before.spills &&
		now.wal == wal && !l.handle.failed() && !l.handle.locksExclusively()
}

func (l *link) Reset(ctx context.Context) (bool, error) {
	if resetter, ok := l.outer.(driver.SessionResetter); ok {
		return false, resetter.ResetSession(ctx)
	}
	return false, nil
}

func (l *link) Alive() bool {
	validator, ok := l.outer.(driver.Validator)
	return !ok || validator.IsValid()
}

// Settled is always true: a statement runs on the caller's goroutine.
func (*link) Settled(error) bool { return true }

func (*link) Own(context.Context) (bool, error)    { return false, errNoLocks }
func (*link) Raise(context.Context, string) error  { return errNoLocks }
func (*link) Raised(context.Context) (bool, error) { return false, errNoLocks }
func (*link) Release(context.Context) error        { return nil }
