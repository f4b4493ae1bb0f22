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
	// sentAt is when its open was last sent, and logged says that the log has it as it now stands.
	sentAt clock.Instant
	logged bool
	// lost is set if the log has dropped its open, even if that has been sent again since.
	lost bool
	// clearAt is when the leases of readers who have not seen the open are over.
	clearAt clock.Instant
	// running is set once the change may have shown.
	running bool
	// expires is set once the outcome is unknown.
	expires clock.Instant

	// standing marks a standing open, and riders counts the writes that rely on it.
	standing, retired bool
	riders            int
	// rides has the standing opens that this write relies on instead of an open of its own.
	rides []*Write
}

// Open returns once no process can serve a result that the change would make stale. The caller may then let
// the change show, and must end the Write. It fails if ctx ends, or if neither the log nor the fence can be
// reached. It keeps c's slices until the close has been sent.
func (t *Tracker) Open(ctx context.Context, c Change) (*Write, error) {
	began := clock.Now()
	t.mu.Lock()
	w := t.ride(c, began)
	if w != nil {
		t.mu.Unlock()
		return w, nil
	}
	if w = t.register(c); t.keepsToItself(c) {
		w.begin()
		t.mu.Unlock()
		return w, nil
	}
	clearAt, err := t.publish(ctx, w)
	if !c.direct {
		t.charge(c.Tables, began, max(clearAt, clock.Now())-began)
	}
	t.mu.Unlock()

	if err == nil {
		err = clock.SleepUntil(ctx, clearAt)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil || c.past {
		w.begin()
	}
	if err != nil {
		t.finish(w)
		return nil, err
	}
	return w, nil
}

// keepsToItself reports whether a change need not go through the log, which for an embedded database has no other
// follower. Should DDL begin meanwhile, its exchange takes the write along, and widens it as it would any other.
func (t *Tracker) keepsToItself(c Change) bool {
	return t.dial == nil && c.Reach == Tagged && !c.direct && !t.view.altering && c.Generation == t.view.generation.Load()
}

func (w *Write) begin() {
	w.running = true
	w.tracker.view.begin(w.change.Tags)
}

func (t *Tracker) register(c Change) *Write {
	t.serial++
	w := &Write{tracker: t, change: c, id: writeID{t.process, t.serial}}
	t.writes[w] = struct{}{}
	return w
}

// publish gets the write into the log or behind the fence. It releases the mutex while it waits.
func (t *Tracker) publish(ctx context.Context, w *Write) (clearAt clock.Instant, err error) {
	began := clock.Now()
	for {
		if !w.logged && t.down == nil {
			if err := t.pause(ctx, t.join().done, nil); err != nil {
				return 0, err
			}
			continue
		}
		var schemas []string
		if !w.logged {
			schemas = append(schemas, "")
		}
		if !w.logged || t.local {
			schemas = append(schemas, w.change.Elsewhere...)
		}
		pending, err := t.behind(schemas, began)
		if pending == nil || err != nil {
			return w.clearAt, err
		}
		if err := t.pause(ctx, pending, t.next.done); err != nil {
			return 0, err
		}
	}
}

// pause releases the mutex until either channel is closed.
func (t *Tracker) pause(ctx context.Context, one, other <-chan struct{}) error {
	t.mu.Unlock()
	defer t.mu.Lock()
	select {
	case <-one:
	case <-other:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Close says that the change has shown or never will. It does not wait.
func (w *Write) Close() {
	w.tracker.mu.Lock()
	defer w.tracker.mu.Unlock()
	w.tracker.finish(w)
}

// Abandon says that the change may still show, though nobody will hear of it. It stays open for a while.
func (w *Write) Abandon() {
	t := w.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, open := range append(w.rides, w) {
		open.expires = clock.Now() + openLife
	}
	if w.rides != nil {
		t.finish(w)
	}
}

// DatabaseReplaced says that the database has been restarted or replaced, so that no abandoned write can show any more.
func (t *Tracker) DatabaseReplaced() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.superseded = true
	t.expireAbandoned(clock.Now())
}

func (t *Tracker) finish(w *Write) {
	for _, open := range w.rides {
		open.riders--
		t.release(open)
	}
	if _, open := t.writes[w]; !open {
		return
	}
	delete(t.writes, w)
	if w.running {
		t.view.end(w.change.Tags)
	}
	if w.lost && w.running {
		// Until the second open comes back, nothing keeps out an entry that was shared in between. The view would
		// then take the close for one that it has dealt with.
		t.owed = max(t.owed, AllRows)
	}
	if w.sentAt != 0 || t.dial != nil {
		t.queueClose(w.record(false))
	}
}

func (t *Tracker) queueClose(r record) {
	r.open = false
	if t.down != nil {
		t.dropCloses([]record{r})
		return
	}
	t.closes = append(t.closes, r)
	t.join()
}

// dropCloses replaces closes that cannot be sent with one that covers them all.
func (t *Tracker) dropCloses(records []record) {
	for _, r := range records {
		if !r.open {
			t.owed = max(t.owed, r.reach, AllRows)
		}
	}
}

// awaitCloses waits briefly for those of the process's closes that match to reach the log. It reports whether there
// were any.
func (t *Tracker) awaitCloses(ctx context.Context, matches func(record) bool) bool {
	closes := func(r record) bool { return !r.open && matches(r) }
	return t.await(ctx, func() *round {
		if slices.ContainsFunc(t.closes, closes) {
			return t.next
		}
		if t.flying != nil && slices.ContainsFunc(t.flying.req.records, closes) {
			return t.flying
		}
		return nil
	})
}

func (t *Tracker) expireAbandoned(now clock.Instant) {
	for w := range t.writes {
		if w.expires != 0 && (now > w.expires || t.superseded) {
			if w.expires = 0; w.standing {
				t.release(w)
			} else {
				t.finish(w)
			}
		}
	}
}

func (w *Write) record(open bool) record {
	return record{id: w.id, open: open, standing: w.standing, past: w.change.past, reach: w.change.Reach, tags: w.change.Tags}
}

// slots lists where readers could hold leases that matter to the write.
func (w *Write) slots() []slot {
	if w.change.Reach > Tagged {
		return []slot{slotAll}
	}
	slots := make([]slot, len(w.change.Tables))
	for i, table := range w.change.Tables {
		slots[i] = table.slot()
	}
	return slots
}
