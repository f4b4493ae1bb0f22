package follow

import (
	"context"
	"fmt"
	"time"

	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// pace is the least time between two rounds. It bounds the queries to the database and the records in the
	// log, which every process reads.
	pace = 4 * time.Millisecond
	// mostPause bounds the time between two looks at a transaction that is slow to show.
	mostPause = 100 * time.Millisecond
	// redisRest is how long changes are dropped after a fault in Redis, so that the stream keeps moving.
	redisRest = 250 * time.Millisecond
)

type marked struct {
	mark
	change invalidate.Change
}

// A publisher holds each change back until its transaction is visible. Servers stream a commit before that, by
// as long as a synchronous replica takes to answer, and without the wait:
//
//  1. The follower appends the change.
//  2. A reader misses, is stamped after that record, and gets the old row.
//  3. The commit shows, and nothing invalidates the entry.
type publisher struct {
	*follower
	stream  stream
	tags    *tagger
	waiting []marked
	// tried is when the last exchange with Redis ended, and down says that it failed.
	tried time.Time
	down  bool
}

func (p *publisher) run(ctx context.Context, changes <-chan marked) error {
	pause := pace
	for {
		wake := heartbeat
		if len(p.waiting) > 0 {
			wake, pause = pause, min(2*pause, mostPause)
		}
		select {
		case c := <-changes:
			p.hold(c)
			pause = pace / 4
		case <-time.After(wake):
		case <-ctx.Done():
			return ctx.Err()
		}
		next := time.Now().Add(pace)
		for range len(changes) {
			p.hold(<-changes)
		}
		ready, err := p.release(ctx)
		if err != nil {
			return err
		}
		p.send(ctx, ready)
		if len(changes) < backlog/2 {
			time.Sleep(time.Until(next))
		}
	}
}

func (p *publisher) hold(c marked) {
	if last := len(p.waiting) - 1; last < 0 || p.waiting[last].mark != c.mark {
		p.waiting = append(p.waiting, marked{mark: c.mark})
	}
	p.waiting[len(p.waiting)-1].change.Add(&c.change)
}

// release takes the changes that are visible, packed into as few as keeps all their tags.
func (p *publisher) release(ctx context.Context) (ready []invalidate.Change, err error) {
	if len(p.waiting) == 0 {
		return nil, nil
	}
	visible, err := p.stream.visible(ctx, p.waiting)
	if err != nil {
		return nil, fmt.Errorf("asking which commits are visible: %w", err)
	}
	kept, schema := p.waiting[:0], false
	for _, w := range p.waiting {
		if w.mark != (mark{}) && !visible(w.mark) {
			kept = append(kept, w)
			continue
		}
		schema = schema || w.change.Reach == invalidate.Schema
		if w.change.Generation != p.tags.generation.Load() {
			// Its tags come from a catalog that DDL has overtaken.
			w.change.Reach = max(w.change.Reach, invalidate.AllRows)
		}
		if len(ready) == 0 || len(ready[len(ready)-1].Tags)+len(w.change.Tags) > invalidate.MaxTags {
			ready = append(ready, invalidate.Change{})
		}
		ready[len(ready)-1].Add(&w.change)
	}
	clear(p.waiting[len(kept):])
	p.waiting = kept
	if schema {
		p.tags.generation.Add(1)
	}
	return ready, nil
}

// send may drop the changes while Redis is out of reach, since the Appender makes up for a fault by voiding all.
func (p *publisher) send(ctx context.Context, ready []invalidate.Change) {
	if since := time.Since(p.tried); p.down && since < redisRest || !p.down && len(ready) == 0 && since < heartbeat {
		return
	}
	err := p.append(ctx, ready...)
	switch {
	case err != nil && !p.down && ctx.Err() == nil:
		p.Logger.Warn("cachedsql: the follower has lost Redis, and will void all entries when it is back", "error", err)
	case err == nil && p.down:
		p.Logger.Info("cachedsql: the follower has reached Redis again; all earlier entries are void")
	}
	p.tried, p.down = time.Now(), err != nil
}
