package invalidate

import (
	"context"
	"slices"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// A Write is a change that may be visible, from Open until Close. The tracker's mutex guards it.
type Write struct {
	tracker *Tracker
	change  Change
	id      writeID
	// sentAt is when its open was last sent, and logged says that the log has the open as it now stands.
	sentAt clock.Instant
	logged bool
	// lost is set if the log has dropped its open, even if that has been sent again since.
	lost bool
	// leasesEnd is when the leases of the readers who have not seen the open are over.
	leasesEnd clock.Instant
	// running is set once the change may have become visible.
	running bool
	// expires is set once the write has been abandoned. It stays open until then.
	expires clock.Instant

	// standing marks a standing open. That is closed once it is retired and has no users, which are the writes that
	// rely on it.
	standing, retired bool
	users             int
	// coveredBy has the standing opens that this write relies on. It then has no open and no id of its own.
	coveredBy []*Write
}

// Open returns once no process can serve a result that the change would make stale. The caller may then let the
// change become visible, and must end the Write with Close or Abandon. Open fails if ctx ends, or with
// [ErrUnannounced] if neither the log nor the fence can be reached. It keeps c's slices until the close has been sent.
func (t *Tracker) Open(ctx context.Context, c Change) (*Write, error) {
	began := clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.useStandingOpens(c, began); w != nil {
		return w, nil
	}
	w := t.addWrite(c)
	if t.canSkipLog(c) {
		w.begin()
		return w, nil
	}

	leasesEnd, err := t.announce(ctx, w)
	if !c.internal {
		t.recordOverhead(c.Tables, began, max(leasesEnd, clock.Now())-began)
	}
	if err == nil {
		t.mu.Unlock()
		err = clock.SleepUntil(ctx, leasesEnd)
		t.mu.Lock()
	}
	// An outside write is visible already, so it counts in this process even if the others could not be told.
	if err == nil || c.outside {
		w.begin()
	}
	if err != nil {
		t.finish(w)
		return nil, err
	}
	return w, nil
}

// canSkipLog reports whether a change need not go through the log, which for an embedded database has no other
// reader. Should DDL begin meanwhile, its exchange takes the write along, and widens it as it would any other.
func (t *Tracker) canSkipLog(c Change) bool {
	return t.embedded() && c.Extent == Tagged && !c.internal && !t.view.altering && c.Generation == t.Generation()
}

// announce gets the write into the log or, failing that, behind the fence. It returns the time at which other
// processes' leases are over. The caller holds the mutex, which announce releases while it waits.
func (t *Tracker) announce(ctx context.Context, w *Write) (clock.Instant, error) {
	began := clock.Now()
	for {
		if !w.logged && t.outage.err == nil {
			if err := t.waitUnlocked(ctx, t.join().done, nil); err != nil {
				return 0, err
			}
			continue
		}
		pending, err := t.requireFences(t.fencesFor(w), began)
		if pending == nil {
			return w.leasesEnd, err
		}
		// If the log comes back first, the write need not wait for the fence.
		if err := t.waitUnlocked(ctx, pending, t.exchanges.next.done); err != nil {
			return 0, err
		}
	}
}

// fencesFor lists the schemas whose fences must be up while the write runs. Those are the ones whose readers cannot
// learn of it from the log. A log in the process does not reach the owners of other schemas.
func (t *Tracker) fencesFor(w *Write) []string {
	switch {
	case !w.logged:
		return append([]string{ownSchema}, w.change.OtherSchemas...)
	case t.logIsLocal():
		return w.change.OtherSchemas
	}
	return nil
}

func (w *Write) begin() {
	w.running = true
	w.tracker.view.beginOwnWrite(w.change.Tags)
}

// Close says that the change has become visible or never will. It does not wait.
func (w *Write) Close() {
	w.tracker.mu.Lock()
	defer w.tracker.mu.Unlock()
	w.tracker.finish(w)
}

// finish ends a write, and has its close sent. It does nothing to a write that has an id and has ended already.
func (t *Tracker) finish(w *Write) {
	for _, standing := range w.coveredBy {
		standing.users--
		t.closeStandingIfUnused(standing)
	}
	if t.writes.open[w.id] == nil {
		return
	}
	delete(t.writes.open, w.id)
	if w.running {
		t.view.endOwnWrite(w.change.Tags)
	}
	if w.lost && w.running {
		// Until the second open comes back, nothing keeps out an entry that was shared in between. The view would
		// then take the close for one that it has dealt with, so a close of all rows follows it.
		t.writes.droppedCloses = max(t.writes.droppedCloses, AllRows)
	}
	switch {
	case t.embedded() && w.sentAt == 0: // The write has skipped the log.
	case t.outage.err != nil:
		t.writes.dropCloses(w.record(false))
	default:
		t.writes.closes = append(t.writes.closes, w.record(false))
		t.join()
	}
}

// Abandon says that the change may still become visible, though nobody will hear of it. The write stays open for
// as long as the database could take to commit it.
func (w *Write) Abandon() {
	t := w.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, open := range append(w.coveredBy, w) {
		open.expires = clock.Now() + openLife
	}
	if w.coveredBy != nil {
		t.finish(w)
	}
}

// DatabaseReplaced says that the database has been restarted or replaced, so that no abandoned write can become
// visible any more.
func (t *Tracker) DatabaseReplaced() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writes.databaseReplaced = true
	t.expireAbandoned(clock.Now())
}

// expireAbandoned ends the abandoned writes that can no longer commit.
func (t *Tracker) expireAbandoned(now clock.Instant) {
	for _, w := range t.writes.open {
		over := now > w.expires || t.writes.databaseReplaced
		if w.expires == 0 || !over {
			continue
		}
		w.expires = 0
		if w.standing {
			t.closeStandingIfUnused(w)
		} else {
			t.finish(w)
		}
	}
}

// Invalidate is for a change that is visible already, because it did not come through the driver.
func (t *Tracker) Invalidate(ctx context.Context, c Change) error {
	if c.Extent == Nothing {
		return nil
	}
	c.outside, c.internal = true, true
	w, err := t.Open(ctx, c)
	if err == nil {
		w.Close()
	}
	return err
}

// Replace invalidates one tag of a table, for a value that lives only in the cache. The stamp that it returns is the
// position of its own close, so a new value with that stamp is valid until the next write to the tag, and of two
// values set at once exactly one lasts. The stamp is zero if the log was out of reach.
func (t *Tracker) Replace(ctx context.Context, table, tag Tag) (Stamp, error) {
	w, err := t.Open(ctx, Change{Extent: Tagged, Tables: []Tag{table}, Tags: []Tag{tag}, Generation: t.Generation(), internal: true})
	if err != nil {
		return Stamp{}, err
	}
	t.mu.Lock()
	closing := t.exchanges.next
	t.finish(w)
	sent := t.outage.err == nil
	t.mu.Unlock()

	if sent && t.awaitExchange(ctx, closing, clock.Now()+exchangeWait) && closing.trusted {
		for _, r := range slices.Backward(closing.records) {
			if r.id == w.id {
				return Stamp{Epoch: closing.epoch, Position: r.position}, nil
			}
		}
	}
	return Stamp{}, nil
}
