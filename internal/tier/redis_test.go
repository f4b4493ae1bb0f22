package tier_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// dial keeps the client's defaults: five-second timeouts, retries, and no regard for contexts.
func dial(t testing.TB, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

var eventually = testenv.Within(20 * time.Second)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGuardRecoversFromARedisOutage(t *testing.T) {
	for name, outage := range map[string]struct{ begin, end func(*testenv.Process) }{
		"frozen": {(*testenv.Process).Freeze, (*testenv.Process).Thaw},
		"killed": {(*testenv.Process).Kill, (*testenv.Process).Restart},
	} {
		t.Run(name, func(t *testing.T) {
			before := goleak.IgnoreCurrent()
			t.Cleanup(func() { goleak.VerifyNone(t, before) })
			server := testenv.StartRedis(t)
			g := guard(store.Redis(dial(t, server.Addr)))
			defer g.Close()
			works := func() bool {
				g.Put("k", time.Minute, value(3), nil)
				return len(g.Get(t.Context(), "k")) == 3
			}
			eventually(t, "a value is stored", works)

			outage.begin(server.Process)
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() {
					// The exact bound is tested on a fake clock. This one is far below the client's timeout.
					if hit, took := g.timedGet(t.Context(), "k"); hit || took > 2*time.Second {
						t.Errorf("hit %t after %v", hit, took)
					}
				})
			}
			wg.Wait()
			if <-g.changes == nil {
				t.Error("the outage was not reported")
			}
			outage.end(server.Process)
			eventually(t, "Redis is used again", works)
		})
	}
}

func TestFullRedisStillServesGets(t *testing.T) {
	client := dial(t, testenv.StartRedis(t, "--maxmemory-policy", "noeviction").Addr)
	ok(t, client.Set(t.Context(), "k", "v", 0).Err())
	ok(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	g := guard(store.Redis(client))
	defer g.Close()
	g.Put("other", time.Minute, value(1), nil)
	eventually(t, "the Put is refused", func() bool { return g.Faults() > 0 })
	eventually(t, "a Get hits", func() bool { return string(g.Get(t.Context(), "k")) == "v" })
	for len(g.changes) > 0 {
		if err := <-g.changes; redis.IsOOMError(err) {
			t.Errorf("taken for an outage: %v", err)
		}
	}
}

func BenchmarkRedisGet(b *testing.B) {
	client := dial(b, testenv.Redis(b).Addr)
	ctx := context.Background()
	ok(b, client.Set(ctx, "bench", make([]byte, 200), time.Hour).Err())
	g := guard(store.Redis(client))
	defer g.Close()
	for name, get := range map[string]func(){
		"client": func() { client.Get(ctx, "bench") },
		"guard":  func() { g.Get(ctx, "bench") },
	} {
		b.Run("alone/"+name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				get()
			}
		})
		b.Run("crowd/"+name, func(b *testing.B) {
			b.SetParallelism(32)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					get()
				}
			})
		})
	}
	if n := g.Faults(); n > 0 {
		b.Errorf("%d faults, so some Gets never reached Redis", n)
	}
}

// tripCounter counts round trips, and makes each last long enough for others to gather.
type tripCounter struct{ trips atomic.Int64 }

func (c *tripCounter) trip() {
	c.trips.Add(1)
	time.Sleep(time.Millisecond)
}

func (*tripCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *tripCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { c.trip(); return next(ctx, cmd) }
}

func (c *tripCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { c.trip(); return next(ctx, cmds) }
}

func TestConcurrentGetsShareRoundTripsAndAWrongTypeIsAMiss(t *testing.T) {
	client := dial(t, testenv.StartRedis(t).Addr)
	ok(t, client.Set(t.Context(), "string", "v", 0).Err())
	ok(t, client.LPush(t.Context(), "list", "v").Err())
	var counter tripCounter
	client.AddHook(&counter)
	g := guard(store.Redis(client))
	defer g.Close()
	var wg sync.WaitGroup
	for i := range 400 {
		key, want := []string{"list", "string"}[i%2], []string{"", "v"}[i%2]
		wg.Go(func() {
			if got := g.Get(t.Context(), key); string(got) != want {
				t.Errorf("%s: %q", key, got)
			}
		})
	}
	wg.Wait()
	if n := counter.trips.Load(); n > 200 {
		t.Errorf("400 Gets took %d round trips", n)
	}
}
