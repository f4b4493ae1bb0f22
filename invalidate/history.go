package invalidate

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// historyLife is how long a history remembers a write, at the least.
const historyLife = 2 * time.Minute

// A history has the times of the last writes through the driver, to tell them from those that went round it.
// The tracker's mutex guards it.
type history struct {
	tables       map[Tag]logTime
	wide, schema logTime
	pruned       logTime
}

func (h *history) note(rep *reply) {
	if h.tables == nil || rep.snapshot != nil && rep.now < max(h.pruned, h.wide) {
		*h = history{tables: map[Tag]logTime{}} // The log has moved to a slower clock.
	}
	for i := range rep.records {
		r := &rep.records[i]
		if r.open || r.past {
			continue
		}
		if r.reach > Tagged {
			h.wide = r.at
		}
		if r.reach == Schema {
			h.schema = r.at
		}
		for _, tag := range r.tags {
			h.tables[tag.TableID()] = r.at
		}
	}
	if rep.now-h.pruned > logTime(historyLife) {
		maps.DeleteFunc(h.tables, func(_ Tag, at logTime) bool { return rep.now-at > logTime(historyLife) })
		h.pruned = rep.now
	}
}

// LogTime returns a time that the log's clock has reached. It reports false while the log is out of reach.
func (t *Tracker) LogTime() (time.Duration, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Duration(t.anchor.earliest(clock.Now())), t.down == nil && t.anchor.received != 0
}

// CatchUp learns of every write that was opened before the call, and reports whether it could.
func (t *Tracker) CatchUp(ctx context.Context) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.join()
	return t.pause(ctx, r.done, nil) == nil && !r.failed
}

// WrittenSince reports whether a write through the driver, in any process, may have changed the table since a time on
// the log's clock: since for a write that names the table, and wideSince for one that reaches all.
func (t *Tracker) WrittenSince(table Tag, since, wideSince time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	stem := table.TableID()
	return t.history.tables[stem] >= logTime(since) || t.history.wide >= logTime(wideSince) || t.anyOpen(func(r *record) bool {
		return r.reach > Tagged || slices.ContainsFunc(r.tags, func(tag Tag) bool { return tag.TableID() == stem })
	})
}

// SchemaChangedSince is like WrittenSince, for the schema.
func (t *Tracker) SchemaChangedSince(since time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.history.schema >= logTime(since) || t.anyOpen(func(r *record) bool { return r.reach == Schema })
}

func (t *Tracker) anyOpen(matches func(*record) bool) bool {
	for _, open := range t.view.opens {
		if !open.past && matches(open) {
			return true
		}
	}
	return false
}

// Invalidate invalidates for a change that has already shown, and did not come through the driver.
func (t *Tracker) Invalidate(ctx context.Context, c Change) error {
	if c.Reach == Nothing {
		return nil
	}
	c.past, c.direct = true, true
	w, err := t.Open(ctx, c)
	if err == nil {
		w.Close()
	}
	return err
}
