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
	// version is that of the view from which it was taken, or zero if it has come from another process.
	version uint64
}

// Before reports whether a write may have begun or ended between two stamps of one Tracker.
func (s Stamp) Before(other Stamp) bool { return s.version < other.version }

// Stamp comes after Lease and just before the query whose result is to be cached. The query was planned with
// the catalog of the given generation. Its result is likely to have the tags of last, unless that is nil.
func (t *Tracker) Stamp(ctx context.Context, tables []Tag, last *Dependencies, generation uint64) (Stamp, Access) {
	likely := tables
	if last != nil {
		likely = last.tags
	}
	// A result that is read during a write serves nobody else, so a write that is nearly over is worth one exchange.
	if !t.local && t.view.writingBriefly(likely) {
		t.await(ctx, func() *round { return cmp.Or(t.flying, t.next) })
	}
	stamp, access := t.view.stamp(tables, generation)
	// What stands in the way may be the caller's own write, which is over but for its close.
	if access == Writing && t.awaitCloses(ctx, func(r record) bool { return r.reach > Tagged || r.standing }) {
		return t.view.stamp(tables, generation)
	}
	return stamp, access
}

// writingBriefly reports whether a write on the tags is under way that began only a moment ago.
func (v *view) writingBriefly(tags []Tag) bool {
	recently := clock.Now() - briefWrite
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.wide && v.widened > recently ||
		slices.ContainsFunc(tags, func(tag Tag) bool { return v.held[tag].running > 0 && v.held[tag].began > recently })
}

func (v *view) stamp(tables []Tag, generation uint64) (Stamp, Access) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if !v.trusted {
		return Stamp{}, Unavailable
	}
	if v.generation.Load() != generation || !v.untouched(tables, moment{version: v.version}) {
		return Stamp{}, Writing
	}
	return Stamp{v.epoch.Load(), v.cursor.Position, v.version}, Granted
}

// A Dependencies is what an entry keeps so that one Tracker can judge it. It must not be copied once in use.
type Dependencies struct {
	// checked is the last version at which the entry was found valid by a full look, or zero. Moving on with it
	// lets the entry outlive the view's memory of tags.
	checked atomic.Uint64
	// epoch is mixed with the Tracker's token, since versions mean nothing to another.
	epoch        uint64
	tables, tags []Tag
	stamped      moment
}

// Track records in p that a result which depends on the tags was read after the stamp. It reports false unless
// the tags include the expected tables, as when another process saw another catalog.
func (t *Tracker) Track(p *Dependencies, stamp Stamp, expected, tags []Tag) bool {
	p.tables, p.tags = slices.Clip(expected), tags
	p.epoch, p.stamped = stamp.Epoch^t.process, moment{stamp.Position, stamp.version}
	for _, tag := range tags {
		if !slices.ContainsFunc(p.tables, func(table Tag) bool { return table.slot() == tag.slot() }) {
			p.tables = append(p.tables, tag)
		}
	}
	return !slices.ContainsFunc(expected, func(table Tag) bool { return !slices.Contains(tags, table) })
}

// Tables returns the tables that need a lease: the expected ones, then any others. It is read-only.
func (p *Dependencies) Tables() []Tag { return p.tables }

// Tags returns all that the entry depends on. It is read-only.
func (p *Dependencies) Tags() []Tag { return p.tags }

// Valid reports whether the database would give the entry's result. It needs a Lease on the entry's tables.
func (t *Tracker) Valid(p *Dependencies) bool {
	v := t.view
	if v.unchanged(p) {
		return true
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.judge(p)
}

// unchanged may report false for a proof that is valid.
func (v *view) unchanged(p *Dependencies) bool {
	const fewTags = 16
	checked := p.checked.Load()
	if checked == 0 || checked < v.slotChanged[slotAll].Load() || p.epoch != v.epoch.Load()^v.process {
		return false
	}
	for _, table := range p.tables {
		if checked < v.slotChanged[table.slot()].Load() {
			return len(p.tags) <= fewTags &&
				!slices.ContainsFunc(p.tags, func(tag Tag) bool { return checked < v.tagChanged[tag%tagBuckets].Load() })
		}
	}
	return true
}

func (v *view) judge(p *Dependencies) bool {
	if p.epoch != v.epoch.Load()^v.process || !v.untouched(p.tags, p.stamped.latest(moment{version: p.checked.Load()})) {
		return false
	}
	p.checked.Store(v.version)
	return true
}

// SharedStamp returns a stamp with which other processes can judge the entry, if it is still valid. It may wait for
// an exchange, because they would take an earlier write of this process to have ended only at its close.
func (t *Tracker) SharedStamp(ctx context.Context, p *Dependencies) (Stamp, bool) {
	t.awaitCloses(ctx, func(r record) bool {
		return slices.ContainsFunc(r.tags, func(tag Tag) bool { return slices.Contains(p.tags, tag) })
	})
	v := t.view
	v.mu.RLock()
	defer v.mu.RUnlock()
	return Stamp{Epoch: v.epoch.Load(), Position: v.cursor.Position}, v.judge(p)
}
