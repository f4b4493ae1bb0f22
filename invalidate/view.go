package invalidate

import (
	"sync"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/clock"
)

const (
	// rememberedTags bounds each of a view's two maps of closed tags.
	rememberedTags = 1 << 16
	tagBuckets     = 1 << 14
)

// generations numbers the generations of all views, since a session on a replica moves from one tracker to another.
var generations atomic.Uint64

// A logView, or view for short, is the process's copy of the log: what it knows of writes. Only the tracker changes
// it, and holds its own mutex too when it does, so the tracker can read it without the view's.
//
// It keeps time in two ways. By the log's positions, which all processes share, a write lasts from its open record
// to its close record. By the view's own versions, a write of this process lasts only while it runs, which is a
// fraction of that. Entries that were made or accepted here go by versions.
type logView struct {
	process uint64
	// slotChanged and tagChanged have the version that last touched each slot and each bucket of tags. An entry
	// that was valid at a later version needs no second check, and no lock.
	slotChanged [slotCount]atomic.Uint64
	tagChanged  [tagBuckets]atomic.Uint64
	// standing counts the standing opens in each slot.
	standing [tableSlots]atomic.Int32
	// generation changes whenever the catalog may have changed.
	generation atomic.Uint64
	// epoch is the log's epoch mixed with the watch's token, so a change of either invalidates all entries.
	epoch atomic.Uint64

	mu sync.RWMutex
	// version counts the changes of the view, and changedAt is the time of the last.
	version   uint64
	changedAt clock.Instant
	// cursor is how far the view has read the log.
	cursor Stamp
	// trusted is false while there may be writes that the log does not have.
	trusted bool
	// opens has the writes that are open in the log, and writers counts them by tag.
	opens   map[writeID]*record
	writers map[Tag]writerCount
	// writingAll is set while an open write may change any table, and altering while one may change the schema.
	writingAll, altering bool
	writingAllSince      clock.Instant
	// recent and older map a tag to its last close. When recent is full it replaces older, and each tag that is
	// forgotten raises the floor of its slot. Every tag counts as written at its slot's floor.
	recent, older map[Tag]moment
	floors        [slotCount]moment
}

// A moment is a time by both of a view's clocks. Either may be zero, which is before all others.
type moment struct{ position, version uint64 }

func (m moment) latest(other moment) moment {
	return moment{max(m.position, other.position), max(m.version, other.version)}
}

// after compares versions if the other moment has one, and otherwise positions.
func (m moment) after(other moment) bool {
	if other.version != 0 {
		return m.version > other.version
	}
	return m.position > other.position
}

// A writerCount counts the writes on a tag that are open in the log, and those that may be running. A write of
// another process counts as running for as long as it is open.
type writerCount struct {
	logged, running int32
	// lastBegan is when the view learned of the last running write.
	lastBegan clock.Instant
}

func newView(process uint64) *logView {
	return &logView{process: process, opens: map[writeID]*record{}, writers: map[Tag]writerCount{}, recent: map[Tag]moment{}}
}

// writtenSince reports whether a write on the tags is under way, or has ended after the moment.
func (v *logView) writtenSince(tags []Tag, since moment) bool {
	if v.writingAll || v.floors[slotAll].latest(v.floors[slotSchema]).after(since) {
		return true
	}
	byPosition := since.version == 0
	for _, tag := range tags {
		count := v.writers[tag]
		openInLog := byPosition && count.logged > 0
		lastClose := v.floors[tag.slot()].latest(v.recent[tag]).latest(v.older[tag])
		if count.running > 0 || openInLog || lastClose.after(since) {
			return true
		}
	}
	return false
}

// hasStandingOpen needs no lock.
func (v *logView) hasStandingOpen(table Tag) bool { return v.standing[table.slot()].Load() > 0 }

// lockForChange locks the view and starts a new version. The caller unlocks it.
func (v *logView) lockForChange() {
	v.mu.Lock()
	v.version++
	v.changedAt = clock.Now()
}

// apply brings the view up to the head of the log.
func (v *logView) apply(rep *reply, trusted bool) {
	epoch := rep.head.Epoch ^ rep.watch.token
	newEpoch := epoch != v.epoch.Load()
	if rep.snapshot == nil && len(rep.records) == 0 && !newEpoch && trusted == v.trusted {
		return
	}
	v.lockForChange()
	defer v.mu.Unlock()
	oldSchema, wasWritingAll := v.floors[slotSchema].position, v.writingAll

	if rep.snapshot != nil {
		v.restore(rep)
	} else {
		v.applyRecords(rep.records)
	}
	v.cursor, v.trusted = rep.head, trusted

	v.writingAll, v.altering = false, false
	for _, open := range v.opens {
		// A write that was open when the schema changed may meet a trigger that its tags know nothing of.
		predatesSchema := open.position < v.floors[slotSchema].position
		v.writingAll = v.writingAll || open.extent > Tagged || predatesSchema
		v.altering = v.altering || open.extent == Schema
	}
	if v.writingAll != wasWritingAll {
		v.writingAllSince = v.changedAt
	}
	v.epoch.Store(epoch)
	newSchema := newEpoch || v.floors[slotSchema].position != oldSchema
	if newSchema {
		v.generation.Store(generations.Add(1))
	}
	if newSchema || v.writingAll != wasWritingAll || rep.snapshot != nil {
		v.slotChanged[slotAll].Store(v.version)
	}
}

