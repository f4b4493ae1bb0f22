package usage

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// thrift is the state by which a Shape stores and looks up less when that does not pay.
type thrift struct {
	// level is 0 while every result is stored. At 1 only those of queries seen before are, and each step
	// beyond halves the share of keys.
	level atomic.Int32
	// oversized is set if the last result was.
	oversized atomic.Bool
	// unshared counts the misses since the shared tier last had an entry.
	unshared atomic.Uint64

	// The rest is since the last review. overhead is the time that a miss adds.
	hitsBefore               uint64
	filled, wasted, declined int
	overhead                 time.Duration
}

const seenAtMost = 1 << 16

// seenKeys remembers some hashes for the shapes that store only repeats. Most caches never need it.
type seenKeys struct {
	make  sync.Once
	marks *[seenAtMost]atomic.Uint32
}

// repeats remembers a hash, and reports whether it already did.
func (k *seenKeys) repeats(hash uint64) bool {
	k.make.Do(func() { k.marks = new([seenAtMost]atomic.Uint32) })
	mark := uint32(hash>>32) | 1
	return k.marks[hash%seenAtMost].Swap(mark) == mark
}

// Thrifty reports whether only some results are being stored.
func (s *Shape) Thrifty() bool { return s.level.Load() > 0 }

// Storable reports whether the last result was small enough.
func (s *Shape) Storable() bool { return !s.oversized.Load() }

// WantsText reports whether the analysis of a text is worth keeping. Where values are written into the text, most
// may never come again.
func (s *Shape) WantsText(hash uint64) bool { return !s.Thrifty() || s.all.seen.repeats(hash) }

// Wants reports whether a result that is not in memory is worth looking for and storing.
func (s *Shape) Wants(hash uint64) bool {
	level := s.level.Load()
	if level == 0 || hash/seenAtMost%(1<<(level-1)) == 0 && s.all.seen.repeats(hash) {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.declined++
	s.review()
	return false
}

// ExpectsShared reports whether the shared tier is worth a round trip. After a long run of misses there, only
// a sample of queries ask it, until one calls FoundShared.
func (s *Shape) ExpectsShared() bool {
	const longRun, sample = 64, 16
	return s.unshared.Add(1) <= longRun || rand.N(sample) == 0
}

// FoundShared follows a hit in the shared tier.
func (s *Shape) FoundShared() { s.unshared.Store(0) }

// A Fill is a query that was sent with its result to be stored.
type Fill struct {
	Cost time.Duration
	// Voided says that a write had voided an earlier result of it, and Shared that it goes to the shared tier.
	Voided, Oversized, Shared bool
}

// Filled takes a Fill into account.
func (s *Shape) Filled(f Fill) {
	const localOverhead, sharedOverhead = 10 * time.Microsecond, 100 * time.Microsecond
	s.LearnCost(f.Cost)
	s.oversized.Store(f.Oversized)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.overhead = localOverhead; f.Shared {
		s.overhead = sharedOverhead
	}
	s.filled++
	if f.Voided || f.Oversized {
		s.wasted++
	}
	s.review()
}

// review weighs the time that hits have saved against the time that misses have lost.
func (s *Shape) review() {
	// A cold cache misses a great deal too, so the first step is slow in coming.
	const patience, window, highest, negligible = 4096, 512, 6, 20
	level := s.level.Load()
	misses := s.wasted
	if level == 0 {
		misses = s.filled
	}
	if level == 0 && s.filled < patience || s.filled+s.declined < window {
		return
	}
	hits, cost := s.hits(), s.Cost()
	gain, loss := time.Duration(hits-s.hitsBefore)*cost, time.Duration(misses)*s.overhead
	switch {
	case gain < loss && s.overhead > cost/negligible:
		level = min(level+1, highest)
	case level > 1 && gain >= 2*loss, level == 1 && gain > 2*time.Duration(s.filled+s.declined)*s.overhead:
		level--
	}
	s.level.Store(level)
	s.hitsBefore, s.filled, s.wasted, s.declined = hits, 0, 0, 0
}
