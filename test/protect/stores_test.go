package protect

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
	"github.com/cachedsql/cachedsql/store"
	"github.com/cachedsql/cachedsql/store/compressed"
	"github.com/cachedsql/cachedsql/store/memcached"
)

type spy struct {
	store.Store
	gets, adds atomic.Int64
}

func (s *spy) Get(ctx context.Context, key string) ([]byte, error) {
	s.gets.Add(1)
	return s.Store.Get(ctx, key)
}

func (s *spy) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	s.adds.Add(1)
	return s.Store.Add(ctx, key, value, ttl)
}

func TestNewProcessServesAWarmWorkingSetFromTheSharedTier(t *testing.T) {
	s := onPostgreSQL(t)
	old := s.open(cachedsql.Options{})
	s.measure(1, func(int) string {
		for id := 1; id <= items; id++ {
			old.read(cachedsql.WithRefresh(t.Context()), item(id), 10*id)
		}
		newcomer := peer.Start(t, s.direct.Cached, s.dsn())
		defer newcomer.Close()
		runs := s.runs(func() {
			for id := 1; id <= items; id++ {
				if r := newcomer.Query(item(id)); r.Scalar() != strconv.Itoa(10*id) {
					t.Errorf("item %d: %+v", id, r)
				}
			}
		})
		hits := newcomer.Stats().SharedHits
		t.Logf("%d of its first %d queries were shared hits, and %d ran", hits, items, runs)
		return unless(hits >= items*95/100 && runs <= items*5/100, "too few")
	})
}

func TestEntriesAndLocksWorkInCompressedMemcached(t *testing.T) {
	s := onPostgreSQL(t)
	var servers []string
	for range 2 {
		servers = append(servers, testenv.Start(t, "memcached", func(_, port string) []string { return []string{"-l", "127.0.0.1", "-p", port} }).Addr)
	}
	entries, closeAll := memcached.New(servers...)
	t.Cleanup(func() { _ = closeAll() })
	opts := cachedsql.Options{Store: compressed.Store(entries), MemoryBytes: -1}
	apps := []*app{s.open(opts), s.open(opts)}
	s.gate.slow()
	s.measure(3, func(id int) string {
		large := strings.Replace(item(id), " v ", " repeat('0', 20000) || v ", 1)
		runs := s.runs(func() { crowd(10, func(i int) { apps[i%2].read(t.Context(), large, 10*id) })() })
		apps[0].update(id, 1)
		apps[1].read(t.Context(), large, 1)
		return unless(runs == 1, "%d runs", runs)
	})
}

func TestDriversLinkNeitherMemcachedNorCompression(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cachedpgx", "../../cachedmysql", "../../cachedsqlite").Output()
	if list := string(linked); !strings.Contains(list, "cachedsql/store\n") || strings.Contains(list, "memcache") || strings.Contains(list, "klauspost/compress") {
		t.Errorf("%v:\n%s", err, list)
	}
}

// churn reads random items from two handles, and keeps writing, until the test ends. No read may be older than
// the last write that ended before it.
func (s *site) churn(apps []*app) (reads *atomic.Int64) {
	reads = new(atomic.Int64)
	var written [items]atomic.Int64
	s.Cleanup(crowd(5, func(i int) {
		for random := rand.New(rand.NewPCG(1, uint64(i))); s.Context().Err() == nil; time.Sleep(time.Millisecond) {
			id, a := 1+random.IntN(items-1), apps[i%len(apps)]
			least := 10*id + int(written[id].Load())
			if i == 0 {
				a.update(id, least+1)
				written[id].Add(1)
				time.Sleep(30 * time.Millisecond)
			} else if v, err := a.value(context.Background(), item(id)); err != nil || v < least {
				s.Errorf("item %d is %d, %v after %d was written", id, v, err, least)
			} else {
				reads.Add(1)
			}
		}
	}))
	return reads
}

func TestNodeIsKilledUnderLoadAndReturnsWithItsOldData(t *testing.T) {
	for _, withGutter := range []bool{true, false} {
		t.Run(fmt.Sprint("gutter=", withGutter), func(t *testing.T) {
			if !withGutter && !*full {
				t.Skip("this is the baseline for -full")
			}
			loseANode(onPostgreSQL(t), withGutter)
		})
	}
}

