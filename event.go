package cachedsql

import (
	"context"

	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/usage"
)

// Outcome is what became of a statement or a [Fetch].
type Outcome uint8

// The outcomes.
const (
	// MemoryHit came from the process, perhaps after a wait for another caller's miss.
	MemoryHit Outcome = Outcome(usage.MemoryHit)
	// SharedHit came from Redis or another store.
	SharedHit Outcome = Outcome(usage.SharedHit)
	// StaleHit may be out of date, as its caller allowed.
	StaleHit Outcome = Outcome(usage.StaleHit)
	// Miss went to the database, and the result was stored if it was complete and small enough.
	Miss Outcome = Outcome(usage.Miss)
	// Bypass went to the database, with nothing stored.
	Bypass Outcome = Outcome(usage.Bypass)
	// Write invalidated something.
	Write Outcome = Outcome(usage.Write)
)

// String returns a name such as "memory_hit".
func (o Outcome) String() string {
	return [...]string{"memory_hit", "shared_hit", "stale_hit", "miss", "bypass", "write", "invalid"}[min(o, Write+1)]
}

// An Event tells what became of one statement, before any of its rows are read.
type Event struct {
	Outcome Outcome
	// Reason says why a Bypass was one, in a few fixed words.
	Reason string
	// Shape is the statement's text without its values.
	Shape string
}

func eventOf(e engine.Event) Event { return Event{Outcome(e.Outcome), string(e.Reason), e.Shape} }

// WithObserver has observe called, in the caller's goroutine, for each read or write under the context.
func WithObserver(ctx context.Context, observe func(Event)) context.Context {
	return changeHints(ctx, func(h *engine.Hints) {
		outer := h.Observe
		h.Observe = func(e engine.Event) {
			if outer != nil {
				outer(e)
			}
			observe(eventOf(e))
		}
	})
}
