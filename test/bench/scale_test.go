package bench

import (
	"database/sql"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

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
	t := race(1, func() { testenv.Must(few.Exec(deposit, 1)) }, func() { testenv.Must(lots.Exec(deposit, 1)) })
	out.row(fmt.Sprintf("a write, with 10 and %d entries", stats(lots).Entries), t[0], t[1], t[1].over(t[0]))
}

// BenchmarkProcesses counts what each reading process asks of the log's Redis.
func BenchmarkProcesses(b *testing.B) {
	const seconds = 3
	out := newTable(b, "Processes that each read one row about 1,000 times a second", "processes",
		"exchanges per process per second", "Redis time per exchange")
	d := seeded(b, testenv.MariaDB(b))
	client := testenv.Redis(b).Client(b)
	for _, processes := range []int{2, 8, 32} {
		j := newJob(d, onRedis(b), 1, 0, seconds*time.Second)
		j.Pause = time.Millisecond
		wait := j.start(processes)
		time.Sleep(time.Until(j.From))
		check(client.ConfigResetStat(b.Context()).Err())
		time.Sleep(time.Until(j.Until))
		var calls, micros float64
		testenv.Must(fmt.Sscanf(testenv.Must(client.InfoMap(b.Context(), "commandstats").Result())["Commandstats"]["cmdstat_evalsha"], "calls=%f,usec=%f", &calls, &micros))
		wait()
		out.row(processes, int(calls)/processes/seconds, timing{nanos: 1000 * micros / calls})
	}
}
