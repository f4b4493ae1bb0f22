package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/digest"
	"github.com/cachedsql/cachedsql/invalidate"
)

// LogKey names the log in Redis.
func LogKey(prefix string) string { return prefix + ":log" }

// A sharedLog is the process's way to the log of one database. With Redis each engine has its own. Without, all
// engines in the process share one, and so see each other's writes.
type sharedLog struct {
	key     sharedLogKey
	start   sync.Once
	tracker *invalidate.Tracker
	// file is set for an embedded database that other processes can open.
	file dialect.File
	// onOutsideCommit is the method outsideCommit, bound once so that a hit does not allocate.
	onOutsideCommit func(dialect.Change)
	// members are the databases that use it, any of which can dial for the tracker. sharedLogsMu guards the list.
	members []*database
	// writable says that the last session that was fit for caching was not on a replica.
	writable atomic.Bool
}

type sharedLogKey struct {
	database string
	// engine is nil if all engines share the log.
	engine *Engine
}

var (
	sharedLogsMu sync.Mutex
	sharedLogs   = map[sharedLogKey]*sharedLog{}
)

// joinSharedLog returns the log of a session's database, for the caller to leave.
func joinSharedLog(ctx context.Context, db *database, s *dialect.Session) *sharedLog {
	e := db.engine
	key := sharedLogKey{database: e.traits.Name + "\x00" + s.Database}
	guestOfServer := e.config.Guest && !e.traits.Embedded
	if e.redis != nil || guestOfServer {
		key.engine = e
	}
	sharedLogsMu.Lock()
	log := sharedLogs[key]
	if log == nil {
		log = &sharedLog{key: key}
		sharedLogs[key] = log
	}
	log.members = append(log.members, db)
	sharedLogsMu.Unlock()

	log.start.Do(func() {
		config := invalidate.Config{
			Redis: e.redis, Key: LogKey(e.config.Prefix), Database: digest.Of(key.database),
			Logger: e.faults.Logger, Guest: e.config.Guest,
		}
		if !e.traits.Embedded {
			config.Dial = log.dial
		} else if s.OpenFile != nil {
			log.file = s.OpenFile()
			log.onOutsideCommit = log.outsideCommit
		}
		log.tracker = invalidate.New(ctx, config)
	})
	return log
}

// dial gives the tracker a connection for the fence and the owner lock.
func (log *sharedLog) dial(ctx context.Context) (invalidate.Locks, error) {
	sharedLogsMu.Lock()
	members := slices.Clone(log.members)
	sharedLogsMu.Unlock()
	err := ErrClosed
	for _, db := range members {
		var own *ownConn
		own, err = db.dial(ctx)
		if err == nil {
			return own, nil
		}
	}
	return nil, err
}

// leave closes the log if db was its last member. That one stays listed, so that it can dial until the end.
func (log *sharedLog) leave(db *database) {
	sharedLogsMu.Lock()
	last := len(log.members) == 1
	if last {
		delete(sharedLogs, log.key)
	} else {
		log.members = slices.DeleteFunc(log.members, func(member *database) bool { return member == db })
	}
	sharedLogsMu.Unlock()
	if !last {
		return
	}
	log.tracker.Close()
	if log.file != nil {
		_ = log.file.Close() // It has only read.
	}
}

// outsideCommit invalidates for another process's commit to an embedded database.
func (log *sharedLog) outsideCommit(seen dialect.Change) {
	change := invalidate.Change{Extent: invalidate.AllRows}
	if seen == dialect.SchemaChanged {
		change.Extent = invalidate.Schema
	}
	_ = log.tracker.Invalidate(context.Background(), change) // An embedded database's log cannot fail.
}

// The rest of this file is how reads and writes use the log. Each method adds to the tracker's what a replica or an
// embedded database needs.

var accessReasons = [...]bypass.Reason{
	invalidate.Granted:      bypass.None,
	invalidate.Unavailable:  bypass.LogUnavailable,
	invalidate.Writing:      bypass.WriteInProgress,
	invalidate.Unprofitable: bypass.WrittenTooOften,
}

// lease makes sure that every write to the tables that became visible before now is known, or says why it cannot.
func (db *database) lease(ctx context.Context, tables []invalidate.Tag, now clock.Instant) bypass.Reason {
	if file := db.log.file; file != nil && !file.Check(ctx, db.log.onOutsideCommit) {
		return bypass.WriteInProgress
	}
	return accessReasons[db.tracker.Lease(ctx, tables, now)]
}

var schemaTags = []invalidate.Tag{invalidate.Table("", "", "")}

// leaseSchema learns of all DDL that became visible before now, and reports whether it could.
func (db *database) leaseSchema(ctx context.Context, now clock.Instant) bool {
	return db.tracker.Lease(ctx, schemaTags, now) == invalidate.Granted
}

// stamp returns the stamp for a query that is about to be sent. It is zero if there is a reason to bypass.
func (db *database) stamp(ctx context.Context, tables []invalidate.Tag, previous *invalidate.Dependencies, generation uint64) (invalidate.Stamp, bypass.Reason) {
	stamp, access := db.tracker.Stamp(ctx, tables, previous, generation)
	if access == invalidate.Granted && db.binding != nil {
		return db.binding.replicatedStamp(ctx, tables, stamp)
	}
	return stamp, accessReasons[access]
}

// An openWrite keeps all readers off what a statement changes.
type openWrite struct {
	inLog *invalidate.Write
	// delayed is set if the server may apply the write after it has answered.
	delayed bool
	// afterCommit is set for an embedded database, and binding on a replica.
	afterCommit func()
	binding     *replicaBinding
}

// openWrite returns once a statement on link may make the change visible. For exclusive, see [dialect.File].
func (db *database) openWrite(ctx context.Context, change invalidate.Change, link dialect.Link, exclusive bool) (*openWrite, error) {
	write := &openWrite{binding: db.binding}
	if db.binding != nil {
		db = db.binding.replica // It may have been promoted, and its primary may be gone.
	} else {
		db.poller.NoteWrite()
	}
	var err error
	write.inLog, err = db.tracker.Open(ctx, change)
	if err != nil {
		return nil, err
	}
	if file := db.log.file; file != nil {
		write.afterCommit = file.Bracket(ctx, link, exclusive)
	}
	return write, nil
}

// end follows the statement. Unless that is settled, its change may still become visible, and stays open for a while.
func (w *openWrite) end(succeeded, settled bool) {
	if w.binding != nil && succeeded {
		w.binding.invalidatePrimary()
	}
	if w.afterCommit != nil {
		w.afterCommit()
	}
	if settled {
		w.inLog.Close()
	} else {
		w.inLog.Abandon()
	}
}
