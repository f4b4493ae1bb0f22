package dashboard

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql"
)

// Samples start close together, so that a new process soon has a chart. Each time the history is full, it drops every
// other sample and doubles the step. Once the step is coarsestStep, it drops the oldest sample instead.
const (
	maxSamples   = 120
	finestStep   = time.Second
	coarsestStep = 32 * time.Second
)

// A sample has the totals at one time.
type sample struct {
	Time                   time.Time
	Hits, Misses, Bypasses uint64
}

func (s sample) reads() uint64 { return s.Hits + s.Misses + s.Bypasses }

type history struct {
	mu      sync.Mutex
	samples []sample
	// halvings is how often the step has doubled.
	halvings int
}

func (h *history) sampleUntilDone(ctx context.Context, cache *cachedsql.Cache) {
	for step := finestStep; ; {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(step):
			step = h.add(now, cache.Stats().Counts)
		}
	}
}

// add records a sample, and returns the time until the next sample.
func (h *history) add(now time.Time, n cachedsql.Counts) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples, sample{now, n.Hits, n.Misses, n.Bypasses})
	switch {
	case len(h.samples) <= maxSamples:
	case finestStep<<h.halvings == coarsestStep:
		h.samples = slices.Delete(h.samples, 0, 1)
	default:
		kept := h.samples[:0]
		for pair := range slices.Chunk(h.samples, 2) {
			kept = append(kept, pair[0])
		}
		h.samples = kept
		h.halvings++
	}
	return finestStep << h.halvings
}

func (h *history) list() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}