// restore applies a reply whose snapshot stands in for records that the view has missed.
func (v *logView) restore(rep *reply) {
	known := v.cursor.Position
	if rep.head.Epoch != v.cursor.Epoch {
		v.recent, v.older, v.floors = map[Tag]moment{}, nil, [slotCount]moment{}
		known = 0
	}
	for s, position := range rep.snapshot.floors {
		if position > known {
			v.floors[s] = moment{position, v.version}
		}
	}
	v.applyRecords(rep.records)
	// The snapshot lists every write that is open at the head, so it overrules what the records have left open.
	for id := range v.opens {
		v.removeOpen(id)
	}
	v.applyRecords(rep.snapshot.opens)
}

// applyRecords keeps pointers to the open records.
func (v *logView) applyRecords(records []record) {
	for i := range records {
		v.applyRecord(&records[i])
	}
}

func (v *logView) applyRecord(r *record) {
	earlierOpen := v.removeOpen(r.id)
	if earlierOpen != nil && r.open {
		r.position = min(r.position, earlierOpen.position) // A renewed open has been open since the first.
	}
	at := moment{r.position, v.version}
	if r.extent == Schema && r.position > v.floors[slotSchema].position {
		v.floors[slotSchema] = at
	}
	if r.open {
		v.opens[r.id] = r
		v.countOpen(r, +1)
		return
	}
	if r.extent == AllRows {
		v.floors[slotAll] = at
		v.slotChanged[slotAll].Store(v.version)
	}
	// By versions, endOwnWrite has dealt with a write of this process. That is not enough if its open was lost:
	//
	//  1. Another process closes the open as expired, reads the old row, and shares it.
	//  2. The write commits and ends here.
	//  3. This process accepts the shared entry, since no open is in its way.
	//  4. The close arrives, and must invalidate that entry.
	if v.isOwnWrite(r) && earlierOpen != nil {
		at.version = 0
	}
	for _, tag := range r.tags {
		v.rememberClose(tag, at)
	}
}

// isOwnWrite reports whether the record is of a write that the view hears of through beginOwnWrite and endOwnWrite.
func (v *logView) isOwnWrite(r *record) bool { return r.id.process == v.process && !r.standing }

// beginOwnWrite is called just before one of the process's own writes can become visible.
func (v *logView) beginOwnWrite(tags []Tag) {
	v.lockForChange()
	defer v.mu.Unlock()
	for _, tag := range tags {
		v.countWriter(tag, writerCount{running: +1})
	}
}

// endOwnWrite is called once that write has become visible or never will.
func (v *logView) endOwnWrite(tags []Tag) {
	v.lockForChange()
	defer v.mu.Unlock()
	for _, tag := range tags {
		v.countWriter(tag, writerCount{running: -1})
		v.rememberClose(tag, moment{version: v.version})
	}
}

// removeOpen returns the open that it has removed, or nil if there was none.
func (v *logView) removeOpen(id writeID) *record {
	open := v.opens[id]
	if open != nil {
		delete(v.opens, id)
		v.countOpen(open, -1)
	}
	return open
}

func (v *logView) countOpen(open *record, by int32) {
	delta := writerCount{logged: by, running: by}
	if v.isOwnWrite(open) {
		delta.running = 0
	}
	for _, tag := range open.tags {
		v.countWriter(tag, delta)
		if open.standing {
			v.standing[tag.slot()].Add(by)
		}
	}
}

func (v *logView) countWriter(tag Tag, delta writerCount) {
	count := v.writers[tag]
	count.logged += delta.logged
	count.running += delta.running
	if delta.running > 0 {
		count.lastBegan = v.changedAt
	}
	if count.logged == 0 && count.running == 0 {
		delete(v.writers, tag)
	} else {
		v.writers[tag] = count
	}
	if delta.running != 0 {
		v.markChanged(tag)
	}
}

func (v *logView) rememberClose(tag Tag, at moment) {
	if len(v.recent) >= rememberedTags {
		for forgotten, closed := range v.older {
			v.floors[forgotten.slot()] = v.floors[forgotten.slot()].latest(closed)
		}
		v.older, v.recent = v.recent, make(map[Tag]moment, rememberedTags)
	}
	v.recent[tag] = v.recent[tag].latest(at)
	if at.version != 0 {
		v.markChanged(tag)
	}
}

// markChanged makes the entries that may depend on the tag fail their quick check.
func (v *logView) markChanged(tag Tag) {
	v.tagChanged[tag%tagBuckets].Store(v.version)
	v.slotChanged[tag.slot()].Store(v.version)
}
