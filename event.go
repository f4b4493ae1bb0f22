package cachedsql

import "context"

// Outcome is what became of a statement or a [Fetch].
type Outcome uint8

// The outcomes.
const (
	// MemoryHit came from the process, perhaps after a wait for another caller's miss.
	MemoryHit Outcome = iota
	// SharedHit came from Redis or another store.
	SharedHit
	// StaleHit may be out of date, as its caller allowed.
	StaleHit
	// Miss went to the database, and the result was stored if it was complete and small enough.
	Miss
	// Bypass went to the database, with nothing stored.
	Bypass
	// Write invalidated something.
	Write

	outcomes
)

// String returns a name such as "memory_hit".
func (o Outcome) String() string {
	return [...]string{"memory_hit", "shared_hit", "stale_hit", "miss", "bypass", "write", "invalid"}[min(o, outcomes)]
}

// An Event tells what became of one statement, before any of its rows are read.
type Event struct {
	Outcome Outcome
	// Reason says why a Bypass was one, in a few fixed words.
	Reason string
	// Shape is the statement's text without its values.
	Shape string
}

// WithObserver has observe called, in the caller's goroutine, for each read or write under the context.
func WithObserver(ctx context.Context, observe func(Event)) context.Context {
	return withHint(ctx, func(h *hints) {
		if outer := h.observe; outer != nil {
			h.observe = func(e Event) { outer(e); observe(e) }
		} else {
			h.observe = observe
		}
	})
}

func (s *search) report(ctx context.Context, c *Cache, outcome Outcome, reason string) {
	if s.hints.background {
		if outcome == Miss {
			s.shape.reloads.Add(1)
		}
		return
	}
	if outcome == Bypass && reason == "cache off" && c.opts.Mode == ModeShadow {
		return // A Fetch, which would pull down the hit rate that the mode is there to show.
	}
	s.shape.counts[outcome].Add(1)
	switch outcome {
	case Bypass:
		s.shape.bypassed(reason)
	case Miss:
		c.culprits.blame(s)
	}
	if c.opts.Observe != nil {
		c.opts.Observe(ctx, Event{outcome, reason, s.shape.text})
	}
	if s.hints.observe != nil {
		s.hints.observe(Event{outcome, reason, s.shape.text})
	}
}
