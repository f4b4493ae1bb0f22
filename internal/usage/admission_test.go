package usage

import (
	"hash/maphash"
	"testing"
	"time"
)

func TestQueriesThatNeverRepeatStopBeingStoredUntilTheyDo(t *testing.T) {
	s, seed := new(Shapes).Named("query"), maphash.MakeSeed()
	stored := func(keys ...uint64) (n int) {
		for _, key := range keys {
			if s.WorthStoring(maphash.Comparable(seed, key)) {
				s.Filled(Fill{Cost: 100 * time.Microsecond, Shared: true})
				n++
			}
		}
		return n
	}
	for key := range uint64(5000) {
		stored(key)
	}
	if n := stored(5001, 5002, 5003); n != 0 {
		t.Errorf("%d of 3 new keys are stored", n)
	}
	if stored(5003) != 1 {
		t.Error("a repeat is not stored")
	}
	for key := range uint64(1000) {
		s.counts[MemoryHit].Add(10)
		stored(6000 + key)
	}
	if stored(8000) != 1 {
		t.Error("new keys are still not stored now that the shape pays")
	}
}

func TestTheSharedTierIsOnlySampledWhileItHasNothing(t *testing.T) {
	s := new(Shapes).Named("query")
	asks := func(misses int) (n int) {
		for range misses {
			if s.ExpectsShared() {
				n++
			}
		}
		return n
	}
	first, later := asks(64), asks(10_000)
	s.FoundShared()
	if again := asks(64); first != 64 || later == 0 || later > 1000 || again != 64 {
		t.Errorf("asked %d of the first 64, %d of the next 10,000, and %d of 64 after a hit", first, later, again)
	}
}
