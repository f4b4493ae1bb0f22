package tier

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
)

const (
	// memoryOverhead is about what the cache itself holds for each value.
	memoryOverhead = 96
	// clockStep is the resolution of a Memory's clock. Values are kept two steps longer than they ask, so
	// that a clock that lags does not drop them early.
	clockStep = 500 * time.Millisecond
	// The front table has a slot for every bytesPerSlot of capacity, within these bounds.
	bytesPerSlot = 4096
	minSlots     = 1 << 10
	maxSlots     = 1 << 17
	// One in promoteEvery reads of the cache puts its value in the front table.
	promoteEvery = 16
)

// Memory is an in-process cache bounded in bytes. It may drop any value at any time, and may return one for a
// second or two after its TTL, so callers check expiry themselves. It is safe for concurrent use.
type Memory[V any] struct {
	cache *otter.Cache[uint64, V]
	clock *otter.CoarseClock
	// front is a direct-mapped table of values that are read often. It makes a hit about a sixth cheaper, because
	// each read of the cache itself feeds the eviction policy through a goroutine. Its length is a power of two.
	front []atomic.Pointer[hotValue[V]]
}

// A hotValue is in the front table only while the cache holds the same value.
type hotValue[V any] struct {
	key   uint64
	value V
	// reportedAt is when a read was last passed on to the cache.
	reportedAt atomic.Int64
}

// NewMemory returns a Memory that holds about maxBytes. It calls size and ttl when a value is set.
func NewMemory[V any](maxBytes int64, size func(V) int, ttl func(V) time.Duration) *Memory[V] {
	slots := uint64(min(max(maxBytes/bytesPerSlot, minSlots), maxSlots))
	slots = 1 << (bits.Len64(slots) - 1)
	m := &Memory[V]{clock: otter.NewCoarseClock(clockStep), front: make([]atomic.Pointer[hotValue[V]], slots)}
	m.cache = otter.Must(&otter.Options[uint64, V]{
		MaximumWeight: uint64(max(maxBytes, 1)),
		Weigher: func(_ uint64, v V) uint32 {
			return uint32(min(uint64(max(size(v), 0))+memoryOverhead, math.MaxUint32))
		},
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[uint64, V]) time.Duration {
			return min(max(ttl(e.Value), 0), math.MaxInt64/4) + 2*clockStep
		}),
		OnAtomicDeletion: func(e otter.DeletionEvent[uint64, V]) { m.demote(e.Key) },
		Clock:            m.clock,
	})
	return m
}

// Get returns the value under key. It does not read the system's clock.
func (m *Memory[V]) Get(key uint64) (V, bool) {
	hot := m.slot(key).Load()
	if hot == nil || hot.key != key {
		return m.promote(key)
	}
	// Once in each step of the clock is enough for the cache to keep the value, or to find that it has expired.
	if now := m.clock.NowNano(); hot.reportedAt.Load() != now {
		hot.reportedAt.Store(now)
		return m.cache.GetIfPresent(key)
	}
	return hot.value, true
}

func (m *Memory[V]) slot(key uint64) *atomic.Pointer[hotValue[V]] {
	return &m.front[key&uint64(len(m.front)-1)]
}

// promote reads the cache, and now and then puts the value in the front table.
func (m *Memory[V]) promote(key uint64) (V, bool) {
	value, ok := m.cache.GetIfPresent(key)
	if ok && rand.N(promoteEvery) == 0 {
		// This runs under the key's lock. Otherwise the value could be deleted first, and stay in the front table.
		m.cache.ComputeIfPresent(key, func(current V) (V, otter.ComputeOp) {
			m.slot(key).Store(&hotValue[V]{key: key, value: current})
			return current, otter.CancelOp
		})
	}
	return value, ok
}

func (m *Memory[V]) demote(key uint64) {
	slot := m.slot(key)
	if hot := slot.Load(); hot != nil && hot.key == key {
		slot.CompareAndSwap(hot, nil)
	}
}

// Set replaces the value under key.
func (m *Memory[V]) Set(key uint64, value V) { m.cache.Set(key, value) }

// Delete removes the value under key.
func (m *Memory[V]) Delete(key uint64) { m.cache.Invalidate(key) }

// Bytes returns the size of the values held, with the cache's own overhead.
func (m *Memory[V]) Bytes() int64 { return int64(m.cache.WeightedSize()) }

// Len returns about how many values are held.
func (m *Memory[V]) Len() int { return m.cache.EstimatedSize() }

// Close drops all values and ends the background work. The other methods remain safe to call.
func (m *Memory[V]) Close() {
	m.cache.InvalidateAll()
	m.cache.StopAllGoroutines()
	m.clock.Stop()
}
