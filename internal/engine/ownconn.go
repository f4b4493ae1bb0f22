package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

var errOtherDatabase = errors.New("the database has been restarted or replaced")

// An ownConn is a connection that the cache has dialled for itself, for the catalog or for locks.
type ownConn struct {
	dialect.Link
	db        *database
	transport Transport
	// checkedAt is when it was last found to be on db. pinned is set once it has asked for the owner lock.
	checkedAt clock.Instant
	pinned    bool
}

func (db *database) dial(ctx context.Context) (*ownConn, error) {
	dialCtx, cancel := context.WithCancel(db.dialValues)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	own := &ownConn{db: db, transport: db.engine.config.Connector.NewTransport()}
	if err := own.transport.Dial(dialCtx); err != nil {
		return nil, err
	}
	if err := own.relink(ctx); err != nil {
		return nil, errors.Join(err, own.transport.Close())
	}
	return own, nil
}

// relink gives the connection a new Link, which remembers nothing.
func (o *ownConn) relink(ctx context.Context) error {
	o.Link = o.transport.NewLink()
	return o.checkDatabase(ctx, o.Link)
}

func (o *ownConn) checkDatabase(ctx context.Context, link dialect.Link) error {
	o.checkedAt = clock.Now()
	s, err := link.Session(ctx)
	if err == nil && s.Database != o.db.id {
		o.db.noteMismatch()
		return errOtherDatabase
	}
	return err
}

// Own implements invalidate.Locks.
func (o *ownConn) Own(ctx context.Context) (bool, error) {
	o.pinned = true
	return o.Link.Own(ctx)
}

// Raised implements invalidate.Locks. A restart can lose commits, and the tracker learns of one by this call failing.
// A proxy hides the restart from a connection that holds no lock, so such a one checks now and then.
func (o *ownConn) Raised(ctx context.Context) (bool, error) {
	const checkEvery = time.Second
	if !o.pinned && clock.Now()-o.checkedAt > checkEvery {
		if err := o.checkDatabase(ctx, o.transport.NewLink()); err != nil {
			return false, err
		}
	}
	return o.Link.Raised(ctx)
}

// Release implements invalidate.Locks.
func (o *ownConn) Release(ctx context.Context) error {
	return errors.Join(o.Link.Release(ctx), o.transport.Close())
}
