package tier_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cachedsql/cachedsql/internal/tier"
	"github.com/cachedsql/cachedsql/store"
)

var errBroken = errors.New("broken")

// fake ignores contexts. Its Get answers with the key.
type fake struct {
	store.Store
	getDelay, setDelay, gets, sets atomic.Int64
	brokenKey                      atomic.Value
}

func (f *fake) Get(_ context.Context, key string) ([]byte, error) {
	f.gets.Add(1)
	time.Sleep(time.Duration(f.getDelay.Load()))
	if f.brokenKey.Load() == key {
		return nil, errBroken
	}
	return []byte(key), nil
}

func (f *fake) Set(context.Context, string, []byte, time.Duration) error {
	time.Sleep(time.Duration(f.setDelay.Load()))
	f.sets.Add(1)
	return nil
}

type guarded struct {
	*tier.Guard
	changes chan error
}

func guard(s store.Store) guarded {
	changes := make(chan error, 1000)
	return guarded{tier.NewGuard(s, func(err error) { changes <- err }), changes}
}

func (g guarded) timedGet(ctx context.Context, key string) (hit bool, took time.Duration) {
	start := time.Now()
	return g.Get(ctx, key) != nil, time.Since(start)
}

func value(size int) func() ([]byte, error) {
	return func() ([]byte, error) { return make([]byte, size), nil }
}

// inBubble runs on a fake clock, so times are exact, and fails if a goroutine outlives the Store's last call.
func inBubble(t *testing.T, test func(t *testing.T, f *fake, g guarded)) {
	synctest.Test(t, func(t *testing.T) {
		f := new(fake)
		g := guard(f)
		defer time.Sleep(time.Hour)
		defer g.Close()
		test(t, f, g)
	})
}

func TestStalledStoreCostsOneShortWait(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake, g guarded) {
		f.getDelay.Store(int64(5 * time.Second))
		if hit, took := g.timedGet(t.Context(), "k"); hit || took > 80*time.Millisecond || <-g.changes == nil {
			t.Errorf("first Get: hit %t after %v", hit, took)
		}
		for range 30 {
			time.Sleep(time.Second)
			if hit, took := g.timedGet(t.Context(), "k"); hit || took > 0 {
				t.Fatalf("later Get: hit %t after %v", hit, took)
			}
		}
		f.getDelay.Store(0)
		time.Sleep(time.Second)
		if g.Get(t.Context(), "k") == nil || len(g.changes) != 1 || <-g.changes != nil {
			t.Error("not back a second after recovery")
		}
	})
}

func TestFailureIsReportedWithItsCause(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake, g guarded) {
		f.brokenKey.Store("bad")
		if g.Get(t.Context(), "bad") != nil || !errors.Is(<-g.changes, errBroken) || g.Get(t.Context(), "k") != nil || g.Faults() != 1 {
			t.Error("the breaker did not open once")
		}
		time.Sleep(6 * time.Second)
		if g.Get(t.Context(), "k") == nil {
			t.Error("one bad key keeps the breaker open")
		}
	})
}

func TestCancellationIsNoFaultButHidesNone(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake, g guarded) {
		for delay, changes := range []int{0, 1} {
			f.getDelay.Store(int64(10*time.Millisecond + time.Duration(delay)*time.Minute))
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			hit, took := g.timedGet(ctx, "k")
			cancel()
			time.Sleep(time.Second)
			if hit || took != time.Millisecond || len(g.changes) != changes {
				t.Errorf("hit %t after %v with %d changes, want %d", hit, took, len(g.changes), changes)
			}
		}
	})
}

func TestGetsInFlightAreBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake, g guarded) {
		f.getDelay.Store(int64(time.Minute))
		var wg sync.WaitGroup
		for range 2000 {
			wg.Go(func() { g.Get(t.Context(), "k") })
		}
		wg.Wait()
		time.Sleep(50 * time.Second)
		if n := f.gets.Load(); n > 600 {
			t.Errorf("%d calls in flight", n)
		}
	})
}

func TestQueuedPutsAreBoundedInBytes(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake, g guarded) {
		f.setDelay.Store(int64(time.Second))
		for range 40 {
			g.Put("k", time.Minute, value(1<<20), nil)
		}
		time.Sleep(time.Minute)
		g.Put("k", time.Minute, value(1<<20), nil)
		time.Sleep(time.Minute)
		if n := f.sets.Load(); n != 16+1 {
			t.Errorf("%d values were stored", n)
		}
	})
}

