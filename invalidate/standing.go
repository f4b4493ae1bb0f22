package invalidate

import (
	"cmp"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// A tableLoad weighs what caching a table costs this process's writes against what it saves its reads. Where caching
// does not pay, the process keeps a standing open on the table. Writes then cost nothing extra, and all processes
// read the table from the database. The tracker's mutex guards it.
type tableLoad struct {
	// writes and reads are decaying counts over about loadWindow.
	writes, reads float64
	// newWrites counts the writes since the last review, and newOverhead is the time that their opens took.
	newWrites   int
	newOverhead time.Duration
	// reviewedReads is the slot's count of reads at the last review.
	reviewedReads uint64
	// overhead is the time that an open has lately added to a write. It is an average over time, not over writes,
	// since one stall holds up many writes at once.
	overhead time.Duration
	// backToBack is the recent share of writes that began so soon after the one before, at lastWrite, that their
	// writer would be twice as fast without the overhead.
	backToBack float64
	lastWrite  clock.Instant
	// readHere and readElsewhere are when this process and any other last read the table.
	readHere, readElsewhere clock.Instant

	// standing is the table's standing open, or nil.
	standing *Write
}

const (
	loadWindow = 4 * tick
	// busyWrites is the least number of writes in a window that is worth a standing open.
	busyWrites = 8
	// unreadAfter is how long after its last read a table counts as unread.
	unreadAfter = time.Second
	// overheadLife is how fast the overhead fades under a standing open, until ordinary opens are tried again.
	overheadLife = time.Second
)

// useStandingOpens returns a write that relies on standing opens, or nil unless all the change's tables have one.
func (t *Tracker) useStandingOpens(c Change, now clock.Instant) *Write {
	// The log may have been lost since the last exchange, and the opens with it. That is harmless only while a new log
	// would still be in its grace period, with a tick to spare for opening them again.
	confirmed := now-t.logClock.sent <= shortGrace-tick
	if !confirmed || len(t.loads) == 0 || c.Extent != Tagged || len(c.OtherSchemas) > 0 || c.Generation != t.Generation() {
		return nil
	}
	for _, table := range c.Tables {
		if l := t.loads[table]; l == nil || l.standing == nil || !l.standing.logged || now < l.standing.leasesEnd {
			return nil
		}
	}
	w := &Write{tracker: t, coveredBy: make([]*Write, len(c.Tables))}
	for i, table := range c.Tables {
		l := t.loads[table]
		l.countWrite(now, l.overhead)
		l.newOverhead += l.overhead
		l.standing.users++
		w.coveredBy[i] = l.standing
	}
	return w
}

// recordOverhead records what an open of its own has cost a write.
func (t *Tracker) recordOverhead(tables []Tag, began clock.Instant, overhead time.Duration) {
	if t.embedded() || t.outage.err != nil {
		return
	}
	for _, table := range tables {
		l := t.loads[table]
		if l == nil {
			lease := t.leases.of(table)
			l = &tableLoad{reviewedReads: lease.reads.Load(), readHere: clock.Instant(lease.ends.Load())}
			t.loads[table] = l
		}
		l.countWrite(began, max(overhead, l.overhead))
		l.newOverhead += min(overhead, 2*maxLease)
	}
}

func (l *tableLoad) countWrite(began clock.Instant, overhead time.Duration) {
	const weight = 32
	l.newWrites++
	l.backToBack += (float64(flag(began-l.lastWrite < 2*overhead)) - l.backToBack) / weight
	l.lastWrite = began
}

// RecordReadCost records how long the database took over a read of the tables, which is what a hit would save.
func (t *Tracker) RecordReadCost(tables []Tag, took time.Duration) {
	const weight = 16
	for _, table := range tables {
		cost := &t.leases.of(table).readCost
		average := cmp.Or(cost.Load(), int64(took))
		cost.Store(average + (int64(took)-average)/weight)
	}
}

// noteReadsElsewhere learns from other processes' leases when they last read the tables that this one writes.
func (t *Tracker) noteReadsElsewhere(rep *reply) {
	for table, l := range t.loads {
		if end, ok := rep.leaseEnds[table.slot()]; ok && !t.logIsLocal() {
			l.readElsewhere = t.logClock.instant(end)
		}
	}
}

// reviewLoads runs at each tick, and decides which tables have a standing open.
func (t *Tracker) reviewLoads(now clock.Instant) {
	for table, l := range t.loads {
		lease := t.leases.of(table)
		idle := l.newWrites == 0
		l.updateAverages(now, lease.reads.Load())
		if l.standing != nil && l.standing.change.Extent != Tagged {
			t.retireStanding(l) // The schema has changed, and the open has been widened to every table.
		}
		switch {
		case idle && !l.unread(now), l.cachingPays(now, time.Duration(lease.readCost.Load())):
			t.retireStanding(l)
		case l.standing == nil && t.outage.err == nil && !t.view.altering:
			tags := []Tag{table}
			l.standing = t.addWrite(Change{Extent: Tagged, Tables: tags, Tags: tags, Generation: t.Generation()})
			l.standing.standing = true
			t.join()
		}
		if l.writes < 1 {
			delete(t.loads, table)
		}
	}
}

// updateAverages folds the last tick into the averages, given the slot's count of reads so far.
func (l *tableLoad) updateAverages(now clock.Instant, totalReads uint64) {
	const kept = 1 - float64(tick)/float64(loadWindow)
	if totalReads != l.reviewedReads {
		l.readHere = now
	}
	l.reads = l.reads*kept + float64(totalReads-l.reviewedReads)
	l.reviewedReads = totalReads

	totalOverhead := l.writes*kept*float64(l.overhead) + float64(l.newOverhead)
	l.writes = l.writes*kept + float64(l.newWrites)
	l.overhead = time.Duration(totalOverhead / l.writes)
	l.newWrites, l.newOverhead = 0, 0
	if l.standing != nil {
		// Nothing measures the overhead now. If it did not fade, one slow spell of Redis would end the table's caching.
		l.overhead -= l.overhead / (overheadLife / tick)
	}
}

func (l *tableLoad) unread(now clock.Instant) bool {
	return now-max(l.readHere, l.readElsewhere) > unreadAfter
}

// cachingPays reports whether the table should be cached, given the database's time for a read.
func (l *tableLoad) cachingPays(now clock.Instant, readCost time.Duration) bool {
	const nearlyAll, missesPerWrite = 0.85, 6
	switch {
	case l.writes < busyWrites:
		return true
	case l.unread(now):
		return false
	case now-l.readElsewhere < unreadAfter && l.backToBack < nearlyAll:
		// What other processes gain is unknown, so they lose it only if writes here do little but wait.
		return true
	}
	// A write turns some reads into misses. The rest count double, because a writer's wait loads no server.
	gain := 2 * (l.reads - missesPerWrite*l.writes) * float64(readCost)
	tolerated := float64(loadWindow) / 20
	return l.writes*float64(l.overhead) < max(tolerated, gain)
}

// signalRead tells the holders of standing opens on a table that it is being read, once in a tick at most. It reports
// true if the holder is this process, which thought the table unread and has now let go. It takes the mutex.
func (t *Tracker) signalRead(table Tag, now clock.Instant) bool {
	signalledAt := &t.leases.of(table).signalledAt
	last := signalledAt.Load()
	if now-clock.Instant(last) < tick || !signalledAt.CompareAndSwap(last, int64(now)) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.loads[table]; l != nil && l.standing != nil && l.unread(now) {
		l.readHere = now
		t.retireStanding(l)
		return true
	}
	// The request for a lease is the signal. The holder sees it in its next exchange.
	t.demand.slots[table.slot()] = now
	t.join()
	return false
}

// retireStanding keeps new writes from relying on the table's standing open, if it has one.
func (t *Tracker) retireStanding(l *tableLoad) {
	if open := l.standing; open != nil {
		l.standing = nil
		open.retired = true
		t.closeStandingIfUnused(open)
	}
}

func (t *Tracker) retireAllStanding() {
	for _, l := range t.loads {
		t.retireStanding(l)
	}
}

// closeStandingIfUnused closes a retired standing open once no write relies on it, not even an abandoned one.
func (t *Tracker) closeStandingIfUnused(open *Write) {
	if open.retired && open.users == 0 && open.expires == 0 {
		t.finish(open)
	}
}
