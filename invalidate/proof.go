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

// Init records that a result which depends on the tags was read after the stamp. The tags start with those of
// whole tables. It reports false unless those include the expected ones, as when another process saw another
// catalog.
func (p *Proof) Init(stamp Stamp, expected, tags []Tag) bool {
	p.tables, p.tags, p.epoch = slices.Clip(expected), tags, stamp.Epoch
	p.position.Store(stamp.Position)
	for _, tag := range tags {
		if !slices.ContainsFunc(p.tables, func(table Tag) bool { return table.slot() == tag.slot() }) {
			p.tables = append(p.tables, tag)
		}
	}
	return !slices.ContainsFunc(expected, func(table Tag) bool { return !slices.Contains(tags, table) })
}

// Tables returns the tables that need a lease: the expected ones, then any others. It is read-only.
func (p *Proof) Tables() []Tag { return p.tables }

// Tags returns all that the entry depends on. It is read-only.
func (p *Proof) Tags() []Tag { return p.tags }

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
