package invalidate

import (
	"slices"
	"sync/atomic"
)

// A Proof is what an entry keeps so that it can be judged. It must not be copied once in use.
type Proof struct {
	tables, tags []Tag
	epoch        uint64
	// position moves forward each time the entry is found valid, so that it outlives the view's memory of
	// tags. checked is the view's version at that time.
	position, checked atomic.Uint64
}

// Init records that a result of the tables, which depends on the tags, was read after the stamp. It reports
// false if the two disagree, as when another process saw another catalog.
func (p *Proof) Init(stamp Stamp, tables, tags []Tag) bool {
	p.tables, p.tags, p.epoch = tables, tags, stamp.Epoch
	p.position.Store(stamp.Position)
	for _, tag := range tags {
		if !slices.ContainsFunc(tables, func(table Tag) bool { return table.slot() == tag.slot() }) {
			return false
		}
	}
	return !slices.ContainsFunc(tables, func(table Tag) bool { return !slices.Contains(tags, table) })
}

// Valid reports whether the database would give the entry's result. It needs a Lease on the entry's tables.
func (t *Tracker) Valid(p *Proof) bool {
	v := t.view
	checked := p.checked.Load()
	unchanged := checked != 0 && checked >= v.changed[slotAll].Load()
	for _, table := range p.tables {
		unchanged = unchanged && checked >= v.changed[table.slot()].Load()
	}
	if unchanged && p.epoch == v.epoch.Load() {
		return true
	}

	v.mu.RLock()
	defer v.mu.RUnlock()
	position := p.position.Load()
	if p.epoch != v.epoch.Load() || !v.untouched(p.tags, position) {
		return false
	}
	p.position.Store(max(position, v.cursor.Position))
	p.checked.Store(v.version)
	return true
}