func loseANode(s *site, withGutter bool) {
	// Entries outlast the outage, so those that the node brings back are invalid but not expired.
	phase, ttl := 1500*time.Millisecond, 3*time.Second
	if *full {
		phase, ttl = 6*time.Second, 12*time.Second
	}
	victim, gutter := testenv.StartRedis(s.T), testenv.StartRedis(s.T)
	addrs := map[string]string{"a": victim.Addr, "b": testenv.StartRedis(s.T).Addr, "c": testenv.StartRedis(s.T).Addr}
	var apps []*app
	for range 2 {
		ring := redis.NewRing(&redis.RingOptions{Addrs: addrs})
		s.Cleanup(func() { _ = ring.Close() })
		opts := cachedsql.Options{Store: store.Redis(ring), MemoryBytes: -1, TTL: ttl}
		if withGutter {
			opts.Gutter = store.Redis(gutter.Client(s))
		}
		apps = append(apps, s.open(opts))
	}
	// Entries of all ages make the normal load even.
	for id := 1; id < items; id++ {
		apps[0].read(s.Context(), item(id), 10*id)
		time.Sleep(ttl / items * 4 / 5)
	}
	reads := s.churn(apps)
	// load gives the database's queries for each hundred reads, leaving out those that a slow log caused.
	load := func(length time.Duration) float64 {
		counts := func() (runs, all int64) {
			bypasses := int64(apps[0].Stats().Bypasses + apps[1].Stats().Bypasses)
			return s.gate.runs.Load() - bypasses, reads.Load() - bypasses
		}
		runs, all := counts()
		time.Sleep(length)
		moreRuns, more := counts()
		return 100 * float64(moreRuns-runs) / float64(more-all)
	}

	s.measure(1, func(int) string {
		normal := load(phase)
		s.ok(victim.Client(s).Save(s.Context()).Err())
		victim.Kill()
		down := load(phase)
		spare := gutter.Client(s).DBSize(s.Context()).Val()
		victim.Restart()
		old := victim.Client(s).DBSize(s.Context()).Val()
		back := load(phase)
		s.Logf("queries for 100 reads: %.1f normally, %.1f with the node down, %.1f once it is back with %d old entries; %d in the gutter; %d reads",
			normal, down, back, old, spare, reads.Load())
		gutterTookTheLoad := spare > 0 && max(down, back) <= 2*normal
		return unless(old > 0 && (gutterTookTheLoad || !withGutter), "the load has more than doubled")
	})
}

// freezer freezes Redis at the first GET after it is armed, which is after the log has granted a lease.
type freezer struct {
	server *testenv.RedisServer
	armed  atomic.Bool
}

func (*freezer) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f *freezer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		f.freezeAt(cmds[0])
		return next(ctx, cmds)
	}
}

func (f *freezer) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		f.freezeAt(cmd)
		return next(ctx, cmd)
	}
}

func (f *freezer) freezeAt(cmd redis.Cmder) {
	if cmd.Name() == "get" && f.armed.Swap(false) {
		f.server.Freeze()
	}
}

func TestReadAfterOneThatFoundRedisFrozenDoesNotWaitForTheLog(t *testing.T) {
	s := onPostgreSQL(t)
	hook := &freezer{server: testenv.StartRedis(t)}
	client := hook.server.Client(s)
	client.AddHook(hook)
	s.redisURL = ""
	a := s.open(cachedsql.Options{Redis: client, MemoryBytes: -1})
	s.measure(1, func(id int) string {
		a.until("the store is in use", func() bool { return isHit(a.read(t.Context(), item(id), 10*id)) })
		hook.armed.Store(true)
		a.until("Redis is frozen", func() bool { a.read(t.Context(), item(id), 10*id); return !hook.armed.Load() })
		defer hook.server.Thaw()
		// A read that waited for the log would run out of time.
		ctx, cancel := context.WithTimeout(t.Context(), 60*time.Millisecond)
		defer cancel()
		v, err := a.value(ctx, item(id))
		return unless(err == nil && v == 10*id, "got %d, %v", v, err)
	})
}
