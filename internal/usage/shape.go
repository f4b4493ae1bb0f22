// Package usage counts what becomes of statements, and learns from that which are worth caching.
package usage

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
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

// Shapes has those of one cache. The zero value is ready, and it is safe for concurrent use.
type Shapes struct {
	mu     sync.RWMutex
	byText map[string]*Shape

	seen     seenKeys
	culprits culprits
}

// A Shape stands for the statements that differ only in their values.
type Shape struct {
	all *Shapes
	// Text is empty for the Shape that has the statements that neither read nor write, and those past the bound.
	Text string

	counts [counters]atomic.Uint64
	// cost is the database's recent time for one query, or zero.
	cost atomic.Int64

	// mu guards the rest, apart from the atomic fields of thrift.
	mu sync.Mutex
	thrift
	bypasses map[string]uint64
	// tables are from the last plan. voidedBy counts the misses that each shape of write has caused.
	tables   []catalog.Name
	voidedBy map[string]uint64
	// saved is the database's time for the first priced hits.
	saved  time.Duration
	priced uint64
}

// Of returns the shape of a statement.
func (all *Shapes) Of(st *sqltext.Statement) *Shape {
	if st.Kind == sqltext.Harmless && len(st.Calls) == 0 {
		return all.Named("") // Savepoints alone would fill the table.
	}
	return all.Named(st.Shape)
}

// Named returns the shape with the given text.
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
		all.byText = map[string]*Shape{"": {all: all}}
	}
	if s = all.byText[text]; s == nil && len(all.byText) > MostShapes {
		s = all.byText[""]
	} else if s == nil {
		s = &Shape{all: all, Text: text}
		all.byText[text] = s
	}
	return s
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
func (s *Shape) Bypassed(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bypasses == nil {
		s.bypasses = map[string]uint64{}
	}
	s.bypasses[reason]++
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

// A Tally is a snapshot of a Shape. Its maps are the caller's.
type Tally struct {
	Counts             [counters]uint64
	Bypasses, VoidedBy map[string]uint64
	Tables             []catalog.Name
	// Saved is the database's time for the hits.
	Saved time.Duration
}

// Tally returns the counts so far.
func (s *Shape) Tally() Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Hits are priced here so that they need not be one by one, and only once so that the sum never falls.
	hits := s.hits()
	s.saved, s.priced = s.saved+time.Duration(hits-s.priced)*s.Cost(), hits
	t := Tally{Bypasses: maps.Clone(s.bypasses), VoidedBy: maps.Clone(s.voidedBy), Tables: s.tables, Saved: s.saved}
	for i := range t.Counts {
		t.Counts[i] = s.counts[i].Load()
	}
	return t
}
