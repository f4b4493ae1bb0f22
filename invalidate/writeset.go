package invalidate

import (
	"context"
	"slices"
	"time"
)

// A writeSet has the process's own writes, and what the log has yet to be told about them. The tracker's mutex
// guards it.
type writeSet struct {
	// open has the writes that have not ended, standing opens included.
	open       map[writeID]*Write
	lastSerial uint64
	// closes wait for the next exchange.
	closes []record
	// droppedCloses is the extent of one close that stands in for all that could not be sent, or Nothing. It keeps
	// the memory of an outage bounded.
	droppedCloses Extent
	// databaseReplaced is set once the database is known to be gone, and its unfinished writes with it.
	databaseReplaced bool
}

// addWrite puts a new write in the set, so that the next exchange sends its open.
func (t *Tracker) addWrite(c Change) *Write {
	t.writes.lastSerial++
	w := &Write{tracker: t, change: c, id: writeID{t.process, t.writes.lastSerial}}
	t.writes.open[w.id] = w
	return w
}

// dropCloses gives up on sending the closes among the records, and widens droppedCloses to cover them.
func (s *writeSet) dropCloses(records ...record) {
	for _, r := range records {
		if !r.open {
			s.droppedCloses = max(s.droppedCloses, r.extent, AllRows)
		}
	}
}

// addTo puts the closes in a request, and the opens that are new, lost or due for renewal.
func (s *writeSet) addTo(e *exchange) {
	req := &e.req
	req.records, s.closes = s.closes, nil
	if s.droppedCloses != Nothing {
		req.records = append(req.records, record{id: writeID{process: req.process}, extent: s.droppedCloses})
		s.droppedCloses = Nothing
	}
	for _, w := range s.open {
		send := !w.logged || e.sent-w.sentAt > openLife/3
		if send {
			w.sentAt = e.sent
			e.opens = append(e.opens, w)
			req.records = append(req.records, w.record(true))
		}
		// The holder of a standing open asks about leases each time, to learn whether others want to read the table.
		if send || w.standing {
			req.querySlots = append(req.querySlots, w.slots()...)
		}
	}
	slices.Sort(req.querySlots)
	req.querySlots = slices.Compact(req.querySlots)
}

func (w *Write) record(open bool) record {
	return record{id: w.id, open: open, standing: w.standing, outside: w.change.outside, extent: w.change.Extent, tags: w.change.Tags}
}

// slots lists where readers could hold leases that matter to the write.
func (w *Write) slots() []slot {
	if w.change.Extent > Tagged {
		return []slot{slotAll}
	}
	slots := make([]slot, len(w.change.Tables))
	for i, table := range w.change.Tables {
		slots[i] = table.slot()
	}
	return slots
}

// confirmOpens tells the writes whose opens an exchange has delivered how long they must wait for readers.
func (t *Tracker) confirmOpens(e *exchange, rep *reply) {
	for _, w := range e.opens {
		w.logged = true
		for _, s := range w.slots() {
			left := time.Duration(rep.leaseEnds[s] - rep.now)
			if !t.logIsLocal() {
				// If Redis's clock has jumped either way, the leases still run by their holders' clocks.
				left = min(left+t.logClock.jump, maxLease)
			}
			w.leasesEnd = max(w.leasesEnd, t.logClock.received+left)
		}
	}
}

// reconcileOpens compares the log's opens with the process's own after a reply, and has the next exchange set right
// what differs. That one rule covers a lost log, an open that expired, and a command that ran long after it was
// given up.
func (t *Tracker) reconcileOpens(now logTime) {
	next := t.exchanges.next
	for _, w := range t.writes.open {
		if w.logged && t.view.opens[w.id] == nil {
			w.logged, w.lost = false, true
		}
		outdated := t.view.altering || w.change.Generation != t.Generation()
		if w.change.Extent == Tagged && outdated {
			// Its tags come from a catalog that may have changed, so it is opened again for every table.
			w.change.Extent = AllRows
			w.logged = false
		}
		next.wanted = next.wanted || !w.logged
	}

	// Nobody else is going to close an open that has expired, or one of this process whose write has ended.
	closing := map[writeID]bool{}
	for _, r := range t.writes.closes {
		closing[r.id] = true
	}
	for id, open := range t.view.opens {
		inHand := t.writes.open[id] != nil || closing[id]
		expired := time.Duration(now-open.at) > openLife
		if !inHand && (id.process == t.process || expired) {
			orphan := *open
			orphan.open = false
			t.writes.closes = append(t.writes.closes, orphan)
		}
	}
	next.wanted = next.wanted || len(t.writes.closes) > 0 || t.writes.droppedCloses != Nothing
}

// awaitCloses waits briefly for those of the process's closes that match to reach the log. It reports whether there
// were any.
func (t *Tracker) awaitCloses(ctx context.Context, matches func(record) bool) bool {
	isMatchingClose := func(r record) bool { return !r.open && matches(r) }
	return t.awaitChosen(ctx, func() *exchange {
		if slices.ContainsFunc(t.writes.closes, isMatchingClose) {
			return t.exchanges.next
		}
		if e := t.exchanges.current; e != nil && slices.ContainsFunc(e.req.records, isMatchingClose) {
			return e
		}
		return nil
	})
}