func TestCloseFlushesPutsAndDoesNotHang(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake, g guarded) {
		f.setDelay.Store(int64(time.Millisecond))
		f.getDelay.Store(int64(time.Minute))
		for range 100 {
			g.Put("k", time.Minute, value(1), nil)
		}
		g.Put("k", time.Minute, func() ([]byte, error) { return nil, errBroken }, nil)
		go g.Get(t.Context(), "k")
		synctest.Wait()
		start := time.Now()
		g.Close()
		g.Put("k", time.Minute, value(1), nil)
		if took := time.Since(start); f.sets.Load() != 100 || took > 250*time.Millisecond || g.Get(t.Context(), "k") != nil {
			t.Errorf("stored %d in %v", f.sets.Load(), took)
		}
	})
}

// batching is a fake whose GetMany fails if any key is broken, and leaves out the key "lost".
type batching struct{ *fake }

func (b batching) GetMany(_ context.Context, keys []string) (values [][]byte, _ error) {
	time.Sleep(time.Duration(b.getDelay.Load()))
	for _, key := range keys {
		if b.brokenKey.Load() == key {
			return nil, errBroken
		} else if key != "lost" {
			values = append(values, []byte(key))
		}
	}
	return values, nil
}

func TestBatches(t *testing.T) {
	for name, c := range map[string]struct {
		delay time.Duration
		last  string
		down  bool
	}{
		"a wait in the queue is no outage":  {45 * time.Millisecond, "k", false},
		"a broken key is among the probes":  {time.Millisecond, "bad", true},
		"a missing value is only an outage": {time.Millisecond, "lost", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := batching{new(fake)}
				f.getDelay.Store(int64(c.delay))
				f.brokenKey.Store("bad")
				g := guard(f)
				defer g.Close()
				for _, key := range []string{"a", "b", "c", "d", c.last} {
					go func() {
						if _, took := g.timedGet(t.Context(), key); took > 80*time.Millisecond {
							t.Errorf("%s took %v", key, took)
						}
					}()
					synctest.Wait()
				}
				time.Sleep(time.Second)
				if down := len(g.changes) > 0; down != c.down || c.last == "bad" && len(g.changes) != 1 {
					t.Errorf("%d changes of state", len(g.changes))
				}
			})
		})
	}
}

// locking is a fake whose Add answers as it is told to.
type locking struct {
	*fake
	add     func() (bool, error)
	deletes *atomic.Int64
}

func (l locking) Add(context.Context, string, []byte, time.Duration) (bool, error) { return l.add() }

func (l locking) Delete(context.Context, string) error {
	l.deletes.Add(1)
	return nil
}

func TestOnlyAnotherHolderDeniesALock(t *testing.T) {
	for name, c := range map[string]struct {
		add       func() (bool, error)
		taken, up bool
	}{
		"free":    {func() (bool, error) { return true, nil }, true, true},
		"held":    {func() (bool, error) { return false, nil }, false, true},
		"refused": {func() (bool, error) { return false, errBroken }, true, true},
		"stalled": {func() (bool, error) { time.Sleep(time.Minute); return false, nil }, true, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := locking{new(fake), c.add, new(atomic.Int64)}
			g := guard(s)
			defer time.Sleep(time.Hour)
			defer g.Close()
			start := time.Now()
			taken := g.Lock("k", time.Second)
			g.Unlock("k")
			synctest.Wait()
			if unlocked := s.deletes.Load() == 1; taken != c.taken || unlocked != c.up || time.Since(start) > 80*time.Millisecond {
				t.Errorf("%s: taken %t after %v, unlocked %t", name, taken, time.Since(start), unlocked)
			}
		})
	}
}

func TestCallsLeftStuckByRepeatedOutagesAreBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake, g guarded) {
		for range 10 {
			f.getDelay.Store(int64(time.Hour))
			var wg sync.WaitGroup
			for range 400 {
				wg.Go(func() { g.Get(t.Context(), "k") })
			}
			wg.Wait()
			f.getDelay.Store(0)
			time.Sleep(time.Second)
		}
		if n := f.gets.Load(); n > 1100 {
			t.Errorf("%d calls reached the store", n)
		}
	})
}

func TestPutAlwaysCallsDoneOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake, g guarded) {
		f.setDelay.Store(int64(time.Second))
		var calls atomic.Int64
		done := func() { calls.Add(1) }
		g.Put("k", 0, value(1), done)
		g.Put("k", time.Minute, func() ([]byte, error) { return nil, errBroken }, done)
		for range 3000 {
			g.Put("k", time.Minute, value(1), done)
		}
		g.Close()
		g.Put("k", time.Minute, value(1), done)
		time.Sleep(time.Minute)
		if calls.Load() != 3003 || g.Faults() == 0 {
			t.Errorf("%d calls and %d faults", calls.Load(), g.Faults())
		}
	})
}
