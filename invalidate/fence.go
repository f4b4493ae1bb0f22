package invalidate

import (
	"context"
	"slices"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// This file is the writers' side of the fence. The readers' side is in watch.go.

const (
	// ownSchema names the fence of the Tracker's own database.
	ownSchema = ""
	// otherFenceLife is how long the fence of another schema stays up after a write there, since raising it again
	// costs the next write a watch period.
	otherFenceLife = 10 * time.Second
)

// A fenceSet has the fences that this process holds or is trying to raise. The tracker's mutex guards it.
type fenceSet struct {
	bySchema map[string]*fence
	// manual counts the calls of InvalidateByFence that are under way.
	manual int
}

// A fence is a lock in the database that tells all readers to stop trusting their entries. It is held for the
// writes that the log does not know of. Each has a goroutine and a connection of its own.
type fence struct {
	// raisedAt is when it went up, or zero while it is not up.
	raisedAt clock.Instant
	// attemptedAt is when the last attempt to raise or confirm it began, and err is how that attempt failed.
	attemptedAt clock.Instant
	err         error
	// attemptEnded is closed and replaced after each attempt.
	attemptEnded chan struct{}
	// usedAt is when a write last asked for it.
	usedAt clock.Instant
}

// raiseFence starts to raise a schema's fence, unless that has begun already. It does not wait.
func (t *Tracker) raiseFence(schema string) *fence {
	f := t.fences.bySchema[schema]
	if f == nil {
		f = &fence{attemptEnded: make(chan struct{})}
		if t.lifetime.Err() == nil {
			t.fences.bySchema[schema] = f
			t.workers.Go(func() { t.holdFence(schema, f) })
		}
	}
	return f
}

// requireFences raises the fences of the schemas for a write that began at the given time. While some are not ready it
// returns a channel to wait on before calling again. It returns nil once all are ready, or with an error.
func (t *Tracker) requireFences(schemas []string, began clock.Instant) (pending <-chan struct{}, err error) {
	now := clock.Now()
	for _, schema := range schemas {
		f := t.raiseFence(schema)
		f.usedAt = now
		if f.err != nil && f.attemptedAt > began {
			return nil, unannouncedError{f.err}
		}
		seenByReaders := f.raisedAt != 0 && now >= f.raisedAt+fenceWait
		if !seenByReaders || now > f.attemptedAt+fenceLife {
			pending = f.attemptEnded
		}
	}
	return pending, nil
}

// holdFence is the goroutine that keeps a fence up for as long as it is needed.
func (t *Tracker) holdFence(schema string, f *fence) {
	conn := newLockConn(t.config.Dial)
	defer conn.close()
	for t.lifetime.Err() == nil {
		began := clock.Now()
		err := conn.use(t.lifetime, func(ctx context.Context, locks Locks) error { return locks.Raise(ctx, schema) })

		t.mu.Lock()
		now := clock.Now()
		f.attemptedAt, f.err = began, err
		if err != nil {
			f.raisedAt = 0
		} else if f.raisedAt == 0 {
			f.raisedAt = now
		}
		close(f.attemptEnded)
		f.attemptEnded = make(chan struct{})
		next := began + slowTick
		// A fence stays up until it is ready even if nobody needs it, because readers rely on none being shorter.
		if readyAt := f.raisedAt + fenceWait; now < readyAt {
			next = min(next, readyAt)
		} else if !t.needsFence(schema, f, now) {
			delete(t.fences.bySchema, schema)
			t.mu.Unlock()
			return
		}
		t.mu.Unlock()
		clock.Wait(t.lifetime, nil, next)
	}
}

func (t *Tracker) needsFence(schema string, f *fence, now clock.Instant) bool {
	for _, w := range t.writes.open {
		if slices.Contains(t.fencesFor(w), schema) {
			return true
		}
	}
	if schema == ownSchema {
		return t.outage.err != nil || t.fences.manual > 0
	}
	return now-f.usedAt < otherFenceLife
}

// InvalidateByFence invalidates the entries of every process on the database, whichever log it follows.
func (t *Tracker) InvalidateByFence(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fences.manual++
	defer func() { t.fences.manual-- }()
	began := clock.Now()
	for {
		pending, err := t.requireFences([]string{ownSchema}, began)
		if pending == nil {
			return err
		}
		if err := t.waitUnlocked(ctx, pending, nil); err != nil {
			return err
		}
	}
}
