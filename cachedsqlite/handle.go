package cachedsqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"unsafe"

	"modernc.org/libc"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// handle reaches the C interface behind a connection, for what SQL cannot tell, or not without taking a lock.
// This file and stamp.go hold all that depends on the driver's insides.
type handle struct {
	conn driver.Conn
	// db and tls point into conn, which zeroes them when it is closed.
	db  *uintptr
	tls **libc.TLS
}

var (
	cMain, cTemp        = cString("main"), cString("temp")
	cImmutable, cNoLock = cString("immutable"), cString("nolock")
)

func cString(s string) uintptr {
	p, err := libc.CString(s)
	if err != nil {
		panic(err) // out of memory at start-up
	}
	return p
}

// at views memory that SQLite owns, outside the Go heap.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// handleOf returns nil if conn is not the driver's, or a wrapper that gives it up.
func handleOf(conn driver.Conn) *handle {
	for range 16 {
		switch wrapper := conn.(type) {
		case interface{ Unwrap() driver.Conn }:
			conn = wrapper.Unwrap()
		case interface{ Raw() driver.Conn }:
			conn = wrapper.Raw()
		}
	}
	v := reflect.ValueOf(conn)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return nil
	}
	if v = v.Elem(); v.Kind() != reflect.Struct || v.Type().PkgPath() != reflect.TypeFor[sqlite.Driver]().PkgPath() {
		return nil
	}
	h := &handle{conn: conn, db: field[uintptr](v, "db"), tls: field[*libc.TLS](v, "tls")}
	if h.db == nil || h.tls == nil {
		return nil
	}
	return h
}

func field[T any](v reflect.Value, name string) *T {
	f := v.FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(f.Addr().UnsafePointer())
}

// usable must hold before any other method is called.
func (h *handle) usable() bool { return h != nil && *h.db != 0 }

func (h *handle) autocommit() bool { return sqlite3.Xsqlite3_get_autocommit(*h.tls, *h.db) != 0 }

// pinned reports whether the connection holds a snapshot of the main database, or a lock on it.
func (h *handle) pinned() bool {
	return sqlite3.Xsqlite3_txn_state(*h.tls, *h.db, cMain) != sqlite3.SQLITE_TXN_NONE
}

// filename is absolute with links resolved, or empty for a database in memory or in a temporary file.
func (h *handle) filename() string {
	return libc.GoString(sqlite3.Xsqlite3_db_filename(*h.tls, *h.db, cMain))
}

func (h *handle) hasTemp() bool { return sqlite3.Xsqlite3_db_filename(*h.tls, *h.db, cTemp) != 0 }

func (h *handle) readOnly() bool { return sqlite3.Xsqlite3_db_readonly(*h.tls, *h.db, cMain) == 1 }

// unlocked reports whether the database was opened with a promise that nobody else changes it.
func (h *handle) unlocked() bool {
	name := sqlite3.Xsqlite3_db_filename(*h.tls, *h.db, cMain)
	return sqlite3.Xsqlite3_uri_boolean(*h.tls, name, cImmutable, 0) != 0 ||
		sqlite3.Xsqlite3_uri_boolean(*h.tls, name, cNoLock, 0) != 0
}

// moved reports whether the file's name no longer leads to the file that is open.
func (h *handle) moved() bool { return h.fileControl(sqlite3.SQLITE_FCNTL_HAS_MOVED) != 0 }

func (h *handle) defaultVFS() bool {
	return h.fileControl(sqlite3.SQLITE_FCNTL_VFS_POINTER) == sqlite3.Xsqlite3_vfs_find(*h.tls, 0)
}

func (h *handle) btree() *sqlite3.TBtree {
	return at[sqlite3.TBtree](at[sqlite3.TDb](at[sqlite3.Tsqlite3](*h.db).FaDb).FpBt)
}

func (h *handle) pager() *sqlite3.TPager {
	return at[sqlite3.TPager](at[sqlite3.TBtShared](h.btree().FpBt).FpPager)
}

func (h *handle) sharedCache() bool { return h.btree().Fsharable != 0 }

func (h *handle) locksExclusively() bool { return h.pager().FexclusiveMode != 0 }

// activity is what one connection has done to the main database. The numbers are only good for comparing.
type activity struct {
	// commits moves with each write transaction that is committed, whether or not it changed anything.
	commits uint32
	// writes moves with each page written, and spills with each one written ahead of a commit.
	writes, spills uint32
	wal            bool
}

func (h *handle) activity() activity {
	pager := h.pager()
	return activity{
		commits: h.btree().FiBDataVersion,
		writes:  pager.FaStat[sqlite3.PAGER_STAT_WRITE],
		spills:  pager.FaStat[sqlite3.PAGER_STAT_SPILL],
		wal:     pager.FpWal != 0,
	}
}

// failed reports whether the last call on the connection ended in an error.
func (h *handle) failed() bool {
	code := sqlite3.Xsqlite3_errcode(*h.tls, *h.db)
	return code != sqlite3.SQLITE_OK && code != sqlite3.SQLITE_DONE && code != sqlite3.SQLITE_ROW
}

func (h *handle) hasAuthorizer() bool { return at[sqlite3.Tsqlite3](*h.db).FxAuth != 0 }

// likeFlags describes what the connection has put in place of the built-in LIKE, as PRAGMA case_sensitive_like
// does. That pragma cannot be read back, and trying LIKE out would load the schema, which takes a lock.
func (h *handle) likeFlags() (flags []uint32) {
	for next := at[sqlite3.Tsqlite3](*h.db).FaFunc.Ffirst; next != 0; {
		entry := at[sqlite3.THashElem](next)
		if next = entry.Fnext; libc.GoString(entry.FpKey) != "like" {
			continue
		}
		for overload := entry.Fdata; overload != 0; overload = at[sqlite3.TFuncDef](overload).FpNext {
			flags = append(flags, at[sqlite3.TFuncDef](overload).FfuncFlags)
		}
	}
	return flags
}

// fileControl returns the word that op writes, or zero if the file does not know op.
func (h *handle) fileControl(op int32) uintptr {
	return h.outWord(func(out uintptr) { sqlite3.Xsqlite3_file_control(*h.tls, *h.db, cMain, op, out) })
}

func (h *handle) outWord(call func(out uintptr)) uintptr {
	out := (*h.tls).Alloc(8)
	defer (*h.tls).Free(8)
	*at[uintptr](out) = 0
	call(out)
	return *at[uintptr](out)
}

// impatient turns the busy handler off until restore is called.
func (h *handle) impatient() (restore func()) {
	busy := &at[sqlite3.Tsqlite3](*h.db).FbusyHandler
	saved := *busy
	busy.FxBusyHandler = 0
	return func() { *busy = saved }
}

// query takes no context: the driver cancels by interrupting the connection, which would also end the user's
// statements on it, and these queries never wait.
func (h *handle) query(text string) ([][]string, error) {
	if !h.usable() {
		return nil, errors.New("the SQLite connection is closed or hidden by a wrapper")
	}
	defer h.impatient()()
	return dialect.Query(context.Background(), h.conn, text)
}

// value runs a query that gives one cell.
func (h *handle) value(text string) (string, error) {
	table, err := h.query(text)
	if err != nil {
		return "", err
	}
	if len(table) != 1 || len(table[0]) != 1 {
		return "", errors.New("no single value from " + text)
	}
	return table[0][0], nil
}
