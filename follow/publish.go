package follow

import (
	"context"
	"fmt"
	"time"

	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// minRoundInterval is the least time between two rounds of publishing. It bounds the queries to the database and
	// the records in the log, which every process reads.
	minRoundInterval = 4 * time.Millisecond
	// maxPause bounds the time between two checks of a transaction that is slow to become visible.
	maxPause = 100 * time.Millisecond
	// redisBackoff is how long changes are dropped after a fault in Redis, so that the stream keeps moving.
	redisBackoff = 250 * time.Millisecond
)

// A pendingChange waits for its transaction to become visible.
type pendingChange struct {
	txID
	change invalidate.Change
}

// A publisher holds each change back until its transaction is visible. Servers stream a commit before that, by
// as long as a synchronous replica takes to answer, and without the wait:
//
//  1. The follower appends the change.
//  2. A reader misses, is stamped after that record, and gets the old row.
//  3. The commit becomes visible, and nothing invalidates the entry.
type publisher struct {
	*follower
	stream  stream
	tags    *tagger
	waiting []pendingChange
	// lastSent is when the last exchange with Redis ended, and down is set if that exchange failed.
	lastSent time.Time
	down     bool
}

func (p *publisher) run(ctx context.Context, changes <-chan pendingChange) error {
	pause := minRoundInterval
	for {
		wake := heartbeat
		if len(p.waiting) > 0 {
			wake = pause
			pause = min(2*pause, maxPause)
		}
		select {
		case c := <-changes:
			p.hold(c)
			pause = minRoundInterval / 4
		case <-time.After(wake):
		case <-ctx.Done():
			return ctx.Err()
		}
		next := time.Now().Add(minRoundInterval)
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

// hold adds a change to the waiting ones, and merges it with the last if both are of one transaction.
func (p *publisher) hold(c pendingChange) {
	if last := len(p.waiting) - 1; last < 0 || p.waiting[last].txID != c.txID {
		p.waiting = append(p.waiting, pendingChange{txID: c.txID})
	}
	p.waiting[len(p.waiting)-1].change.Add(&c.change)
}

// release takes the changes that are visible, and merges them as far as the limit on tags allows.
func (p *publisher) release(ctx context.Context) (ready []invalidate.Change, err error) {
	if len(p.waiting) == 0 {
		return nil, nil
	}
	visible, err := p.stream.visible(ctx, p.waiting)
	if err != nil {
		return nil, fmt.Errorf("asking which commits are visible: %w", err)
	}
	kept := p.waiting[:0]
	schemaChanged := false
	for _, w := range p.waiting {
		if w.txID != (txID{}) && !visible(w.txID) {
			kept = append(kept, w)
			continue
		}
		schemaChanged = schemaChanged || w.change.Extent == invalidate.Schema
		if w.change.Generation != p.tags.generation.Load() {
			// Its tags come from a catalog that DDL has changed since.
			w.change.Extent = max(w.change.Extent, invalidate.AllRows)
		}
		if len(ready) == 0 || len(ready[len(ready)-1].Tags)+len(w.change.Tags) > invalidate.MaxTags {
			ready = append(ready, invalidate.Change{})
		}
		ready[len(ready)-1].Add(&w.change)
	}
	clear(p.waiting[len(kept):])
	p.waiting = kept
	if schemaChanged {
		p.tags.generation.Add(1)
	}
	return ready, nil
}

// send may drop the changes while Redis is out of reach, because the Appender invalidates everything after a fault.
func (p *publisher) send(ctx context.Context, ready []invalidate.Change) {
	since := time.Since(p.lastSent)
	backingOff := p.down && since < redisBackoff
	idle := !p.down && len(ready) == 0 && since < heartbeat
	if backingOff || idle {
		return
	}
	err := p.append(ctx, ready...)
	switch {
	case err != nil && !p.down && ctx.Err() == nil:
		p.Logger.Warn("cachedsql: the follower has lost Redis, and will invalidate all entries when it is back", "error", err)
	case err == nil && p.down:
		p.Logger.Info("cachedsql: the follower has reached Redis again; all earlier entries are invalidated")
	}
	p.lastSent = time.Now()
	p.down = err != nil
}
