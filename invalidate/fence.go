package invalidate

import (
	"context"
	"slices"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// A fence is a lock in the database that tells all readers to stop trusting their entries. It is held for the
// writes that the log does not know of. The tracker's mutex guards it.
type fence struct {
	// since is when it went up, or zero, and confirmed when the last query that found it up was sent.
	since, confirmed clock.Instant
	// err is from the last attempt to raise it, which began at tried.
	err   error
	tried clock.Instant
	// used is when a write last asked for it.
	used clock.Instant
	// news is closed and replaced after each attempt.
	news chan struct{}
}

// elsewhereLife is how long the fence of another schema stays up after a write there, since raising it again
// costs the next write a watch period.
const elsewhereLife = 10 * time.Second

func (t *Tracker) raise(schema string) *fence {
	f := t.fences[schema]
	if f == nil {
		f = &fence{news: make(chan struct{})}
		if t.life.Err() == nil {
			t.fences[schema] = f
			t.workers.Go(func() { t.hold(schema, f) })
		}
	}
	return f
}

// behind raises the fences of the schemas for a write that began at the given time. It returns nil once all
// are ready, and until then a channel to wait on.
func (t *Tracker) behind(schemas []string, began clock.Instant) (pending <-chan struct{}, err error) {
	now := clock.Now()
	for _, schema := range schemas {
		f := t.raise(schema)
		f.used = now
		if f.err != nil && f.tried > began {
			return nil, unannouncedError{f.err}
		}
		if f.since == 0 || now < f.since+fenceWait || now > f.confirmed+fenceLife {
			pending = f.news
		}
	}
	return pending, nil
}

// hold keeps a fence up for as long as it is needed.
func (t *Tracker) hold(schema string, f *fence) {
	line := newLine(t.dial)
	defer line.close()
	for {
		sent := clock.Now()
		ctx, cancel := context.WithTimeout(t.life, callLimit)
		err := line.use(ctx, func(locks Locks) error { return locks.Raise(ctx, schema) })
		cancel()

		t.mu.Lock()
		now := clock.Now()
		f.err, f.tried, f.confirmed = err, sent, sent
		if err != nil {
			f.since = 0
		} else if f.since == 0 {
			f.since = now
		}
		close(f.news)
		f.news = make(chan struct{})
		next := sent + slowTick
		if ripe := f.since + fenceWait; now < ripe {
			next = min(next, ripe)
		} else if !t.needs(schema, f, now) {
			delete(t.fences, schema)
			t.mu.Unlock()
			return
		}
		t.mu.Unlock()

		if clock.SleepUntil(t.life, next) != nil || t.life.Err() != nil {
			return
		}
	}
}

func (t *Tracker) needs(schema string, f *fence, now clock.Instant) bool {
	for w := range t.writes {
		if schema == "" && !w.logged || slices.Contains(w.change.Elsewhere, schema) && (t.local || !w.logged) {
			return true
		}
	}
	if schema == "" {
		return t.down != nil || t.fencing > 0
	}
	return now-f.used < elsewhereLife
}
