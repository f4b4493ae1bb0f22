// Package clock reads the process's monotonic clock, and waits on it.
package clock

import (
	"context"
	"sync/atomic"
	"time"
)

// An Instant is a reading of the process's monotonic clock. It is always above zero, so zero can stand for
// "never". Unlike a time.Time, it fits in an atomic integer.
type Instant = time.Duration

// origin lies an hour back, so that a zero Instant is long ago even just after the process has started.
var origin = time.Now().Add(-time.Hour)

// Now reads the monotonic clock alone, at half the cost of time.Now.
func Now() Instant { return time.Since(origin) }

// Wait blocks until done is closed, the deadline passes or ctx ends. It reports whether done was closed.
func Wait(ctx context.Context, done <-chan struct{}, deadline Instant) bool {
	select {
	case <-done:
		return true
	case <-time.After(deadline - Now()):
	case <-ctx.Done():
	}
	return false
}

// SleepUntil blocks until the given time, or returns ctx's error if that ends first. A time that has already passed
// is never an error.
func SleepUntil(ctx context.Context, at Instant) error {
	if at <= Now() {
		return nil
	}
	Wait(ctx, nil, at)
	return ctx.Err()
}

// A Deadline is an instant that only ever moves later. It is safe for concurrent use, and its zero value has passed.
type Deadline struct{ at atomic.Int64 }

// After reports whether the deadline is later than now.
func (d *Deadline) After(now Instant) bool { return d.at.Load() > int64(now) }

// Extend makes sure that the deadline is not before until. When it has to move the deadline it adds the margin, which
// keeps most of the following calls from writing to memory that all processors share.
func (d *Deadline) Extend(until Instant, margin time.Duration) {
	for {
		old := d.at.Load()
		if int64(until) <= old || d.at.CompareAndSwap(old, int64(until+margin)) {
			return
		}
	}
}
