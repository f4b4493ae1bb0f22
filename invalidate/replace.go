package invalidate

import (
	"context"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// Replace voids what depends on a tag of the table, for a value that lives only in the cache. A new value with
// the stamp returned is valid until the next write to the tag, so of two at once exactly one lasts. The stamp is
// zero if the log was out of reach.
func (t *Tracker) Replace(ctx context.Context, table, tag Tag) (Stamp, error) {
	w, err := t.Open(ctx, Change{Reach: Tagged, Tables: []Tag{table}, Tags: []Tag{tag}, Generation: t.Generation(), direct: true})
	if err != nil {
		return Stamp{}, err
	}
	t.mu.Lock()
	r := t.next
	t.finish(w)
	sent := t.down == nil
	t.mu.Unlock()

	if sent && t.wait(ctx, r.done, clock.Now()+exchangeWait) && r.trusted {
		for i := len(r.records) - 1; i >= 0; i-- {
			if r.records[i].id == w.id {
				return Stamp{Epoch: r.epoch, Position: r.records[i].position}, nil
			}
		}
	}
	return Stamp{}, nil
}
