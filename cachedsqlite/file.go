package cachedsqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

var (
	errWriting   = errors.New("the catalog is not read while a statement may be committing")
	errUnwatched = errors.New("the database is not being watched")
)

// file watches one database file.
//
// With a rollback journal, a reader's lock makes a commit fail unless it has a busy timeout. So the file takes
// locks only under mu, and then only while no bracket is open or the database is in WAL mode.
type file struct {
	routineSource
	place location

	mu sync.RWMutex
	// watcher is opened on demand.
	watcher *watcher
	// seen is the last state that has been accounted for: as reported, as owed, or as a bracket's own.
	// Brackets advance only its stamp, so its versions may be older.
	seen sighting
	// rowsOwed and schemaOwed are changes that the next Check reports.
	rowsOwed, schemaOwed bool
	// gap is set from closing the watcher for a statement until the next Check that opens one.
	gap bool
	// functions is the generation of the known functions that has been accounted for.
	functions uint64
	// open counts the brackets that are open, and own the commits of closed ones that seen does not cover.
	open   int
	own    uint32
	closed bool
}

var _ dialect.File = (*file)(nil)

// openFiles is the set of files that have not been closed.
var openFiles sync.Map

func newFile(place location) *file {
	f := &file{place: place, functions: functions.generation.Load()}
	openFiles.Store(f, nil)
	return f
}

// vacate closes the watcher of a database for a connection in exclusive locking mode. In WAL mode even an idle
// watcher would fail its next write, and a write inside a transaction comes with no bracket.
func vacate(place location) {
	openFiles.Range(func(key, _ any) bool {
		if f, ok := key.(*file); ok && f.place.id == place.id {
			f.mu.Lock()
			defer f.mu.Unlock()
			_ = f.closeWatcher() // the connection is gone whatever the error
		}
		return true
	})
}

func (f *file) Check(_ context.Context, changed func(dialect.Change)) bool {
	f.mu.RLock()
	quiet := f.quiet()
	f.mu.RUnlock()
	if quiet {
		return true
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.catchUp() == nil
	if known {
		f.gap = false
	}
	if now := functions.generation.Load(); now != f.functions {
		f.functions, f.schemaOwed = now, true
	}
	if f.schemaOwed {
		changed(dialect.SchemaChanged)
	} else if f.rowsOwed {
		changed(dialect.RowsChanged)
	}
	f.rowsOwed, f.schemaOwed = false, false
	return known
}

func (f *file) quiet() bool {
	return f.watcher != nil && !f.rowsOwed && !f.schemaOwed &&
		f.functions == functions.generation.Load() && f.watcher.still(&f.seen)
}

// catchUp accounts for all commits so far as outside ones, or fails. It opens the watcher if need be.
func (f *file) catchUp() error {
	switch {
	case f.closed:
		return errUnwatched
	case f.watcher != nil && f.watcher.still(&f.seen):
		return nil
	case f.open > 0:
		return errWriting
	}
	if f.watcher == nil {
		w, err := openWatcher(f.place)
		if err != nil {
			return err
		}
		if f.seen, err = w.look(); err != nil {
			return errors.Join(err, w.close())
		}
		f.watcher, f.own, f.schemaOwed = w, 0, f.schemaOwed || f.gap
		return nil
	}
	now, err := f.watcher.look()
	if err != nil {
		return err
	}
	f.rowsOwed = f.rowsOwed || now.data != f.seen.data
	f.schemaOwed = f.schemaOwed || now.schema != f.seen.schema
	f.seen, f.own = now, 0
	return nil
}

// Bracket counts commits, and takes no lock on the database. The stamp counts everyone's; each bracket adds to
// own the one that its connection has certainly made. If the two agree, there was no other. Otherwise the stamp
// is left as it was, and unless a bracket that is still open makes up the difference, a Check reports a change.
func (f *file) Bracket(_ context.Context, on dialect.Link, exclusive bool) (done func()) {
	writer, _ := on.(*link)
	ours := writer != nil && writer.handle.usable() && writer.place.id == f.place.id
	f.mu.Lock()
	defer f.mu.Unlock()
	if exclusive || ours && writer.handle.locksExclusively() {
		_ = f.closeWatcher() // the connection is gone whatever the error
	}
	if ours {
		writer.counted = writer.handle.activity()
	}
	f.open++

	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.open--
		if !ours || f.watcher == nil || !f.seen.stamped {
			return
		}
		if writer.committed(f.watcher.wal) {
			f.own++
		}
		stamper := f.watcher.stamper
		if now, ok := stamper.read(); ok && stamper.commits(now)-stamper.commits(f.seen.stamp) == f.own {
			f.seen.stamp, f.own = now, 0
		}
	}
}

func (f *file) Relations(_ context.Context, names []catalog.Name) (found []*catalog.Relation, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.watcher == nil {
		if err := f.catchUp(); err != nil {
			return nil, err
		}
	} else if f.open > 0 && !f.watcher.wal {
		return nil, errWriting
	}
	err = hold(f.watcher.data, func(driver.Value) error {
		found, err = readRelations(f.watcher.handle, names)
		return err
	})
	if f.gap {
		// The statement that needed the file to itself may have been PRAGMA locking_mode. Only a Check shows
		// that some connection still shares the file.
		err = errors.Join(err, f.closeWatcher())
	}
	return found, err
}

func (f *file) closeWatcher() error {
	w := f.watcher
	f.watcher, f.gap = nil, true
	if w == nil {
		return nil
	}
	return w.close()
}

func (f *file) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	openFiles.Delete(f)
	return f.closeWatcher()
}

// unwatched stands for a database that others can reach and a second connection cannot safely watch.
type unwatched struct{ routineSource }

func (unwatched) Check(context.Context, func(dialect.Change)) bool   { return false }
func (unwatched) Bracket(context.Context, dialect.Link, bool) func() { return func() {} }
func (unwatched) Close() error                                       { return nil }

// Relations knows of none, so that no read is cached and every write counts as one to any table.
func (unwatched) Relations(context.Context, []catalog.Name) ([]*catalog.Relation, error) {
	return nil, nil
}
