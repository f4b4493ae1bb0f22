package bench

import (
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// BenchmarkWide times hits on rows of 40 columns, half of them text, scanned without a model.
func BenchmarkWide(b *testing.B) {
	const width = 40
	out := newTable(b, "Hits, 40 columns", "database", "rows", "floor", "hit", "plain", "hit/floor", "plain/hit")
	for _, s := range allServers(b) {
		d := seeded(b, s)
		plain, cached := pooled(d.Open(b)), pooled(d.OpenCached(b, onRedis(b, "cache_max_result=48MiB", "cache_memory=256MiB")...))
		query := d.Rebind("SELECT " + strings.Repeat("email, balance, ", width/2-1) + "name, id FROM account WHERE id <= ?")
		dest := make([]any, 0, width)
		for range width / 2 {
			dest = append(dest, new(string), new(int64))
		}
		for _, count := range []int{1, 100, accounts} {
			on := func(db *sql.DB) func() {
				return func() {
					rows := must(db.Query(query, count))
					for rows.Next() {
						check(rows.Scan(dest...))
					}
					check(rows.Err())
				}
			}
			t := race(1, on(floorOf(plain, query, count)), on(cached), on(plain))
			out.row(s.Name, count, t[0], t[1], t[2], t[1].over(t[0]), t[2].over(t[1]))
		}
	}
}

// BenchmarkFetch times a fragment's hit beside building it from a query that hits.
func BenchmarkFetch(b *testing.B) {
	out := newTable(b, "A fragment made from 100 rows", "database", "Fetch hit", "built from a hit", "built from the database")
	for _, s := range allServers(b) {
		d := seeded(b, s)
		plain, cached := pooled(d.Open(b)), pooled(d.OpenCached(b, onRedis(b)...))
		cache, _ := cachedsql.From(cached)
		render := func(ctx context.Context, db *sql.DB) (string, error) {
			var page strings.Builder
			var a account
			rows := must(db.QueryContext(ctx, d.Rebind(upToID), 100))
			for rows.Next() {
				a.scan(rows)
				page.WriteString("<li>" + a.Name)
			}
			return page.String(), rows.Err()
		}
		ctx := context.Background()
		t := race(1, func() {
			must(cachedsql.Fetch(ctx, cache, "list", 0, func(ctx context.Context) (string, error) { return render(ctx, cached) }))
		}, func() { must(render(ctx, cached)) }, func() { must(render(ctx, plain)) })
		out.row(s.Name, t[0], t[1], t[2])
	}
}

// BenchmarkLinks times each path on loopback, and with a delay on both links as in a data centre.
func BenchmarkLinks(b *testing.B) {
	out := newTable(b, "One primary-key read, one goroutine", "database", "delay", "Redis round trip", "plain",
		"stored miss", "round trips more", "bypass/plain", "Redis hit", "memory hit")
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
			plain, cached, missing, shared := pooled(d.Open(b)), open(), open(), open("cache_memory=0")
			query, unique, serial := d.Rebind(byKey), d.Rebind(byKey+" AND balance <> ?"), 0
			var a account
			t := race(1,
				func() { check(client.Ping(context.Background()).Err()) },
				func() { a.scan(plain.QueryRow(unique, 1, 0)) },
				func() {
					// Three hits, taken off below, keep the statement worth storing.
					serial--
					for range 4 {
						a.scan(missing.QueryRow(unique, 1, serial))
					}
				},
				func() { a.scan(cached.QueryRow(unique+" /* @cache-off */", 1, 0)) },
				func() { a.scan(shared.QueryRow(query, 1)) },
				func() { a.scan(cached.QueryRow(query, 1)) })
			miss := timing{nanos: t[2].nanos - 3*t[5].nanos}
			out.row(s.Name, delay, t[0], t[1], miss, fmt.Sprintf("%.1f", (miss.nanos-t[1].nanos)/t[0].nanos), t[3].over(t[1]), t[4], t[5])
		}
	}
}

// fillEntries stores that many entries on the account table. A hit on each keeps them worth storing.
func fillEntries(db *sql.DB, query string, from, to int) {
	var a account
	for n := from; n < to; n++ {
		a.scan(db.QueryRow(query, 1, -n))
		a.scan(db.QueryRow(query, 1, -n))
	}
}

// BenchmarkEntries shows that neither a write's cost nor the heap follows the number of entries.
func BenchmarkEntries(b *testing.B) {
	const many, limit = 1_000_000, 64 << 20
	out := newTable(b, "Many entries on one table, SQLite", "what", "few", "many", "ratio")
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	open := func(memory string) *sql.DB {
		return seeded(b, testenv.SQLite(b)).OpenCached(b, "cache_ttl=1h", "cache_memory="+memory, "_pragma=synchronous(off)")
	}
	const query = byKey + " AND balance <> ?"

	churned := open(strconv.Itoa(limit))
	fillEntries(churned, query, 0, 1)
	before := heap()
	fillEntries(churned, query, 1, many/4)
	grown := heap() - before
	out.row("limit, and heap under churn", "64 MiB", fmt.Sprintf("%.0f MiB", grown/(1<<20)), fmt.Sprintf("%.2fx", grown/limit))

	few, lots := open("4GiB"), open("4GiB")
	fillEntries(few, query, 0, 10)
	fillEntries(lots, query, 0, many)
	t := race(1, func() { must(few.Exec(deposit, 1)) }, func() { must(lots.Exec(deposit, 1)) })
	out.row(fmt.Sprintf("a write, with 10 and %d entries", stats(lots).Entries), t[0], t[1], t[1].over(t[0]))
}

// BenchmarkProcesses counts what each reading process asks of the log's Redis.
func BenchmarkProcesses(b *testing.B) {
	const seconds = 3
	out := newTable(b, "Processes that each read one row about 1,000 times a second", "processes",
		"exchanges per process per second", "Redis time per exchange")
	d := seeded(b, testenv.MariaDB(b))
	client := redis.NewClient(&redis.Options{Addr: testenv.Redis(b).Addr})
	for _, processes := range []int{2, 8, 32} {
		j := newJob(d, onRedis(b), 1, 0, seconds*time.Second)
		j.Pause = time.Millisecond
		wait := j.start(processes)
		time.Sleep(time.Until(j.From))
		check(client.ConfigResetStat(b.Context()).Err())
		time.Sleep(time.Until(j.Until))
		var calls, micros float64
		must(fmt.Sscanf(must(client.InfoMap(b.Context(), "commandstats").Result())["Commandstats"]["cmdstat_evalsha"], "calls=%f,usec=%f", &calls, &micros))
		wait()
		out.row(processes, int(calls)/processes/seconds, timing{nanos: 1000 * micros / calls})
	}
}
