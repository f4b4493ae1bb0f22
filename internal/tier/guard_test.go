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
