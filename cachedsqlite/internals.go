package cachedsqlite

// This file has all that depends on the insides of modernc.org/sqlite and of SQLite. None of it is used unless
// checkInternals has found it to work.

import (
	"bytes"
	"context"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"

	"modernc.org/libc"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/cachedsql/cachedsql/internal/bypass"
	sqlitedb "github.com/cachedsql/cachedsql/internal/db/sqlite"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

// internalsWork runs the check once, before the first connection is used.
var internalsWork = sync.OnceValue(func() bool { return checkInternals() == nil })

// checkInternals does things to a database in memory, and sees whether the internals tell of each. The compiler
// checks the names and types of SQLite's structures, but not what they mean, nor the driver's private fields.
func checkInternals() (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("reading SQLite's internals: %v", fault)
		}
	}()
	conn, err := new(sqlite.Driver).Open("file:check?vfs=memdb") // Unlike :memory:, this has a file to read.
	if err != nil {
		return err
	}
	defer conn.Close()
	h := handleOf(conn)
	if !h.usable() {
		return errors.New("the driver's connection lacks the fields db and tls")
	}
	headers := newHeaderReader(h)
	for _, step := range []struct {
		statement string
		observe   func() any
	}{
		{"CREATE TABLE t (n)", func() any { _, ok := headers.ReadHeader(); return ok }},
		{"INSERT INTO t VALUES (1)", func() any { return h.Activity().Commits }},
		{"INSERT INTO t VALUES (2)", func() any { return h.Activity().Writes }},
		{"PRAGMA case_sensitive_like = 1", func() any { return h.Details().Key }},
		{"PRAGMA busy_timeout = 1", func() any { return h.connection().FbusyHandler.FxBusyHandler }},
		{"PRAGMA locking_mode = exclusive", func() any { return h.Activity().Exclusive }},
		{"BEGIN", func() any { return h.autocommit() }},
	} {
		before := step.observe()
		if _, err := dialect.Query(context.Background(), conn, step.statement); err != nil {
			return err
		}
		if step.observe() == before {
			return fmt.Errorf("SQLite's internals do not tell of %s", step.statement)
		}
	}
	return nil
}

var cMain, cImmutable, cNoLock = cString("main"), cString("immutable"), cString("nolock")

func cString(s string) uintptr {
	p, err := libc.CString(s)
	if err != nil {
		panic(err) // Memory has run out at start-up.
	}
	return p
}

// at views memory that SQLite owns, outside the Go heap.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// cFunc is the Go function behind a function pointer of the translated C code.
func cFunc[F any](pointer uintptr) F { return *(*F)(unsafe.Pointer(&pointer)) }

// handle reaches the C interface behind a connection. It implements [sqlitedb.Internals].
type handle struct {
	conn driver.Conn
	// db and tls point into conn, which zeroes them when it is closed.
	db  *uintptr
	tls **libc.TLS
}

// handleOf takes the driver's own connection. It returns nil if that is nil or lacks the fields.
func handleOf(conn driver.Conn) *handle {
	h := &handle{conn: conn, db: field[uintptr](conn, "db"), tls: field[*libc.TLS](conn, "tls")}
	if h.db == nil || h.tls == nil {
		return nil
	}
	return h
}

func field[T any](conn driver.Conn, name string) *T {
	f := dialect.PrivateField(reflect.ValueOf(conn), name)
	if !f.CanAddr() || f.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(f.Addr().UnsafePointer())
}

// usable must hold before any other unexported method is called.
func (h *handle) usable() bool { return h != nil && *h.db != 0 }

func (h *handle) connection() *sqlite3.Tsqlite3 { return at[sqlite3.Tsqlite3](*h.db) }

func (h *handle) btree() *sqlite3.TBtree {
	return at[sqlite3.TBtree](at[sqlite3.TDb](h.connection().FaDb).FpBt)
}

func (h *handle) autocommit() bool { return sqlite3.Xsqlite3_get_autocommit(*h.tls, *h.db) != 0 }

// hasSnapshot reports whether the connection holds a snapshot of the main database, or a lock on it.
func (h *handle) hasSnapshot() bool {
	return sqlite3.Xsqlite3_txn_state(*h.tls, *h.db, cMain) != sqlite3.SQLITE_TXN_NONE
}

// whyUnsafe says why a database that was opened in this way cannot be watched.
func (h *handle) whyUnsafe() bypass.Reason {
	name := sqlite3.Xsqlite3_db_filename(*h.tls, *h.db, cMain)
	isSet := func(param uintptr) bool { return sqlite3.Xsqlite3_uri_boolean(*h.tls, name, param, 0) != 0 }
	switch {
	case h.btree().Fsharable != 0:
		return bypass.SharedCache
	case h.fileControl(sqlite3.SQLITE_FCNTL_VFS_POINTER) != sqlite3.Xsqlite3_vfs_find(*h.tls, 0):
		return bypass.OtherVFS
	case libc.GoString(name) == "":
		return bypass.None // Nobody else can reach it, so it needs no locks.
	case isSet(cImmutable) || isSet(cNoLock):
		return bypass.NoFileLocking
	}
	return bypass.None
}

