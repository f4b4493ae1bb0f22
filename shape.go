package cachedsql

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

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

	memoryHits, sharedHits, misses, writes atomic.Uint64
	// thrift is 0 while every result is stored. At 1 only those of queries seen before are, and each step
	// beyond halves the share of keys.
	thrift atomic.Int32

	mu       sync.Mutex
	bypasses map[string]uint64
	// cost is the database's recent time for one query.
	cost time.Duration
	// The rest is since the last review. overhead is the time that a miss adds.
	hitsBefore               uint64
	filled, wasted, declined int
	overhead                 time.Duration
}

type shapes struct {
	mu     sync.RWMutex
	byText map[string]*shape
	// other has the statements that are neither reads nor writes, and those past the bound.
	other shape

	makeSeen sync.Once
	seen     *[seenKeys]atomic.Uint32
}

func (all *shapes) of(st *sqltext.Statement) *shape {
	if st.Kind != sqltext.Read && st.Kind != sqltext.Write {
		return &all.other
	}
	all.mu.RLock()
	s := all.byText[st.Shape]
	all.mu.RUnlock()
	if s != nil {
		return s
	}

	all.mu.Lock()
	defer all.mu.Unlock()
	if s = all.byText[st.Shape]; s == nil {
		if len(all.byText) >= mostShapes {
			return &all.other
		}
		if all.byText == nil {
			all.byText = map[string]*shape{}
		}
		s = &shape{text: st.Shape}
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

// missed counts a query that was sent with its result to be stored. Wasted says that an earlier result of it
// was void before this, or that this one was not fit to store.
func (s *shape) missed(cost time.Duration, wasted, shared bool) {
	const weight, localOverhead, sharedOverhead = 8, 10 * time.Microsecond, 100 * time.Microsecond
	s.misses.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cost = cmp.Or(s.cost, cost)
	s.cost += (cost - s.cost) / weight
	if s.overhead = localOverhead; shared {
		s.overhead = sharedOverhead
	}
	s.filled++
	if wasted {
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
	hits := s.memoryHits.Load() + s.sharedHits.Load()
	gain, loss := time.Duration(hits-s.hitsBefore)*s.cost, time.Duration(misses)*s.overhead
	switch {
	case gain < loss && s.overhead > s.cost/negligible:
		thrift = min(thrift+1, mostThrift)
	case thrift > 1 && gain >= 2*loss, thrift == 1 && gain > 2*time.Duration(s.filled+s.declined)*s.overhead:
		thrift--
	}
	s.thrift.Store(thrift)
	s.hitsBefore, s.filled, s.wasted, s.declined = hits, 0, 0, 0
}

func (s *shape) bypassed(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bypasses == nil {
		s.bypasses = map[string]uint64{}
	}
	s.bypasses[reason]++
}
