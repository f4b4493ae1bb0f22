package soak

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

var (
	soak = flag.Duration("soak", 0, "run the soak for this long")
	keys = flag.Int("keys", 1_000_000, "the number of distinct keys in the soak")
)

const (
	samples = 30
	// pace is the calls of one worker in a second. It is fixed because Redis holds what was stored within one
	// TTL, which would otherwise follow the machine's speed. In ten minutes the workers pass over every key.
	pace             = 2500
	handles, workers = 2, 2
)

// TestMemoryLevelsOff compares the peak in the last third of the run with that in the middle third.
func TestMemoryLevelsOff(t *testing.T) {
	if *soak == 0 {
		t.Skip("a measurement: run make soak")
	}
	d, server := newDatabase(t, *keys), testenv.StartRedis(t)
	admin := server.Client(t)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	var swept atomic.Int64
	var caches []*cachedsql.Cache
	for h := range handles {
		// Ten minutes give the default TTL.
		db, cache := openCached(t, d, cachedsql.Options{RedisURL: server.URL, TTL: *soak / 10})
		db.SetMaxIdleConns(workers)
		caches = append(caches, cache)
		for w := range workers {
			group.Go(func() error { return work(ctx, db, rand.New(rand.NewPCG(uint64(h), uint64(w))), &swept) })
		}
	}

	var peaks [3]struct{ heap, redis float64 }
	fmt.Println("    time  heap MiB  goroutines  Redis MiB  Redis keys  distinct keys      hits    misses  bypasses    writes")
	start := time.Now()
	for i := 0; i < samples && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(start.Add(*soak * time.Duration(i+1) / samples)))
		heap, used := heapMiB(), redisMiB(t, admin)
		peak := &peaks[3*i/samples]
		peak.heap, peak.redis = max(peak.heap, heap), max(peak.redis, used)
		var hits, misses, bypasses, writes uint64
		for _, cache := range caches {
			s := cache.Stats()
			hits, misses, bypasses, writes = hits+s.Hits, misses+s.Misses, bypasses+s.Bypasses, writes+s.Writes
		}
		fmt.Printf("%8v %9.1f %11d %10.1f %11d %14d %9d %9d %9d %9d\n", time.Since(start).Round(time.Second), heap,
			runtime.NumGoroutine(), used, admin.DBSize(ctx).Val(), min(swept.Load(), int64(*keys)), hits, misses, bypasses, writes)
		if i == samples-1 && (hits == 0 || writes == 0) {
			t.Error("the cache was not at work")
		}
	}
	stop()
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}

	// At the full pace, ten minutes are enough to pass over a million keys almost twice.
	if want := int64(float64(*keys) * min(soak.Minutes()/10, 1)); swept.Load() < want {
		t.Errorf("only %d of %d keys were read: the machine is too busy for the figures to count", swept.Load(), want)
	}

	const growth, slackMiB = 1.15, 4
	middle, last := peaks[1], peaks[2]
	t.Logf("peaks in MiB, middle and last third: heap %.1f and %.1f, Redis %.1f and %.1f", middle.heap, last.heap, middle.redis, last.redis)
	if last.heap > middle.heap*growth+slackMiB || last.redis > middle.redis*growth+slackMiB {
		t.Error("memory is still growing")
	}
}

// work sweeps through all keys, reads each one again so that it is worth storing, and writes to one in fifty.
func work(ctx context.Context, db *sql.DB, random *rand.Rand, swept *atomic.Int64) error {
	const batches, callsPerKey, keysPerWrite = 50, 3, 50
	ticker := time.NewTicker(time.Second / batches)
	defer ticker.Stop()
	for ; ctx.Err() == nil; <-ticker.C {
		for range pace / batches / callsPerKey {
			id := 1 + int(swept.Add(1))%*keys
			for range callsPerKey {
				if err := read(db, id); err != nil {
					return err
				}
			}
			if random.IntN(keysPerWrite) == 0 {
				if err := write(db, 1+random.IntN(*keys)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func heapMiB() float64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc+m.StackInuse) / (1 << 20)
}

func redisMiB(t *testing.T, admin *redis.Client) float64 {
	used, err := strconv.ParseFloat(admin.InfoMap(t.Context(), "memory").Item("Memory", "used_memory"), 64)
	if err != nil {
		t.Fatal(err)
	}
	return used / (1 << 20)
}
