package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/usage"
)

// Hints tune one read. The root package's With functions document them.
type Hints struct {
	Off, Refresh bool
	TTL, Stale   time.Duration
	MaxRows      int
	Scope        string
	Observe      func(Event)

	// trace is set in the context that a fragment is built under.
	trace *trace
	// background is set for a reload, and for the reads that build a fragment which is being reloaded.
	background bool
	// newerThan is set for a reload, which has no use for an entry that was filled before then.
	newerThan clock.Instant
}

type hintsKey struct{}

// HintsFrom returns the context's hints.
func HintsFrom(ctx context.Context) Hints {
	if hints, ok := ctx.Value(hintsKey{}).(*Hints); ok {
		return *hints
	}
	return Hints{}
}

// WithHints returns a context that has these hints in place of its own.
func WithHints(ctx context.Context, hints Hints) context.Context {
	return context.WithValue(ctx, hintsKey{}, &hints)
}

// add takes in the hints of a statement's text. The context's win, except that either can turn caching off.
func (h *Hints) add(text *sql.Hints) {
	h.Off = h.Off || text.Off
	h.TTL = cmp.Or(h.TTL, text.TTL)
	h.Stale = cmp.Or(h.Stale, text.Stale)
	h.MaxRows = cmp.Or(h.MaxRows, text.MaxRows)
}

// askForCaching reports whether there is a hint that counts in ModeHinted.
func (h *Hints) askForCaching() bool {
	return h.TTL > 0 || h.Stale > 0 || h.MaxRows > 0 || h.Refresh || h.isReload()
}

func (h *Hints) isReload() bool { return h.newerThan != 0 }

// An Event tells what became of one statement or fragment.
type Event struct {
	Outcome usage.Counter
	Reason  bypass.Reason
	Shape   string
}

// report counts an outcome and tells the observers. What happens in the background counts only as a reload.
func (e *Engine) report(ctx context.Context, hints *Hints, shape *usage.Shape, outcome usage.Counter, reason bypass.Reason) {
	if hints.background {
		if outcome == usage.Miss {
			shape.Count(usage.Reload)
		}
		return
	}
	shape.Count(outcome)
	if outcome == usage.Bypass {
		shape.Bypassed(reason)
	}
	if e.config.Observe != nil {
		e.config.Observe(ctx, Event{outcome, reason, shape.Text})
	}
	if hints.Observe != nil {
		hints.Observe(Event{outcome, reason, shape.Text})
	}
}
