package usage

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// admission decides which results of a Shape are stored. All are at first. If hits then save less time than
// misses lose, it raises its level step by step, and lowers it again once they pay.
type admission struct {
	// At level 0 every result is stored, and at level 1 only those of queries that have been seen before. Each
	// level beyond that halves the share of the keys that are considered at all.
	level atomic.Int32
	// oversized is set if the last result was too large to store.
	oversized atomic.Bool
	// sharedMisses counts the misses since the shared tier last had an entry.
	sharedMisses atomic.Uint64

	// The Shape's mutex guards the rest.
	period reviewPeriod
	// overhead is the time that a miss adds to a query.
	overhead time.Duration
}

// A reviewPeriod has the counts since the level was last reviewed.
type reviewPeriod struct {
	hitsBefore uint64
	// wasted counts those of the fills whose last result was invalidated, or that were too large.
	fills, wasted, declined int
}

const seenSlots = 1 << 16

// seenKeys remembers some recent hashes for the shapes that store only repeats. Most caches never need it.
type seenKeys struct {
	allocate sync.Once
	slots    *[seenSlots]atomic.Uint32
}

// repeats remembers a hash, and reports whether it already did.
func (k *seenKeys) repeats(hash uint64) bool {
	k.allocate.Do(func() { k.slots = new([seenSlots]atomic.Uint32) })
	fingerprint := uint32(hash>>32) | 1
	return k.slots[hash%seenSlots].Swap(fingerprint) == fingerprint
}

// Selective reports whether only some results are being stored.
func (s *Shape) Selective() bool { return s.level.Load() > 0 }

// Oversized reports whether the last result was too large to store.
func (s *Shape) Oversized() bool { return s.oversized.Load() }

// WorthKeepingText reports whether the analysis of a text is worth keeping. Where values are written into the text, most
// texts may never come again.
func (s *Shape) WorthKeepingText(hash uint64) bool { return !s.Selective() || s.all.seen.repeats(hash) }

// WorthStoring reports whether a result that is not in memory is worth looking for and storing.
func (s *Shape) WorthStoring(hash uint64) bool {
	level := s.level.Load()
	if level == 0 {
		return true
	}
	considered := hash/seenSlots%(1<<(level-1)) == 0
	if considered && s.all.seen.repeats(hash) {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.period.declined++
	s.review()
	return false
}

// ExpectsShared reports whether the shared tier is worth a round trip. After a long run of misses there, only
// a sample of queries ask it, until one calls FoundShared.
func (s *Shape) ExpectsShared() bool {
	const longRun, sample = 64, 16
	return s.sharedMisses.Add(1) <= longRun || rand.N(sample) == 0
}

// FoundShared follows a hit in the shared tier.
func (s *Shape) FoundShared() { s.sharedMisses.Store(0) }

// A Fill is a query that was sent so that its result could be stored.
type Fill struct {
	Cost time.Duration
	// Invalidated says that a write had invalidated its last result, and Shared that it goes to the shared tier.
	Invalidated, Oversized, Shared bool
}

// Filled takes a Fill into account.
func (s *Shape) Filled(f Fill) {
	const localOverhead, sharedOverhead = 10 * time.Microsecond, 100 * time.Microsecond
	s.LearnCost(f.Cost)
	s.oversized.Store(f.Oversized)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.overhead = localOverhead
	if f.Shared {
		s.overhead = sharedOverhead
	}
	s.period.fills++
	if f.Invalidated || f.Oversized {
		s.period.wasted++
	}
	s.review()
}

// review weighs the time that hits have saved against the time that misses have lost, once a period is over.
func (s *Shape) review() {
	// A cold cache misses a great deal too, so the first period is long.
	const firstPeriod, laterPeriod, highestLevel = 4096, 512, 6
	level := s.level.Load()
	misses := s.period.fills + s.period.declined
	if misses < laterPeriod || level == 0 && s.period.fills < firstPeriod {
		return
	}

	hits := s.hits()
	gain := time.Duration(hits-s.period.hitsBefore) * s.Cost()
	loss := time.Duration(s.period.wasted) * s.overhead
	if level == 0 {
		loss = time.Duration(s.period.fills) * s.overhead
	}
	overheadMatters := s.overhead > s.Cost()/20
	switch {
	case gain < loss && overheadMatters:
		level = min(level+1, highestLevel)
	case level > 1 && gain >= 2*loss:
		level--
	case level == 1 && gain > 2*time.Duration(misses)*s.overhead:
		level-- // At level 0 each of these misses would be a fill.
	}
	s.level.Store(level)
	s.period = reviewPeriod{hitsBefore: hits}
}
