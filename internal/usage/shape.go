// Package usage counts what becomes of statements, and learns from that which are worth caching.
package usage

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
)

// MostShapes bounds the shapes that are told apart. The rest count as one.
const MostShapes = 2048

// A Counter is something that can happen to a statement.
type Counter uint8

// Each statement counts for one of the counters up to Write, which are the outcomes that users see.
const (
	MemoryHit Counter = iota
	SharedHit
	StaleHit
	Miss
	Bypass
	Write

	Reload
	Verified
	Difference
	TableWrite
	WideWrite

	counters
)

// Shapes has the shapes of one cache. The zero value is ready, and it is safe for concurrent use.
type Shapes struct {
	mu     sync.RWMutex
	byText map[string]*Shape

	seen   seenKeys
	writes recentWrites
}

// A Shape stands for the statements that differ only in their values.
type Shape struct {
	all *Shapes
	// Text is empty for the Shape that has the statements that neither read nor write, and those past the bound.
	Text string

	counts [counters]atomic.Uint64
	// cost is the database's recent time for one query, or zero.
	cost atomic.Int64

	// mu guards the rest, apart from the atomic fields of admission.
	mu sync.Mutex
	admission
	// bypasses counts the bypasses by reason, and causes the misses by the shape of the write that caused them.
	bypasses, causes map[string]uint64
	// tables are from the last plan.
	tables []catalog.Name
	// saved is the database's time for the first pricedHits hits.
	saved      time.Duration
	pricedHits uint64
}

// Named returns the shape with the given text, which it makes if there is room.
func (all *Shapes) Named(text string) *Shape {
	all.mu.RLock()
	s := all.byText[text]
	all.mu.RUnlock()
	if s != nil {
		return s
	}

	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byText == nil {
		all.byText = map[string]*Shape{"": all.newShape("")}
	}
	if all.byText[text] == nil {
		if len(all.byText) > MostShapes {
			return all.byText[""]
		}
		all.byText[text] = all.newShape(text)
	}
	return all.byText[text]
}

func (all *Shapes) newShape(text string) *Shape {
	return &Shape{all: all, Text: text, bypasses: map[string]uint64{}, causes: map[string]uint64{}}
}

// List returns the shapes in no order.
func (all *Shapes) List() []*Shape {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return slices.Collect(maps.Values(all.byText))
}

// Count adds one to a counter.
func (s *Shape) Count(c Counter) { s.counts[c].Add(1) }

// Bypassed counts the reason for a Bypass.
func (s *Shape) Bypassed(reason bypass.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bypasses[string(reason)]++
}

// Planned notes the relations that a statement of the shape reads or writes.
func (s *Shape) Planned(tables []catalog.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Text != "" {
		s.tables = tables
	}
}

// Cost returns the database's recent time for one query, or zero if that is not known.
func (s *Shape) Cost() time.Duration { return time.Duration(s.cost.Load()) }

// LearnCost takes in the time of one query.
func (s *Shape) LearnCost(cost time.Duration) {
	const weight = 8
	usual := cmp.Or(s.Cost(), cost)
	s.cost.Store(int64(usual + (cost-usual)/weight))
}

func (s *Shape) hits() uint64 {
	return s.counts[MemoryHit].Load() + s.counts[SharedHit].Load() + s.counts[StaleHit].Load()
}

// A Tally is a snapshot of a Shape. Its maps are the caller's, and are nil if they are empty.
type Tally struct {
	Counts           [counters]uint64
	Bypasses, Causes map[string]uint64
	Tables           []catalog.Name
	// Saved is the database's time for the hits.
	Saved time.Duration
}

// Tally returns the counts so far.
func (s *Shape) Tally() Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Hits are priced here so that they need not be one by one, and only once so that the sum never falls.
	hits := s.hits()
	s.saved += time.Duration(hits-s.pricedHits) * s.Cost()
	s.pricedHits = hits
	t := Tally{Bypasses: cloneOrNil(s.bypasses), Causes: cloneOrNil(s.causes), Tables: s.tables, Saved: s.saved}
	for i := range t.Counts {
		t.Counts[i] = s.counts[i].Load()
	}
	return t
}

func cloneOrNil(counts map[string]uint64) map[string]uint64 {
	if len(counts) == 0 {
		return nil
	}
	return maps.Clone(counts)
}
