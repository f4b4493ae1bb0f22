package cachedsqlite

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	stampSize = 48
	// Where the file formats keep their change counters.
	walChangeOffset, fileChangeOffset = 8, 24
	// walIndexRegion is the size in which SQLite maps the WAL index.
	walIndexRegion = 32768
)

// stamp is bytes that every commit changes before it is over, and that can be read without a lock. In WAL mode
// they are the header of the WAL index, in shared memory. Otherwise they are the start of the database file,
// with the change counter and the journal format. SQLite judges its own page cache by the same bytes.
type stamp [stampSize / 4]uint32

// stamper reads stamps through a connection's own open file. Opening the file again is not an option, because
// closing any descriptor of it drops all the POSIX locks of the process.
type stamper struct {
	handle *handle
	file   uintptr
	// walIndex stays mapped while the connection is open, and nobody can leave WAL mode until then.
	walIndex *stamp
	// reading guards the connection's scratch memory among concurrent reads.
	reading sync.Mutex
}

func newStamper(h *handle) *stamper {
	return &stamper{handle: h, file: h.fileControl(sqlite3.SQLITE_FCNTL_FILE_POINTER)}
}

func (s *stamper) methods() *sqlite3.Tsqlite3_io_methods {
	return at[sqlite3.Tsqlite3_io_methods](at[sqlite3.Tsqlite3_file](s.file).FpMethods)
}

// cFunc is the Go function behind a function pointer of the translated C code.
func cFunc[F any](pointer uintptr) F { return *(*F)(unsafe.Pointer(&pointer)) }

// useWAL switches to the WAL index, which the connection must have open, and reports whether it could.
func (s *stamper) useWAL() bool {
	shmMap := cFunc[func(*libc.TLS, uintptr, int32, int32, int32, uintptr) int32](s.methods().FxShmMap)
	var code int32
	region := s.handle.outWord(func(out uintptr) { code = shmMap(*s.handle.tls, s.file, 0, walIndexRegion, 0, out) })
	if code != sqlite3.SQLITE_OK || region == 0 {
		return false
	}
	s.walIndex = at[stamp](region)
	return true
}

// commits returns a count that each commit advances, and that wraps round.
func (s *stamper) commits(of stamp) uint32 {
	if s.walIndex != nil {
		return of[walChangeOffset/4]
	}
	var bytes [4]byte
	binary.NativeEndian.PutUint32(bytes[:], of[fileChangeOffset/4])
	return binary.BigEndian.Uint32(bytes[:])
}

// read may overlap with other reads, but not with any other use of the connection.
func (s *stamper) read() (now stamp, ok bool) {
	if s.walIndex != nil {
		for i := range now {
			now[i] = atomic.LoadUint32(&s.walIndex[i])
		}
		return now, true
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	tls := *s.handle.tls
	buffer := tls.Alloc(stampSize)
	defer tls.Free(stampSize)
	code := cFunc[func(*libc.TLS, uintptr, uintptr, int32, int64) int32](s.methods().FxRead)(tls, s.file, buffer, stampSize, 0)
	return *at[stamp](buffer), code == sqlite3.SQLITE_OK
}
