package invalidate

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// A Stamp is a place in the log.
type Stamp struct {
	// Epoch is random, and changes whenever records may have been missed.
	Epoch    uint64
	Position uint64
	// version is that of the view from which the stamp was taken, or zero if it has come from another process.
	version uint64
}

// Before reports whether a write may have begun or ended between two stamps of one Tracker.
func (s Stamp) Before(other Stamp) bool { return s.version < other.version }

// Stamp comes after Lease, and just before the query whose result is to be cached. The query was planned with the
// catalog of the given generation. If the query has had an entry before, previous says which tags to expect.
func (t *Tracker) Stamp(ctx context.Context, tables []Tag, previous *Dependencies, generation uint64) (Stamp, Access) {
	expected := tables
	if previous != nil {
		expected = previous.tags
	}
	// A result that is read during a write serves nobody else, so a write that is nearly over is worth one exchange.
	if !t.logIsLocal() && t.view.hasRecentWrite(expected) {
		t.awaitChosen(ctx, func() *exchange { return cmp.Or(t.exchanges.current, t.exchanges.next) })
	}
	stamp, access := t.view.stamp(tables, generation)
	// What stands in the way may be the caller's own write, which is over but for its close.
	if access == Writing && t.awaitCloses(ctx, func(r record) bool { return r.extent > Tagged || r.standing }) {
		return t.view.stamp(tables, generation)
	}
	return stamp, access
}

// hasRecentWrite reports whether a write on the tags is under way that began only a moment ago.
func (v *logView) hasRecentWrite(tags []Tag) bool {
	recently := clock.Now() - briefWrite
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.writingAll && v.writingAllSince > recently {
		return true
	}
	return slices.ContainsFunc(tags, func(tag Tag) bool { return v.writers[tag].running > 0 && v.writers[tag].lastBegan > recently })
}

func (v *logView) stamp(tables []Tag, generation uint64) (Stamp, Access) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if !v.trusted {
		return Stamp{}, Unavailable
	}
	if v.generation.Load() != generation || v.writtenSince(tables, moment{version: v.version}) {
		return Stamp{}, Writing
	}
	return Stamp{v.epoch.Load(), v.cursor.Position, v.version}, Granted
}

// Dependencies is what an entry keeps so that one Tracker can tell whether it is still valid: its tags and its stamp.
// It must not be copied once it is in use.
type Dependencies struct {
	// validAt is the view's version at the last full check that found the entry valid, or zero. Later checks start
	// from there, which lets the entry outlive the view's memory of tags.
	validAt atomic.Uint64
	// epoch is mixed with the Tracker's own token, because one view's versions mean nothing to another.
	epoch        uint64
	tables, tags []Tag
	stamped      moment
}

// Track records in d that a result which depends on the tags was read after the stamp. It reports false unless the
// tags include the expected tables, which they may not if another process made the entry from another catalog.
func (t *Tracker) Track(d *Dependencies, stamp Stamp, expected, tags []Tag) bool {
	d.epoch = stamp.Epoch ^ t.process
	d.stamped = moment{stamp.Position, stamp.version}
	d.tables, d.tags = slices.Clip(expected), tags
	for _, tag := range tags {
		if !slices.ContainsFunc(d.tables, func(table Tag) bool { return table.slot() == tag.slot() }) {
			d.tables = append(d.tables, tag)
		}
	}
	return !slices.ContainsFunc(expected, func(table Tag) bool { return !slices.Contains(tags, table) })
}

// Tables returns the tables that need a lease: the expected ones, then any others. The caller must not change them.
func (d *Dependencies) Tables() []Tag { return d.tables }

// Tags returns all that the entry depends on. The caller must not change them.
func (d *Dependencies) Tags() []Tag { return d.tags }

// Valid reports whether the database would give the entry's result. It needs a Lease on the entry's tables.
func (t *Tracker) Valid(d *Dependencies) bool {
	v := t.view
	if v.checkQuickly(d) {
		return true
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.checkFully(d)
}

// checkQuickly takes no lock. It reports true if nothing near the entry's tags has changed since its last full
// check, so it may report false for an entry that is valid.
func (v *logView) checkQuickly(d *Dependencies) bool {
	const fewTags = 16
	validAt := d.validAt.Load()
	if validAt == 0 || validAt < v.slotChanged[slotAll].Load() || d.epoch != v.epoch.Load()^v.process {
		return false
	}
	for _, table := range d.tables {
		if validAt < v.slotChanged[table.slot()].Load() {
			return len(d.tags) <= fewTags &&
				!slices.ContainsFunc(d.tags, func(tag Tag) bool { return validAt < v.tagChanged[tag%tagBuckets].Load() })
		}
	}
	return true
}

// checkFully needs the view's lock, for reading at least.
func (v *logView) checkFully(d *Dependencies) bool {
	since := d.stamped.latest(moment{version: d.validAt.Load()})
	if d.epoch != v.epoch.Load()^v.process || v.writtenSince(d.tags, since) {
		return false
	}
	d.validAt.Store(v.version)
	return true
}

// SharedStamp returns a stamp with which other processes can check the entry, if it is still valid. It may wait for
// an exchange, because they would take an earlier write of this process to have ended only at its close record.
func (t *Tracker) SharedStamp(ctx context.Context, d *Dependencies) (Stamp, bool) {
	t.awaitCloses(ctx, func(r record) bool {
		return slices.ContainsFunc(r.tags, func(tag Tag) bool { return slices.Contains(d.tags, tag) })
	})
	v := t.view
	v.mu.RLock()
	defer v.mu.RUnlock()
	return Stamp{Epoch: v.epoch.Load(), Position: v.cursor.Position}, v.checkFully(d)
}
