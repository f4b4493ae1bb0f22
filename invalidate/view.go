package invalidate

import (
	"sync"
	"sync/atomic"
)

// rememberedTags bounds each of a view's two generations of closed tags.
const rememberedTags = 1 << 16

// generations numbers those of all views, since a session on a replica moves from one tracker to another.
var generations atomic.Uint64

// A view is what a process has learnt from the log. Only the tracker changes it, holding its own mutex too,
// so the tracker reads it without this one.
type view struct {
	// changed has, for each slot, the version that last touched it. An entry that was valid at a later
	// version needs no second look, and no lock.
	changed [slotCount]atomic.Uint64
	// standing counts the standing opens in each slot.
	standing [tableSlots]atomic.Int32
	// generation changes whenever the catalog may have.
	generation atomic.Uint64
	// epoch is the log's epoch mixed with the watch's token: entries are void once either changes.
	epoch atomic.Uint64

	mu      sync.RWMutex
	version uint64
	cursor  Stamp
	// trusted is clear while there may be writes that the log does not show.
	trusted bool
	opens   map[writeID]*record
	// held counts the opens on each tag.
	held map[Tag]int
	// wide is set while an open reaches all tables, and altering while one reaches the schema.
	wide, altering bool
	// recent and older map a tag to its last close. A tag that drops out raises the floor of its slot.
	recent, older map[Tag]uint64
	floors        [slotCount]uint64
}

func newView() *view {
	return &view{opens: map[writeID]*record{}, held: map[Tag]int{}, recent: map[Tag]uint64{}}
}

func (v *view) apply(rep *reply, trusted bool) {
	epoch := rep.head.Epoch ^ rep.watch.token
	if rep.snapshot == nil && len(rep.records) == 0 && epoch == v.epoch.Load() && trusted == v.trusted {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.version++
	schemaAt := v.floors[slotSchema]

	if rep.snapshot != nil {
		v.restore(rep.snapshot, rep.records)
	} else {
		for i := range rep.records {
			v.applyRecord(&rep.records[i])
		}
	}
	v.cursor, v.trusted = rep.head, trusted

	wasWide := v.wide
	v.wide, v.altering = false, false
	for _, open := range v.opens {
		// A write that was open when the schema changed may meet a trigger that its tags know nothing of.
		v.wide = v.wide || open.reach > Tagged || open.position < v.floors[slotSchema]
		v.altering = v.altering || open.reach == Schema
	}
	newSchema := v.epoch.Swap(epoch) != epoch || v.floors[slotSchema] != schemaAt
	if newSchema {
		v.generation.Store(generations.Add(1))
	}
	if newSchema || v.wide != wasWide || rep.snapshot != nil {
		v.changed[slotAll].Store(v.version)
	}
}

func (v *view) restore(s *snapshot, records []record) {
	v.recent, v.older, v.floors = map[Tag]uint64{}, nil, [slotCount]uint64{}
	for at, position := range s.floors {
		v.floors[at] = position
	}
	for i := range records {
		v.applyRecord(&records[i])
	}
	for id := range v.opens {
		v.forget(id)
	}
	for i := range s.opens {
		v.applyRecord(&s.opens[i])
	}
}

func (v *view) applyRecord(r *record) {
	if before := v.forget(r.id); before != nil && r.open {
		r.position = min(r.position, before.position)
	}
	if r.reach == Schema {
		v.floors[slotSchema] = max(v.floors[slotSchema], r.position)
	}
	if r.open {
		v.opens[r.id] = r
		v.count(r, +1)
		return
	}
	if r.reach == AllRows {
		v.floors[slotAll] = r.position
		v.changed[slotAll].Store(v.version)
	}
	for _, tag := range r.tags {
		v.remember(tag, r.position)
	}
}

func (v *view) forget(id writeID) *record {
	open := v.opens[id]
	if open != nil {
		delete(v.opens, id)
		v.count(open, -1)
	}
	return open
}

func (v *view) count(open *record, by int) {
	for _, tag := range open.tags {
		if v.held[tag] += by; v.held[tag] == 0 {
			delete(v.held, tag)
		}
		if open.standing {
			v.standing[tag.slot()].Add(int32(by))
		}
		v.changed[tag.slot()].Store(v.version)
	}
}

func (v *view) remember(tag Tag, position uint64) {
	if len(v.recent) >= rememberedTags {
		for old, at := range v.older {
			v.floors[old.slot()] = max(v.floors[old.slot()], at)
		}
		v.older, v.recent = v.recent, make(map[Tag]uint64, rememberedTags)
	}
	v.recent[tag] = position
	v.changed[tag.slot()].Store(v.version)
}

// untouched reports whether no write on the tags is open, or has closed after the position.
func (v *view) untouched(tags []Tag, position uint64) bool {
	if v.wide || position < max(v.floors[slotAll], v.floors[slotSchema]) {
		return false
	}
	for _, tag := range tags {
		if position < v.floors[tag.slot()] || position < v.recent[tag] || position < v.older[tag] || v.held[tag] > 0 {
			return false
		}
	}
	return true
}
