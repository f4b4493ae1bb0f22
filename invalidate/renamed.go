package invalidate

import (
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// Reach is the old name of Scope.
//
//go:fix inline
type Reach = Scope

// Proof is the old name of Dependencies.
//
//go:fix inline
type Proof = Dependencies

// Instant has moved to package clock.
//
//go:fix inline
type Instant = clock.Instant

// Now has moved to package clock.
//
//go:fix inline
func Now() clock.Instant { return clock.Now() }

// Hurry is the old name of RequestLease.
//
//go:fix inline
func (t *Tracker) Hurry(tables []Tag, now clock.Instant) bool { return t.RequestLease(tables, now) }

// Prove is the old name of Track.
//
//go:fix inline
func (t *Tracker) Prove(d *Dependencies, stamp Stamp, expected, tags []Tag) bool {
	return t.Track(d, stamp, expected, tags)
}

// Void is the old name of Invalidate.
//
//go:fix inline
func (t *Tracker) Void(ctx context.Context, c Change) error { return t.Invalidate(ctx, c) }

// Export is the old name of SharedStamp.
//
//go:fix inline
func (t *Tracker) Export(ctx context.Context, d *Dependencies) (Stamp, bool) {
	return t.SharedStamp(ctx, d)
}

// Cost is the old name of RecordReadCost.
//
//go:fix inline
func (t *Tracker) Cost(tables []Tag, took time.Duration) { t.RecordReadCost(tables, took) }

// Suspect is the old name of SuspendCaching.
//
//go:fix inline
func (t *Tracker) Suspect() { t.SuspendCaching() }

// Superseded is the old name of DatabaseReplaced.
//
//go:fix inline
func (t *Tracker) Superseded() { t.DatabaseReplaced() }

// Keep is the old name of WatchFenceUntil.
//
//go:fix inline
func (t *Tracker) Keep(until clock.Instant) { t.WatchFenceUntil(until) }

// Fence is the old name of InvalidateByFence.
//
//go:fix inline
func (t *Tracker) Fence(ctx context.Context) error { return t.InvalidateByFence(ctx) }
