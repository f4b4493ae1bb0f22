package invalidate

import (
	"sync"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/clock"
)

const (
	// rememberedTags bounds each of a view's two generations of closed tags.
	rememberedTags = 1 << 16
	tagBuckets     = 1 << 14
)

// generations numbers those of all views, since a session on a replica moves from one tracker to another.
var generations atomic.Uint64

// A view is what a process knows of writes. Only the tracker changes it, holding its own mutex too, so the
// tracker reads it without this one.
//
// It tells of each write twice. By the log's positions, which all processes share, a write lasts from its open
// record to its close record. By the view's own versions, a write of this process lasts only while it runs, which
// is a fraction of that. Entries that were made or accepted here go by versions.
type view struct {
	process uint64
	// slotChanged and tagChanged have the version that last touched each slot and each bucket of tags. An entry
	// that was valid at a later version needs no second look, and no lock.
	slotChanged [slotCount]atomic.Uint64
	tagChanged  [tagBuckets]atomic.Uint64
	// standing counts the standing opens in each slot.
	standing [tableSlots]atomic.Int32
	// generation changes whenever the catalog may have.
	generation atomic.Uint64
	// epoch is the log's epoch mixed with the watch's token: entries are void once either changes.
	epoch atomic.Uint64

	mu      sync.RWMutex
	version uint64
	// now saves reading the clock for each tag of a change.
	now    clock.Instant
	cursor Stamp
	// trusted is clear while there may be writes that the log does not show.
	trusted bool
	opens   map[writeID]*record
	held    map[Tag]holds
	// wide is set while an open reaches all tables, and altering while one reaches the schema. widened is
	// when wide last changed.
	wide, altering bool
	widened        clock.Instant
	// recent and older map a tag to its last close. A tag that drops out raises the floor of its slot.
	recent, older map[Tag]moment
	floors        [slotCount]moment
}

// A moment is a time by both of a view's clocks. Either may be zero, which is before all others.
type moment struct{ position, version uint64 }

func (m moment) latest(other moment) moment {
	return moment{max(m.position, other.position), max(m.version, other.version)}
}

// after goes by versions where the other moment has one.
func (m moment) after(other moment) bool {
	if other.version != 0 {
		return m.version > other.version
	}
	return m.position > other.position
}

// holds counts the writes on a tag that are open in the log, and those that may be running. began is when
// the last of those became known.
type holds struct {
	logged, running int32
	began           clock.Instant
}

func newView(process uint64) *view {
	return &view{process: process, opens: map[writeID]*record{}, held: map[Tag]holds{}, recent: map[Tag]moment{}}
}

func (v *view) apply(rep *reply, trusted bool) {
	epoch := rep.head.Epoch ^ rep.watch.token
	if rep.snapshot == nil && len(rep.records) == 0 && epoch == v.epoch.Load() && trusted == v.trusted {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.version, v.now = v.version+1, clock.Now()
	schemaAt := v.floors[slotSchema].position

	if rep.snapshot != nil {
		v.restore(rep)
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
		v.wide = v.wide || open.reach > Tagged || open.position < v.floors[slotSchema].position
		v.altering = v.altering || open.reach == Schema
	}
	if v.wide != wasWide {
		v.widened = v.now
	}
	newSchema := v.epoch.Swap(epoch) != epoch || v.floors[slotSchema].position != schemaAt
	if newSchema {
		v.generation.Store(generations.Add(1))
	}
	if newSchema || v.wide != wasWide || rep.snapshot != nil {
		v.slotChanged[slotAll].Store(v.version)
	}
}

func (v *view) restore(rep *reply) {
	known := v.cursor.Position
	if rep.head.Epoch != v.cursor.Epoch {
		v.recent, v.older, v.floors, known = map[Tag]moment{}, nil, [slotCount]moment{}, 0
	}
	for at, position := range rep.snapshot.floors {
		if position > known {
			v.floors[at] = moment{position, v.version}
		}
	}
	for i := range rep.records {
		v.applyRecord(&rep.records[i])
	}
	for id := range v.opens {
		v.forget(id)
	}
	for i := range rep.snapshot.opens {
		v.applyRecord(&rep.snapshot.opens[i])
	}
}

func (v *view) applyRecord(r *record) {
	before := v.forget(r.id)
	if before != nil && r.open {
		r.position = min(r.position, before.position)
	}
	at := moment{r.position, v.version}
	if r.reach == Schema && r.position > v.floors[slotSchema].position {
		v.floors[slotSchema] = at
	}
	if r.open {
		v.opens[r.id] = r
		v.count(r, +1)
		return
	}
	if r.reach == AllRows {
		v.floors[slotAll] = at
		v.slotChanged[slotAll].Store(v.version)
	}
	// By versions, end has dealt with this write. That is not enough if its open was lost:
	//
	//  1. Another process closes the open as expired, reads the old row, and shares it.
	//  2. The write commits and ends here.
	//  3. This process accepts the shared entry, since no open is in its way.
	//  4. The close arrives, and must void that entry.
	if v.direct(r) && before != nil {
		at.version = 0
	}
	for _, tag := range r.tags {
		v.remember(tag, at)
	}
}

// direct reports whether the record is of a write that the view hears of through begin and end.
func (v *view) direct(r *record) bool { return r.id.process == v.process && !r.standing }

// begin is called just before one of the process's own writes can show.
func (v *view) begin(tags []Tag) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.version, v.now = v.version+1, clock.Now()
	for _, tag := range tags {
		v.hold(tag, holds{running: +1})
	}
}

// end is called once that write has shown or never will.
func (v *view) end(tags []Tag) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.version++
	for _, tag := range tags {
		v.hold(tag, holds{running: -1})
		v.remember(tag, moment{version: v.version})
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

func (v *view) count(open *record, by int32) {
	change := holds{logged: by, running: by}
	if v.direct(open) {
		change.running = 0
	}
	for _, tag := range open.tags {
		v.hold(tag, change)
		if open.standing {
			v.standing[tag.slot()].Add(by)
		}
	}
}

func (v *view) hold(tag Tag, change holds) {
	h := v.held[tag]
	if change.running > 0 {
		h.began = v.now
	}
	if h.logged, h.running = h.logged+change.logged, h.running+change.running; h.logged == 0 && h.running == 0 {
		delete(v.held, tag)
	} else {
		v.held[tag] = h
	}
	if change.running != 0 {
		v.touch(tag)
	}
}

func (v *view) remember(tag Tag, at moment) {
	if len(v.recent) >= rememberedTags {
		for old, at := range v.older {
			v.floors[old.slot()] = v.floors[old.slot()].latest(at)
		}
		v.older, v.recent = v.recent, make(map[Tag]moment, rememberedTags)
	}
	v.recent[tag] = v.recent[tag].latest(at)
	if at.version != 0 {
		v.touch(tag)
	}
}

func (v *view) touch(tag Tag) {
	v.tagChanged[tag%tagBuckets].Store(v.version)
	v.slotChanged[tag.slot()].Store(v.version)
}

// untouched reports whether no write on the tags is under way, or has ended after the moment.
func (v *view) untouched(tags []Tag, since moment) bool {
	if v.wide || v.floors[slotAll].latest(v.floors[slotSchema]).after(since) {
		return false
	}
	for _, tag := range tags {
		if h := v.held[tag]; h.running > 0 || h.logged > 0 && since.version == 0 ||
			v.floors[tag.slot()].latest(v.recent[tag]).latest(v.older[tag]).after(since) {
			return false
		}
	}
	return true
}
