package backend

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/digest"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A realm keeps track of the writes to one database. With Redis each handle has its own. Without, all handles
// in the process share one, and so see each other's writes.
type realm struct {
	key     realmKey
	start   sync.Once
	Tracker *invalidate.Tracker
	// file is set for an embedded database that other processes can open.
	file dialect.File
	// members dial for the tracker. realmsMu guards the list.
	members []*Database
	// writable says that the last session that was fit for caching was not on a replica.
	writable atomic.Bool
}

type realmKey struct {
	database string
	// owner is nil for a shared realm.
	owner *Handle
}

var (
	realmsMu sync.Mutex
	realms   = map[realmKey]*realm{}
)

func joinRealm(ctx context.Context, db *Database, s *dialect.Session) *realm {
	h := db.handle
	key := realmKey{database: h.Traits.Name + "\x00" + s.Database}
	if h.Redis != nil || h.Guest && !h.Traits.Embedded {
		key.owner = h
	}
	realmsMu.Lock()
	r := realms[key]
	if r == nil {
		r = &realm{key: key}
		realms[key] = r
	}
	r.members = append(r.members, db)
	realmsMu.Unlock()

	r.start.Do(func() {
		config := invalidate.Config{Key: LogKey(h.Prefix), Database: digest.Of(key.database), Logger: h.Faults.Logger}
		if config.Guest = h.Guest; h.Redis != nil {
			config.Redis = h.Redis
		}
		if !h.Traits.Embedded {
			config.Dial = r.dial
		} else if s.OpenFile != nil {
			r.file = s.OpenFile()
		}
		r.Tracker = invalidate.New(ctx, config)
	})
	return r
}

func (r *realm) dial(ctx context.Context) (invalidate.Locks, error) {
	realmsMu.Lock()
	members := slices.Clone(r.members)
	realmsMu.Unlock()
	err := errClosed
	for _, db := range members {
		var own *ownConn
		if own, err = db.dial(ctx); err == nil {
			return own, nil
		}
	}
	return nil, err
}

func leaveRealm(db *Database) {
	r := db.realm
	realmsMu.Lock()
	last := len(r.members) == 1
	if last {
		delete(realms, r.key)
	} else {
		r.members = slices.DeleteFunc(r.members, func(member *Database) bool { return member == db })
	}
	realmsMu.Unlock()
	if !last {
		return
	}
	r.Tracker.Close()
	if r.file != nil {
		_ = r.file.Close() // It has only read.
	}
}

// quiet reports whether every commit to an embedded database so far is known to the tracker.
func (r *realm) quiet(ctx context.Context) bool {
	return r.file == nil || r.file.Check(ctx, r.outsideCommit)
}

func (r *realm) outsideCommit(seen dialect.Change) {
	change := invalidate.Change{Reach: invalidate.AllRows}
	if seen == dialect.SchemaChanged {
		change.Reach = invalidate.Schema
	}
	_ = r.Tracker.Void(context.Background(), change) // An embedded database's log cannot fail.
}

// An ownConn is a connection that the cache has dialled for itself.
type ownConn struct {
	dialect.Link
	conn driver.Conn
}

func (o *ownConn) Release(ctx context.Context) error {
	return errors.Join(o.Link.Release(ctx), o.conn.Close())
}