func (h *handle) Details() sqlitedb.Details {
	if !h.usable() {
		return sqlitedb.Details{} // The queries that follow will fail.
	}
	return sqlitedb.Details{
		Path:       libc.GoString(sqlite3.Xsqlite3_db_filename(*h.tls, *h.db, cMain)),
		ReadOnly:   sqlite3.Xsqlite3_db_readonly(*h.tls, *h.db, cMain) == 1,
		Moved:      h.fileControl(sqlite3.SQLITE_FCNTL_HAS_MOVED) != 0,
		Authorizer: h.connection().FxAuth != 0,
		Key:        fmt.Sprint(h.likeFlags()),
	}
}

func (h *handle) Activity() sqlitedb.Activity {
	if !h.usable() {
		return sqlitedb.Activity{Failed: true}
	}
	pager := at[sqlite3.TPager](at[sqlite3.TBtShared](h.btree().FpBt).FpPager)
	code := sqlite3.Xsqlite3_errcode(*h.tls, *h.db)
	return sqlitedb.Activity{
		Commits:   h.btree().FiBDataVersion,
		Writes:    pager.FaStat[sqlite3.PAGER_STAT_WRITE],
		Spills:    pager.FaStat[sqlite3.PAGER_STAT_SPILL],
		WAL:       pager.FpWal != 0,
		Exclusive: pager.FexclusiveMode != 0,
		Failed:    code != sqlite3.SQLITE_OK && code != sqlite3.SQLITE_DONE && code != sqlite3.SQLITE_ROW,
	}
}

// likeFlags describes what the connection has put in place of the built-in LIKE, as PRAGMA case_sensitive_like
// does. That pragma cannot be read back, and trying LIKE out would load the schema, which takes a lock.
func (h *handle) likeFlags() (flags []uint32) {
	for entry := at[sqlite3.THashElem](h.connection().FaFunc.Ffirst); entry != nil; entry = at[sqlite3.THashElem](entry.Fnext) {
		if libc.GoString(entry.FpKey) != "like" {
			continue
		}
		for overload := at[sqlite3.TFuncDef](entry.Fdata); overload != nil; overload = at[sqlite3.TFuncDef](overload.FpNext) {
			flags = append(flags, overload.FfuncFlags)
		}
	}
	return flags
}

// fileControl returns the word that op writes, or zero if the file does not know op.
func (h *handle) fileControl(op int32) uintptr {
	return h.outWord(func(out uintptr) { sqlite3.Xsqlite3_file_control(*h.tls, *h.db, cMain, op, out) })
}

// outWord gives call the address of a word that is zero, and returns what it has left there.
func (h *handle) outWord(call func(out uintptr)) uintptr {
	out := (*h.tls).Alloc(8)
	defer (*h.tls).Free(8)
	*at[uintptr](out) = 0
	call(out)
	return *at[uintptr](out)
}

// Query turns the busy handler off while it runs, so that the cache's own statements never wait for a lock.
func (h *handle) Query(ctx context.Context, text string, _ ...string) ([][]string, error) {
	if !h.usable() {
		return nil, errors.New("the SQLite connection is closed")
	}
	busy := &h.connection().FbusyHandler
	saved := *busy
	defer func() { *busy = saved }()
	busy.FxBusyHandler = 0
	return dialect.Query(ctx, h.conn, text)
}

// headerReader implements [sqlitedb.HeaderReader]. It refuses a header that does not start as the format says.
type headerReader struct {
	handle *handle
	file   uintptr
	wal    bool
	// walIndex stays mapped while the connection is open. It is nil if it is out of reach.
	walIndex *[len(sqlitedb.Header{}) / 4]uint32
	// reading guards the connection's scratch memory among concurrent reads.
	reading sync.Mutex
}

func newHeaderReader(h *handle) *headerReader {
	return &headerReader{handle: h, file: h.fileControl(sqlite3.SQLITE_FCNTL_FILE_POINTER)}
}

func (r *headerReader) methods() *sqlite3.Tsqlite3_io_methods {
	return at[sqlite3.Tsqlite3_io_methods](at[sqlite3.Tsqlite3_file](r.file).FpMethods)
}

func (r *headerReader) UseWAL() {
	const regionSize = 32768 // SQLite maps the WAL index in regions of this size.
	shmMap := cFunc[func(*libc.TLS, uintptr, int32, int32, int32, uintptr) int32](r.methods().FxShmMap)
	var code int32
	region := r.handle.outWord(func(out uintptr) { code = shmMap(*r.handle.tls, r.file, 0, regionSize, 0, out) })
	r.wal = true
	if code == sqlite3.SQLITE_OK {
		r.walIndex = at[[len(r.walIndex)]uint32](region)
	}
}

func (r *headerReader) ReadHeader() (header sqlitedb.Header, ok bool) {
	if r.wal {
		const walIndexVersion = 3007000
		if r.walIndex == nil {
			return header, false
		}
		for i := range r.walIndex {
			binary.NativeEndian.PutUint32(header[4*i:], atomic.LoadUint32(&r.walIndex[i]))
		}
		return header, binary.NativeEndian.Uint32(header[:]) == walIndexVersion
	}
	r.reading.Lock()
	defer r.reading.Unlock()
	tls := *r.handle.tls
	buffer := tls.Alloc(len(header))
	defer tls.Free(len(header))
	read := cFunc[func(*libc.TLS, uintptr, uintptr, int32, int64) int32](r.methods().FxRead)
	code := read(tls, r.file, buffer, int32(len(header)), 0)
	header = *at[sqlitedb.Header](buffer)
	return header, code == sqlite3.SQLITE_OK && bytes.HasPrefix(header[:], []byte("SQLite format 3\x00"))
}
