package bench

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

// BenchmarkLinks times each path on loopback, and with a delay on both links as in a data centre. A miss asks Redis
// first where other processes' entries are being found there, and otherwise only now and then.
func BenchmarkLinks(b *testing.B) {
	out := newTable(b, "One primary-key read, one goroutine; misses with the Redis round trips that they add", "database", "delay",
		"Redis round trip", "plain", "stored miss", "after asking Redis", "bypass/plain", "Redis hit", "memory hit")
	for _, s := range servers(b) {
		for _, delay := range []time.Duration{0, 500 * time.Microsecond} {
			d, addr := seeded(b, s), testenv.Redis(b).Addr
			if delay > 0 {
				toDatabase, toRedis := testenv.NewProxy(b, d.Addr), testenv.NewProxy(b, addr)
				toDatabase.Delay(delay / 2)
				toRedis.Delay(delay / 2)
				d, addr = d.At(toDatabase.Addr), toRedis.Addr
			}
			client := redis.NewClient(&redis.Options{Addr: addr})
			open := func(more ...string) *sql.DB {
				return pooled(d.OpenCached(b, append(onRedis(b, more...), "cache_redis=redis://"+addr)...))
			}
			plain, cached, alone, shared := pooled(d.Open(b)), open(), open(), open("cache_memory=0")
			query, serial := d.Rebind(byKey+" AND balance <> ?"), 0
			var a account
			read := func(db *sql.DB, n int) { a.scan(db.QueryRow(query, 1, n)) }
			t := race(1,
				func() { check(client.Ping(context.Background()).Err()) },
				func() { read(plain, 0) },
				func() {
					// The hits, taken off below, keep the statement worth storing.
					serial--
					for range 1 + hitsPerMiss {
						read(alone, serial)
					}
				},
				func() {
					serial--
					read(shared, serial)
					for range hitsPerMiss {
						read(shared, 0)
					}
				},
				func() { a.scan(cached.QueryRow(query+" /* @cache-off */", 1, 0)) },
				func() { read(shared, 0) },
				func() { read(cached, 0) })
			miss := func(withHits, hit timing) string {
				miss := timing{nanos: withHits.nanos - hitsPerMiss*hit.nanos}
				return fmt.Sprintf("%s (%.1f)", miss, (miss.nanos-t[1].nanos)/t[0].nanos)
			}
			out.row(s.Name, delay, t[0], t[1], miss(t[2], t[6]), miss(t[3], t[5]), t[4].over(t[1]), t[5], t[6])
		}
	}
}

const hitsPerMiss = 3
