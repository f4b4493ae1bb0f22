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

// A history has the times of the last writes through the driver, in any process. The poller uses it to tell those
// from outside writes. The tracker's mutex guards it.
type history struct {
	// tables has the last close on each table, by its TableID.
	tables map[Tag]logTime
	// allRows and schema are the last closes of at least those extents.
	allRows, schema logTime
	prunedAt        logTime
}

// apply records the closes in a reply.
func (h *history) apply(rep *reply) {
	clockWentBack := rep.snapshot != nil && rep.now < max(h.prunedAt, h.allRows)
	if h.tables == nil || clockWentBack {
		*h = history{tables: map[Tag]logTime{}}
	}
	for _, r := range rep.records {
		if r.open || r.outside {
			continue
		}
		if r.extent > Tagged {
			h.allRows = r.at
		}
		if r.extent == Schema {
			h.schema = r.at
		}
		for _, tag := range r.tags {
			h.tables[tag.TableID()] = r.at
		}
	}
	if oldest := rep.now - logTime(historyLife); h.prunedAt < oldest {
		maps.DeleteFunc(h.tables, func(_ Tag, at logTime) bool { return at < oldest })
		h.prunedAt = rep.now
	}
}

// LogTime returns a time that the log's clock has reached. It reports false while the log is out of reach.
func (t *Tracker) LogTime() (time.Duration, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Duration(t.logClock.earliest(clock.Now())), t.outage.err == nil && t.logClock.received != 0
}

// CatchUp learns of every write that was opened before the call, and reports whether it could.
func (t *Tracker) CatchUp(ctx context.Context) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.join()
	return t.waitUnlocked(ctx, e.done, nil) == nil && !e.failed
}

// WrittenSince reports whether a write through the driver, in any process, may have changed the table since a time on
// the log's clock. That time is since for a write that names the table, and allRowsSince for one to all tables.
func (t *Tracker) WrittenSince(table Tag, since, allRowsSince time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := table.TableID()
	closed := t.history.tables[id] >= logTime(since) || t.history.allRows >= logTime(allRowsSince)
	return closed || t.anyOpen(func(r *record) bool {
		return r.extent > Tagged || slices.ContainsFunc(r.tags, func(tag Tag) bool { return tag.TableID() == id })
	})
}

// SchemaChangedSince is like WrittenSince, for the schema.
func (t *Tracker) SchemaChangedSince(since time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.history.schema >= logTime(since) || t.anyOpen(func(r *record) bool { return r.extent == Schema })
}

// anyOpen reports whether a matching write through the driver is open.
func (t *Tracker) anyOpen(matches func(*record) bool) bool {
	for _, open := range t.view.opens {
		if !open.outside && matches(open) {
			return true
		}
	}
	return false
}
