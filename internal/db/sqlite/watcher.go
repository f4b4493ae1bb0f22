package sqlite

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// A Header is bytes that every commit changes before it is over, and that can be read without a lock. In WAL mode
// they are the header of the WAL index, in shared memory. Otherwise they are the start of the database file,
// with the change counter and the journal format. SQLite judges its own page cache by the same bytes.
type Header [48]byte

// A HeaderReader reads through a connection's own open file. Opening the file again is not an option, because
// closing any descriptor of it drops all the POSIX locks of the process.
type HeaderReader interface {
	// ReadHeader may overlap with itself, but not with any other use of the connection.
	ReadHeader() (Header, bool)
	// UseWAL makes later reads those of the WAL index, which the connection has open. If that is out of reach, they fail.
	UseWAL()
}

// commits returns a count that each commit advances, and that wraps round. The offsets are those of the file formats.
func (h *Header) commits(wal bool) uint32 {
	if wal {
		return binary.NativeEndian.Uint32(h[8:])
	}
	return binary.BigEndian.Uint32(h[24:])
}

// fileState is a state of the database as a watcher saw it.
type fileState struct {
	// dataVersion and schemaVersion are the values of those pragmas. The first compares only on one connection.
	dataVersion, schemaVersion driver.Value
	// header, if hasHeader is set, belongs to this state and no later one.
	header    Header
	hasHeader bool
}

// watcher is a connection that only reads, and never waits for a lock.
type watcher struct {
	dialect.LinkDefaults
	// headers may be nil.
	headers                    HeaderReader
	dataVersion, schemaVersion driver.Stmt
	// wal is set once the database has been seen in WAL mode, which nobody can leave while the watcher is open.
	wal bool
}

// openWatcher never creates the file, and fails if the path now leads to another one.
func openWatcher(place location) (*watcher, error) {
	// A connection that can write tidies the WAL away if it is the last to close, as the user's would have.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(place.path), "/"), RawQuery: "cache=private&mode=rw"}
	if place.readOnly {
		uri.RawQuery = "cache=private&mode=ro"
	}
	conn, headers, err := place.open(uri.String())
	if err != nil {
		return nil, err
	}
	w := &watcher{LinkDefaults: dialect.LinkDefaults{Dialled: conn}, headers: headers}
	if FileID(place.path) != place.id {
		return nil, errors.Join(errors.New("the database file was moved or replaced"), w.close())
	}
	w.dataVersion, err = conn.Prepare("PRAGMA data_version")
	if err == nil {
		w.schemaVersion, err = conn.Prepare("PRAGMA schema_version")
	}
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

func (w *watcher) readHeader() (Header, bool) {
	if w.headers == nil {
		return Header{}, false
	}
	return w.headers.ReadHeader()
}

// unchangedSince reports, without a lock, that nothing has been committed since s. False means only "perhaps".
func (w *watcher) unchangedSince(s *fileState) bool {
	now, ok := w.readHeader()
	return ok && s.hasHeader && now == s.header
}

// readState reads the state of the database under a brief shared lock.
func (w *watcher) readState() (fileState, error) {
	s, err := w.readStateOnce()
	if err == nil && !s.hasHeader && w.headers != nil {
		return w.readStateOnce() // The first read in WAL mode never has a header.
	}
	return s, err
}

func (w *watcher) readStateOnce() (s fileState, err error) {
	before, _ := w.readHeader()
	err = whileReading(w.dataVersion, func(version driver.Value) error {
		s.dataVersion = version
		if err := w.noticeWAL(); err != nil {
			return err
		}
		// With a rollback journal the lock keeps writers out. In WAL mode it does not, and the header is the
		// snapshot's only if it was the same before the snapshot was taken.
		s.header, s.hasHeader = w.readHeader()
		if w.wal && s.header != before {
			s.hasHeader = false
		}
		return whileReading(w.schemaVersion, func(version driver.Value) error {
			s.schemaVersion = version
			return nil
		})
	})
	return s, err
}

// noticeWAL must be called inside a read transaction, by which the connection learns of a change of mode.
func (w *watcher) noticeWAL() error {
	if w.wal {
		return nil
	}
	mode, err := queryValue(w, "PRAGMA main.journal_mode")
	w.wal = mode == "wal"
	if w.wal && w.headers != nil {
		w.headers.UseWAL()
	}
	return err
}

// whileReading runs a statement that gives one value, and calls use while its read transaction is still open.
func whileReading(stmt driver.Stmt, use func(driver.Value) error) error {
	queryer, ok := stmt.(driver.StmtQueryContext)
	if !ok {
		return errors.New("the statement has no QueryContext")
	}
	rows, err := queryer.QueryContext(context.Background(), nil)
	if err != nil {
		return err
	}
	var row [1]driver.Value
	err = rows.Next(row[:])
	if err == nil {
		err = use(row[0])
	}
	return errors.Join(err, rows.Close())
}

func (w *watcher) close() (err error) {
	for _, stmt := range []driver.Stmt{w.dataVersion, w.schemaVersion} {
		if stmt != nil {
			err = errors.Join(err, stmt.Close())
		}
	}
	return errors.Join(err, w.Dialled.Close())
}
