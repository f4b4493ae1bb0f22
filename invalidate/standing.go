package invalidate

import (
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// A load weighs what a table's cache costs this process's writes against what it saves its reads. Where it
// does not pay, the process keeps a standing open on the table: writes then cost nothing extra, and reads of
// the table go to the database. Every method here needs the tracker's mutex, except demand.
type load struct {
	// writes and reads are counts over about loadWindow. fresh has the writes since the last review, and
	// counted the slot's reads at that time.
	writes, reads float64
	fresh         int
	counted       uint64
	// hurried is the recent share of writes that began so soon after the one before, at lastWrite, that their
	// writer would be twice as fast without the overhead.
	hurried   float64
	lastWrite clock.Instant
	// overhead is the time that an open has lately added to a write, and waited the sum for the fresh ones. It is
	// an average over time, not over writes, since one stall holds up many at once.
	overhead, waited time.Duration
	// readHere and readElsewhere are when this process and any other last read the table.
	readHere, readElsewhere clock.Instant

	open *Write
}

const (
	loadWindow = 4 * tick
	// busyWrites is the least number of writes in a window that is worth a standing open.
	busyWrites = 8
	// unreadAfter is how long after its last read a table counts as unread.
	unreadAfter = time.Second
	// overheadLife is how fast the overhead fades under a standing open, until opens are tried again.
	overheadLife = time.Second
)

// ride lets a write rely on standing opens, if all its tables have one that was confirmed so lately that a
// new log would still be in its grace.
func (t *Tracker) ride(c Change, now clock.Instant) *Write {
	if c.Reach != Tagged || len(c.Elsewhere) > 0 || len(t.loads) == 0 || now-t.anchor.sent > shortGrace-tick ||
		c.Generation != t.view.generation.Load() {
		return nil
	}
	for _, table := range c.Tables {
		if l := t.loads[table]; l == nil || l.open == nil || !l.open.logged || now < l.open.clearAt {
			return nil
		}
	}
	w := &Write{tracker: t, rides: make([]*Write, len(c.Tables))}
	for i, table := range c.Tables {
		l := t.loads[table]
		l.count(now, l.overhead)
		l.waited += l.overhead
		l.open.riders++
		w.rides[i] = l.open
	}
	return w
}

// charge records what an open has cost a write.
func (t *Tracker) charge(tables []Tag, began clock.Instant, overhead time.Duration) {
	if t.dial == nil || t.down != nil {
		return
	}
	for _, table := range tables {
		l := t.loads[table]
		if l == nil {
			l = &load{counted: t.leases[table.slot()].reads.Load(), readHere: clock.Instant(t.leases[table.slot()].ends.Load())}
			t.loads[table] = l
		}
		l.count(began, max(overhead, l.overhead))
		l.waited += min(overhead, 2*maxLease)
	}
}

func (l *load) count(began clock.Instant, overhead time.Duration) {
	const weight = 32
	l.fresh++
	l.hurried += (float64(flag(began-l.lastWrite < 2*overhead)) - l.hurried) / weight
	l.lastWrite = began
}

func (t *Tracker) reviewLoads(now clock.Instant) {
	const kept = 1 - float64(tick)/float64(loadWindow)
	for table, l := range t.loads {
		lease := &t.leases[table.slot()]
		reads := lease.reads.Load()
		if reads != l.counted {
			l.readHere = now
		}
		waited := l.writes*kept*float64(l.overhead) + float64(l.waited)
		l.writes, l.reads = l.writes*kept+float64(l.fresh), l.reads*kept+float64(reads-l.counted)
		idle := l.fresh == 0
		l.overhead, l.waited, l.fresh, l.counted = time.Duration(waited/l.writes), 0, 0, reads
		if l.open != nil {
			// Nothing measures it now. Left as it was, one slow spell of Redis would end the table's caching.
			l.overhead -= l.overhead / (overheadLife / tick)
		}

		if l.open != nil && l.open.change.Reach != Tagged {
			t.retire(l) // The schema has changed, and it now holds up every table.
		}
		switch {
		case idle && !l.unread(now) || l.pays(now, time.Duration(lease.cost.Load())):
			t.retire(l)
		case l.open == nil && t.down == nil && !t.view.altering:
			tags := []Tag{table}
			l.open = t.register(Change{Reach: Tagged, Tables: tags, Tags: tags, Generation: t.view.generation.Load()})
			l.open.standing = true
			t.join()
		}
		if l.writes < 1 {
			delete(t.loads, table)
		}
	}
}

func (l *load) unread(now clock.Instant) bool {
	return now-max(l.readHere, l.readElsewhere) > unreadAfter
}

// pays reports whether the table should be cached, given the database's time for a read.
func (l *load) pays(now clock.Instant, readCost time.Duration) bool {
	if l.writes < busyWrites {
		return true
	}
	if l.unread(now) {
		return false
	}
	// What other processes gain is unknown, so they lose it only if writes here do little but wait.
	const nearlyAll = 0.85
	if now-l.readElsewhere < unreadAfter && l.hurried < nearlyAll {
		return true
	}
	tolerated := float64(loadWindow) / 20
	// A write turns some reads into misses. The rest count double, because a writer's wait loads no server.
	const missesPerWrite = 6
	cost, gain := l.writes*float64(l.overhead), 2*(l.reads-missesPerWrite*l.writes)*float64(readCost)
	return cost < max(tolerated, gain)
}

// demand tells the holders of standing opens on a table that it is being read. It reports true if the holder
// is this process, which thought the table unread and has now let go.
func (t *Tracker) demand(table Tag, now clock.Instant) bool {
	askedAt := &t.leases[table.slot()].askedAt
	if last := askedAt.Load(); now-clock.Instant(last) < tick || !askedAt.CompareAndSwap(last, int64(now)) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.loads[table]; l != nil && l.open != nil && l.unread(now) {
		l.readHere = now
		t.retire(l)
		return true
	}
	t.wanted[table.slot()] = now
	t.join()
	return false
}

func (t *Tracker) retire(l *load) {
	if open := l.open; open != nil {
		l.open, open.retired = nil, true
		t.release(open)
	}
}

// release closes a standing open once it is retired and no write relies on it.
func (t *Tracker) release(open *Write) {
	if open.retired && open.riders == 0 && open.expires == 0 {
		t.finish(open)
	}
}
