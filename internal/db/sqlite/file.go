package sqlite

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

// file implements [dialect.File]. A bracket is the time from a call of Bracket until that of the function it returns.
//
// With a rollback journal, a reader's lock makes a commit fail unless it has a busy timeout. So the file takes
// locks only under mu, and then only while no bracket is open or the database is in WAL mode.
type file struct {
	routineSource
	place location

	mu sync.RWMutex
	// watcher is opened on demand.
	watcher *watcher
	// seen is the last state that has been accounted for: as reported, as pending, or as a bracket's own.
	// Brackets advance only its header, so its versions may be older.
	seen fileState
	// rowsPending and schemaPending are changes that the next Check reports.
	rowsPending, schemaPending bool
	// interrupted is set from closing the watcher for a statement until the next Check that opens one.
	interrupted bool
	// functions is the generation of the known functions that has been accounted for.
	functions uint64
	// brackets counts those that are open, and ownCommits the commits of closed ones that seen does not cover.
	brackets   int
	ownCommits uint32
	closed     bool
}

// openFiles is the set of files that have not been closed.
var openFiles sync.Map

// newFile starts as interrupted for a connection in exclusive locking mode, so that reading the catalog leaves no
// watcher open.
func newFile(place location, interrupted bool) *file {
	f := &file{place: place, interrupted: interrupted, functions: functions.generation.Load()}
	openFiles.Store(f, nil)
	return f
}

// closeWatchers makes way for a connection in exclusive locking mode. In WAL mode even an idle watcher would fail
// its next write, and a write inside a transaction comes with no bracket.
func closeWatchers(place location) {
	for key := range openFiles.Range {
		if f := key.(*file); f.place.is(place) {
			f.mu.Lock()
			_ = f.closeWatcher() // The connection is gone whatever the error.
			f.mu.Unlock()
		}
	}
}

func (f *file) Check(_ context.Context, changed func(dialect.Change)) bool {
	if f.unchanged() {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.catchUp() == nil
	if known {
		f.interrupted = false
	}
	if now := functions.generation.Load(); now != f.functions {
		f.functions = now
		f.schemaPending = true
	}
	if f.schemaPending {
		changed(dialect.SchemaChanged)
	} else if f.rowsPending {
		changed(dialect.RowsChanged)
	}
	f.rowsPending, f.schemaPending = false, false
	return known
}

// unchanged is all of Check that a hit normally needs.
func (f *file) unchanged() bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	pending := f.rowsPending || f.schemaPending || f.functions != functions.generation.Load()
	return !pending && f.watcher != nil && f.watcher.unchangedSince(&f.seen)
}

// catchUp accounts for all commits so far as outside ones, or fails. It opens the watcher if need be.
func (f *file) catchUp() error {
	switch {
	case f.closed:
		return errUnwatched
	case f.watcher != nil && f.watcher.unchangedSince(&f.seen):
		return nil
	case f.brackets > 0:
		return errWriting
	case f.watcher == nil:
		return f.startWatcher()
	}
	now, err := f.watcher.readState()
	if err != nil {
		return err
	}
	f.rowsPending = f.rowsPending || now.dataVersion != f.seen.dataVersion
	f.schemaPending = f.schemaPending || now.schemaVersion != f.seen.schemaVersion
	f.seen = now
	f.ownCommits = 0
	return nil
}

func (f *file) startWatcher() error {
	w, err := openWatcher(f.place)
	if err != nil {
		return err
	}
	f.seen, err = w.readState()
	if err != nil {
		return errors.Join(err, w.close())
	}
	f.watcher = w
	f.ownCommits = 0
	// Anything may have happened while nobody watched.
	f.schemaPending = f.schemaPending || f.interrupted
	return nil
}

// Bracket counts commits, and takes no lock on the database. The header counts everyone's; each bracket adds to
// ownCommits the one that its connection has certainly made. If the two agree, there was no other. Otherwise seen
// is left as it was, and unless a bracket that is still open makes up the difference, a Check reports a change.
func (f *file) Bracket(_ context.Context, on dialect.Link, exclusive bool) (done func()) {
	var writer *Link // It stays nil unless the connection is on this file.
	if l, ok := on.(interface{ databaseHalf() *Link }); ok && l.databaseHalf().place.is(f.place) {
		writer = l.databaseHalf()
		writer.counted = writer.activity()
		exclusive = exclusive || writer.counted.Exclusive
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if exclusive {
		_ = f.closeWatcher() // The connection is gone whatever the error.
	}
	f.brackets++

	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.brackets--
		if writer == nil || f.watcher == nil || !f.seen.hasHeader {
			return
		}
		wal := f.watcher.wal
		if writer.committed(wal) {
			f.ownCommits++
		}
		now, ok := f.watcher.readHeader()
		if ok && now.commits(wal)-f.seen.header.commits(wal) == f.ownCommits {
			f.seen.header = now
			f.ownCommits = 0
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
	} else if f.brackets > 0 && !f.watcher.wal {
		return nil, errWriting
	}
	err = whileReading(f.watcher.dataVersion, func(driver.Value) error {
		found, err = readRelations(f.watcher, names)
		return err
	})
	if f.interrupted {
		// The statement that needed the file to itself may have been PRAGMA locking_mode. Only a Check proves
		// that some connection still shares the file.
		err = errors.Join(err, f.closeWatcher())
	}
	return found, err
}

func (f *file) closeWatcher() (err error) {
	if f.watcher != nil {
		err = f.watcher.close()
	}
	f.watcher = nil
	f.interrupted = true
	return err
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
