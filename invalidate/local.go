package invalidate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

var errNotOwner = errors.New("another process caches this database")

// localLog is the log without Redis. It has one follower, so it keeps no records and no leases. It is within
// reach only while the process holds the database's owner lock; all other processes find their own logs down,
// and so read from the database and write behind the fence.
type localLog struct {
	// owner is nil for an embedded database, which has no lock to hold.
	owner *line
	// guest is set if the lock is to be left to others.
	guest bool

	mu sync.Mutex
	// confirmed is when the last query that found the lock ours was sent, or zero if it is not ours.
	confirmed clock.Instant
	// holder is the connection that was last asked. A new one holds nothing.
	holder Locks
	// contested is set once another process may have been the owner while this one ran.
	contested bool
	head      Stamp
	// inherited is when the leases of an earlier owner have run out.
	inherited, ready logTime
	watch            watch
}

func (l *localLog) exchange(ctx context.Context, req *request) (*reply, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := clock.Now()
	lease, err := l.own(ctx, start)
	if err != nil {
		return nil, err
	}

	rep := &reply{now: logTime(clock.Now()), lease: lease, records: slices.Clone(req.records)}
	if req.cursor != l.head || l.head.Epoch == 0 {
		l.head, l.watch = Stamp{Epoch: newToken()}, watch{}
		rep.snapshot = &snapshot{}
	} else if p := req.proposal; p != nil && req.expected == l.watch.token {
		l.watch = *p
	}
	for i := range rep.records {
		l.head.Position++
		r := &rep.records[i]
		r.position, r.at = l.head.Position, rep.now
		if rep.snapshot != nil && r.open {
			rep.snapshot.opens = append(rep.snapshot.opens, *r)
		}
	}
	for range req.asked {
		rep.leased = append(rep.leased, l.inherited)
	}
	rep.head, rep.ready, rep.watch = l.head, l.ready, l.watch
	return rep, nil
}

// own makes sure of the owner lock, and says for how long after start that can be relied on. A new owner
// waits as long before it reads or writes.
func (l *localLog) own(ctx context.Context, start clock.Instant) (time.Duration, error) {
	if l.owner == nil {
		return time.Hour, nil
	}
	if l.guest {
		return 0, errNotOwner
	}
	if start-l.confirmed < tick*3/4 {
		return l.confirmed + shortGrace - start, nil
	}
	err := l.owner.use(ctx, func(locks Locks) error {
		if locks != l.holder {
			l.holder, l.confirmed = locks, 0
		}
		owned, err := locks.Own(ctx)
		if err == nil && !owned {
			return errNotOwner
		}
		return err
	})
	if err != nil {
		l.confirmed, l.contested = 0, l.contested || errors.Is(err, errNotOwner)
		return 0, err
	}
	if l.confirmed == 0 {
		now := logTime(clock.Now())
		l.inherited, l.ready = now+logTime(shortGrace), now+logTime(shortGrace)
		if l.contested {
			l.ready = now + logTime(longGrace)
		}
		l.head, l.contested = Stamp{}, true
	}
	l.confirmed = start
	return shortGrace, nil
}
