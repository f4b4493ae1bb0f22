package invalidate

import (
	"slices"
	"time"
)

// announce puts the writers' part in a request: the closes, and the opens that are new, lost or ageing.
func (t *Tracker) announce(r *round) {
	req := &r.req
	req.records, t.closes = t.closes, nil
	if t.owed != Nothing {
		req.records = append(req.records, record{id: writeID{process: t.process}, reach: t.owed})
		t.owed = Nothing
	}
	for w := range t.writes {
		if !w.logged || r.sent-w.sentAt > openLife/3 {
			w.sentAt = r.sent
			r.opens = append(r.opens, w)
			req.records = append(req.records, w.record(true))
		} else if !w.standing {
			continue
		}
		req.asked = append(req.asked, w.slots()...)
	}
	slices.Sort(req.asked)
	req.asked = slices.Compact(req.asked)
}

// confirm compares the log's opens with the process's own after a reply, and sets right what differs. That
// one rule covers a lost log, an open that expired, and a command that ran long after it was given up.
func (t *Tracker) confirm(r *round, rep *reply) {
	leasedFor := func(s slot) time.Duration {
		i, _ := slices.BinarySearch(r.req.asked, s)
		return time.Duration(rep.leased[i] - rep.now)
	}
	for _, w := range r.opens {
		w.logged = true
		for _, s := range w.slots() {
			left := leasedFor(s)
			if !t.local {
				left = min(left+t.leap, maxLease)
			}
			w.clearAt = max(w.clearAt, t.anchor.received+left)
		}
	}
	for table, l := range t.loads {
		if _, asked := slices.BinarySearch(r.req.asked, table.slot()); asked && !t.local {
			l.readElsewhere = t.anchor.received + leasedFor(table.slot())
		}
	}

	v := t.view
	mine := 0
	for w := range t.writes {
		if v.opens[w.id] == nil {
			w.logged, w.lost = false, w.lost || w.logged
		} else {
			mine++
		}
		if w.change.Reach == Tagged && (v.altering || w.change.Generation != v.generation.Load()) {
			// Its tags come from a catalog that may be out of date.
			w.change.Reach, w.logged = AllRows, false
		}
		if !w.logged {
			t.next.joined = true
		}
	}
	if mine < len(v.opens) {
		t.closeStrays(rep.now)
	}
	if t.owed != Nothing {
		t.next.joined = true
	}
}

// closeStrays closes the opens that nobody is going to: expired ones, and this process's own that have ended.
func (t *Tracker) closeStrays(now logTime) {
	var live map[writeID]bool
	for id, open := range t.view.opens {
		if id.process == t.process && live == nil {
			live = make(map[writeID]bool, len(t.writes)+len(t.closes))
			for w := range t.writes {
				live[w.id] = true
			}
			for i := range t.closes {
				live[t.closes[i].id] = true
			}
		}
		if !live[id] && (id.process == t.process || time.Duration(now-open.at) > openLife) {
			stray := *open
			stray.open = false
			t.closes, t.next.joined = append(t.closes, stray), true
		}
	}
}
