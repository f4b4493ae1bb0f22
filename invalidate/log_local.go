package invalidate

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// localLog is the log without Redis. It has one reader, so it keeps no records and no leases. It is within
// reach only while the process holds the database's owner lock. All other processes find their own logs down,
// and so read from the database and write behind the fence.
type localLog struct {
	// conn holds the owner lock. An embedded database has no lock to hold, and conn then has no way to dial.
	conn *lockConn
	// guest is set if the lock is to be left to others.
	guest bool

	// mu is needed because an exchange that has been given up may still be running when the next one starts.
	mu sync.Mutex
	// confirmedAt is when the last query that found the lock ours was sent, or zero if it is not ours.
	confirmedAt clock.Instant
	// holder is the connection that was last asked. A new one holds nothing.
	holder Locks
	// contested is set once another process may have been the owner while this one ran.
	contested bool
	// earlierLeasesEnd is when the leases of an earlier owner have run out.
	earlierLeasesEnd logTime
	graceEnds        logTime
	head             Stamp
	watch            watch
}

func (l *localLog) exchange(ctx context.Context, req *request) (*reply, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lease, err := l.confirmOwnership(ctx)
	if err != nil {
		return nil, err
	}

	rep := &reply{now: logTime(clock.Now()), graceEnds: l.graceEnds, lease: lease, records: slices.Clone(req.records)}
	if req.cursor != l.head || l.head.Epoch == 0 {
		// The lock is newly taken, or the tracker has missed a reply, which cannot be sent again. A new epoch begins.
		l.head, l.watch = Stamp{Epoch: newToken()}, watch{}
		rep.snapshot = &snapshot{}
	} else if p := req.proposal; p != nil && p.replaces == l.watch.token {
		l.watch = p.watch
	}
	for i := range rep.records {
		l.head.Position++
		r := &rep.records[i]
		r.position, r.at = l.head.Position, rep.now
		if rep.snapshot != nil && r.open {
			rep.snapshot.opens = append(rep.snapshot.opens, *r)
		}
	}
	rep.leaseEnds = make(map[slot]logTime, len(req.querySlots))
	for _, s := range req.querySlots {
		rep.leaseEnds[s] = l.earlierLeasesEnd
	}
	rep.head, rep.watch = l.head, l.watch
	return rep, nil
}

// confirmOwnership makes sure of the owner lock, and says for how long that can be relied on. A new owner waits as
// long before it reads or writes.
func (l *localLog) confirmOwnership(ctx context.Context) (time.Duration, error) {
	start := clock.Now()
	switch {
	case l.conn.dial == nil:
		return time.Hour, nil
	case l.guest:
		return 0, errNotOwner
	case start-l.confirmedAt < tick*3/4:
		return l.confirmedAt + shortGrace - start, nil
	}
	err := l.conn.use(ctx, func(ctx context.Context, locks Locks) error {
		if locks != l.holder {
			l.holder, l.confirmedAt = locks, 0
		}
		owned, err := locks.Own(ctx)
		if err == nil && !owned {
			l.contested = true
			return errNotOwner
		}
		return err
	})
	if err != nil {
		l.confirmedAt = 0
		return 0, err
	}
	if l.confirmedAt == 0 {
		now := logTime(clock.Now())
		l.earlierLeasesEnd, l.graceEnds = now+logTime(shortGrace), now+logTime(shortGrace)
		if l.contested {
			l.graceEnds = now + logTime(longGrace)
		}
		l.head = Stamp{}
		l.contested = true // Should the lock have to be taken again, another process may have had it in between.
	}
	l.confirmedAt = start
	return shortGrace, nil
}
