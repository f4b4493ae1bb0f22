package cachedsqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"net/url"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
)

// versions tell one state of a database from the next. Data compares only on one connection.
type versions struct{ data, schema driver.Value }

// sighting is a state of the database as a watcher saw it.
type sighting struct {
	versions
	// stamp, if stamped, belongs to this state and no later one.
	stamp   stamp
	stamped bool
}

// watcher is a connection that only reads, and never waits for a lock.
type watcher struct {
	*handle
	stamper      *stamper
	data, schema driver.Stmt
	wal          bool
	// mapped is false in WAL mode if the index is out of reach, and there are then no stamps.
	mapped bool
}

// openWatcher never creates the file, and fails if the path now leads to another one.
func openWatcher(place location) (_ *watcher, err error) {
	// A connection that can write tidies the WAL away if it is the last to close, as the user's would have.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(place.path), "/"), RawQuery: "cache=private&mode=rw"}
	if place.readOnly {
		uri.RawQuery = "cache=private&mode=ro"
	}
	// A driver of its own keeps the user's connection hooks, which may write or lock, off this connection.
	conn, err := new(sqlite.Driver).Open(uri.String())
	if err != nil {
		return nil, err
	}
	w := &watcher{handle: handleOf(conn)}
	if w.handle == nil {
		return nil, errors.Join(errors.New("this version of the SQLite driver is not supported"), conn.Close())
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, w.close())
		}
	}()
	if now, ok := locate(w.handle); !ok || now.id != place.id {
		return nil, errors.New("the database file was moved or replaced")
	}
	w.stamper = newStamper(w.handle)
	if w.data, err = conn.Prepare("PRAGMA data_version"); err != nil {
		return nil, err
	}
	if w.schema, err = conn.Prepare("PRAGMA schema_version"); err != nil {
		return nil, err
	}
	return w, nil
}

// still reports, without a lock, that nothing has been committed since s. False means only "perhaps".
func (w *watcher) still(s *sighting) bool {
	if !s.stamped {
		return false
	}
	now, ok := w.stamper.read()
	return ok && now == s.stamp
}

// look reads the state of the database under a brief shared lock.
func (w *watcher) look() (sighting, error) {
	s, err := w.lookOnce()
	if err == nil && !s.stamped {
		return w.lookOnce() // the first look in WAL mode never has a stamp
	}
	return s, err
}

func (w *watcher) lookOnce() (s sighting, err error) {
	before, _ := w.stamper.read()
	err = hold(w.data, func(data driver.Value) error {
		s.data = data
		if !w.wal && w.activity().wal {
			w.wal, w.mapped = true, w.stamper.useWAL()
		}
		// With a rollback journal the lock keeps writers out. In WAL mode it does not, and the stamp is the
		// snapshot's only if it was the same before the snapshot was taken.
		s.stamp, s.stamped = w.stamper.read()
		if w.wal {
			s.stamped = w.mapped && s.stamp == before
		}
		return hold(w.schema, func(schema driver.Value) error {
			s.schema = schema
			return nil
		})
	})
	return s, err
}

// hold runs a statement that gives one value, and calls use while its read transaction is still open.
func hold(stmt driver.Stmt, use func(driver.Value) error) error {
	queryer, ok := stmt.(driver.StmtQueryContext)
	if !ok {
		return errors.New("the statement has no QueryContext")
	}
	rows, err := queryer.QueryContext(context.Background(), nil)
	if err != nil {
		return err
	}
	var row [1]driver.Value
	if err = rows.Next(row[:]); err == nil {
		err = use(row[0])
	}
	return errors.Join(err, rows.Close())
}

func (w *watcher) close() (err error) {
	for _, stmt := range []driver.Stmt{w.data, w.schema} {
		if stmt != nil {
			err = errors.Join(err, stmt.Close())
		}
	}
	return errors.Join(err, w.conn.Close())
}
