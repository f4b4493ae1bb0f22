package cachedsql

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

const (
	// mostShapes bounds the shapes that are told apart. The rest count as one.
	mostShapes = 2048
	// seenKeys is how many keys are remembered for the shapes that store only repeats.
	seenKeys = 1 << 16
)

// A shape stands for the statements that differ only in their values. It counts what happens to them, and
// stores fewer of their results when that does not pay.
type shape struct {
	text string

	counts                         [outcomes]atomic.Uint64
	reloads, verified, differences atomic.Uint64
	tableWrites, wideWrites        atomic.Uint64
	// cost is the database's recent time for one query, or zero. oversized is set if the last result was.
	cost      atomic.Int64
	oversized atomic.Bool
	// thrift is 0 while every result is stored. At 1 only those of queries seen before are, and each step
	// beyond halves the share of keys.
	thrift atomic.Int32

	mu       sync.Mutex
	bypasses map[string]uint64
	// tables are from the last plan. voidedBy counts the misses that each shape of write has caused.
	tables   []catalog.Name
	voidedBy map[string]uint64
	// saved is the database's time for the first priced hits.
	saved  time.Duration
	priced uint64
	// The rest is since the last review. overhead is the time that a miss adds.
	hitsBefore               uint64
	filled, wasted, declined int
	overhead                 time.Duration
}

type shapes struct {
	mu     sync.RWMutex
	byText map[string]*shape
	// other has the statements that neither read nor write, and those past the bound.
	other shape

	makeSeen sync.Once
	seen     *[seenKeys]atomic.Uint32
}

func (all *shapes) of(st *sqltext.Statement) *shape {
	if st.Kind == sqltext.Harmless && len(st.Calls) == 0 {
		return &all.other // Savepoints alone would fill the table.
	}
	return all.named(st.Shape)
}

func (all *shapes) named(text string) *shape {
	all.mu.RLock()
	s := all.byText[text]
	all.mu.RUnlock()
	if s != nil {
		return s
	}

	all.mu.Lock()
	defer all.mu.Unlock()
	if s = all.byText[text]; s == nil {
		if len(all.byText) >= mostShapes {
			return &all.other
		}
		if all.byText == nil {
			all.byText = map[string]*shape{}
		}
		s = &shape{text: text}
		all.byText[s.text] = s
	}
	return s
}

// seenBefore remembers a key, and reports whether it already did.
func (all *shapes) seenBefore(hash uint64) bool {
	all.makeSeen.Do(func() { all.seen = new([seenKeys]atomic.Uint32) })
	mark := uint32(hash>>32) | 1
	return all.seen[hash%seenKeys].Swap(mark) == mark
}

// wants reports whether a result that is not in memory is worth looking for and storing.
func (s *shape) wants(all *shapes, hash uint64) bool {
	thrift := s.thrift.Load()
	if thrift == 0 || hash/seenKeys%(1<<(thrift-1)) == 0 && all.seenBefore(hash) {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.declined++
	s.review()
	return false
}

func (s *shape) usualCost() time.Duration { return time.Duration(s.cost.Load()) }

func (s *shape) learnCost(cost time.Duration) {
	const weight = 8
	usual := cmp.Or(s.usualCost(), cost)
	s.cost.Store(int64(usual + (cost-usual)/weight))
}

func (s *shape) storable() bool { return !s.oversized.Load() }

func (s *shape) hits() uint64 {
	return s.counts[MemoryHit].Load() + s.counts[SharedHit].Load() + s.counts[StaleHit].Load()
}

// missed follows a query that was sent with its result to be stored. Outdated says that a write had voided an
// earlier result of it.
func (s *shape) missed(cost time.Duration, outdated, oversized, shared bool) {
	const localOverhead, sharedOverhead = 10 * time.Microsecond, 100 * time.Microsecond
	s.learnCost(cost)
	s.oversized.Store(oversized)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.overhead = localOverhead; shared {
		s.overhead = sharedOverhead
	}
	s.filled++
	if outdated || oversized {
		s.wasted++
	}
	s.review()
}

// review weighs the time that hits have saved against the time that misses have lost.
func (s *shape) review() {
	// A cold cache misses a great deal too, so the first step is slow in coming.
	const patience, window, mostThrift, negligible = 4096, 512, 6, 20
	thrift := s.thrift.Load()
	misses := s.wasted
	if thrift == 0 {
		misses = s.filled
	}
	if thrift == 0 && s.filled < patience || s.filled+s.declined < window {
		return
	}
	hits, cost := s.hits(), s.usualCost()
	gain, loss := time.Duration(hits-s.hitsBefore)*cost, time.Duration(misses)*s.overhead
	switch {
	case gain < loss && s.overhead > cost/negligible:
		thrift = min(thrift+1, mostThrift)
	case thrift > 1 && gain >= 2*loss, thrift == 1 && gain > 2*time.Duration(s.filled+s.declined)*s.overhead:
		thrift--
	}
	s.thrift.Store(thrift)
	s.hitsBefore, s.filled, s.wasted, s.declined = hits, 0, 0, 0
}

func (s *shape) planned(tables []catalog.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables = tables
}

func (s *shape) bypassed(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bypasses == nil {
		s.bypasses = map[string]uint64{}
	}
	s.bypasses[reason]++
}
