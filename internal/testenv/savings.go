package testenv

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// stallLength is a delay that could, with a few more like it, make a read give up waiting for Redis.
	stallLength = 25 * time.Millisecond
	// stallEffect is how long the cache may distrust its entries after it has been held up.
	stallEffect = 3 * time.Second
	// savingsTimeout bounds the repeats on a machine that never stops stalling.
	savingsTimeout = time.Minute
)

// Savings runs checks of how much the cache saves, such as that a read is a hit or that a query runs only once.
//
// A busy machine can fail such a check, because the cache rightly goes to the database when Redis is slow. But
// repeating a check until it passes would also hide a bug that loses hits now and then. So a failed round is
// disregarded only if there is evidence of a delay.
type Savings struct {
	// Faults, if it is set, returns the sum of Stats.Faults over the caches under test. It rises when Redis is late.
	Faults func() uint64

	t         testing.TB
	lastStall atomic.Pointer[time.Time] // nil until there has been one
}

// NewSavings watches for stalls of this process until the test ends. Call it before the caches are opened.
func NewSavings(t testing.TB) *Savings {
	s := &Savings{t: t}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		const pause = 5 * time.Millisecond
		for t.Context().Err() == nil {
			before := time.Now()
			time.Sleep(pause)
			if now := time.Now(); now.Sub(before) > pause+stallLength {
				s.lastStall.Store(&now)
			}
		}
	})
	t.Cleanup(watcher.Wait)
	return s
}

// Check calls round, with numbers from 1, until it has passed the given number of times. A round returns "" if it
// passes, and otherwise says what was missing. It must report a wrong result itself, which ends the test.
//
// Not every delay can be seen from here, so one round may fail without evidence. The check must then pass four times
// as often, and a second such failure fails the test.
func (s *Savings) Check(passes int, round func(n int) (shortfall string)) {
	s.t.Helper()
	deadline := time.Now().Add(savingsTimeout)
	needed := passes
	unexplained := ""
	for n := 1; needed > 0; n++ {
		began := time.Now()
		faults := s.faults()
		shortfall := round(n)
		switch {
		case s.t.Failed():
			s.t.Fatalf("round %d failed. %s", n, shortfall)
		case shortfall == "":
			needed--
		case time.Now().After(deadline):
			s.t.Fatalf("still in round %d: %s", n, shortfall)
		case s.faults() > faults || s.stalledSince(began.Add(-stallEffect)):
			s.t.Logf("round %d was held up: %s", n, shortfall)
			time.Sleep(stallEffect / 6) // The cache needs time to recover, and nothing tells when it has.
		case unexplained == "":
			s.t.Logf("round %d fell short for no known reason: %s", n, shortfall)
			unexplained = shortfall
			needed = 4 * passes
		default:
			s.t.Fatalf("two rounds fell short with no sign of a delay:\n%s\n%s", unexplained, shortfall)
		}
	}
}

func (s *Savings) faults() uint64 {
	if s.Faults == nil {
		return 0
	}
	return s.Faults()
}

func (s *Savings) stalledSince(when time.Time) bool {
	last := s.lastStall.Load()
	return last != nil && last.After(when)
}
