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
	seen sighting
	// rowsOwed and schemaOwed are changes that the next Check reports.
	rowsOwed, schemaOwed bool
	// gap is set from closing the watcher for a statement until the next Check that opens one.
	gap bool
	// functions is the generation of the known functions that has been accounted for.
	functions uint64
	// open counts the brackets that are open, begun all there have been.
	open, begun int
	closed      bool
}

var _ dialect.File = (*file)(nil)

func newFile(place location) *file {
	return &file{place: place, functions: functions.generation.Load()}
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
		f.watcher, f.schemaOwed = w, f.schemaOwed || f.gap
		return nil
	}
	now, err := f.watcher.look()
	if err != nil {
		return err
	}
	f.rowsOwed = f.rowsOwed || now.data != f.seen.data
	f.accept(now)
	return nil
}

func (f *file) accept(now sighting) {
	f.schemaOwed = f.schemaOwed || now.schema != f.seen.schema
	f.seen = now
}

// Bracket rests on a connection's data_version moving with every commit but its own:
//
//  1. The writer reads its data_version.
//  2. The watcher catches up.
//  3. The statement runs.
//  4. The watcher looks again.
//  5. The writer reads its data_version again.
//
// If 1 and 5 agree, all that lies between 2 and 4 is the writer's. In every other case, overlapping brackets
// among them, 4 is forgotten, and the next Check finds the commit and takes it for an outside one.
func (f *file) Bracket(_ context.Context, on dialect.Link, exclusive bool) (done func()) {
	writer, _ := on.(*link)
	f.mu.Lock()
	defer f.mu.Unlock()
	if exclusive || writer != nil && writer.locksExclusively {
		_ = f.closeWatcher() // the connection is gone whatever the error
	}
	var before string
	sure := f.open == 0 && f.watcher != nil && writer != nil && writer.place.id == f.place.id
	if sure {
		before, sure = writer.dataVersion(false)
		sure = sure && f.catchUp() == nil
	}
	f.open++
	f.begun++
	turn := f.begun

	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.open--
		if !sure || f.begun != turn || f.watcher == nil || f.watcher.still(&f.seen) {
			return
		}
		if now, err := f.watcher.look(); err == nil {
			if after, ok := writer.dataVersion(true); ok && after == before {
				f.accept(now)
			}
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
