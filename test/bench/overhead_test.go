package bench

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

const deposit = "UPDATE account SET balance = balance + 1 WHERE id = ?"

// BenchmarkOverhead times the work that a cache cannot help, in steady state.
func BenchmarkOverhead(b *testing.B) {
	out := newTable(b, "Where the cache cannot help, one goroutine", "database", "work", "plain", "cached", "cached/plain")
	for _, s := range allServers(b) {
		d := seeded(b, s)
		read, write, unique := d.Rebind(byKey), d.Rebind(deposit), d.Rebind(byKey+" AND balance <> ?")
		var a account
		var serial atomic.Int64
		next := zipf()
		for _, work := range []struct {
			name string
			do   func(db *sql.DB)
		}{
			{"a query that bypasses", func(db *sql.DB) { a.scan(db.QueryRow(read+" /* @cache-off */", next())) }},
			{"reads that never repeat", func(db *sql.DB) { a.scan(db.QueryRow(unique, next(), -serial.Add(1))) }},
			{"texts that never repeat", func(db *sql.DB) { a.scan(db.QueryRow(fmt.Sprint(read, " AND balance <> ", -serial.Add(1)), next())) }},
			{"writes that nobody reads", func(db *sql.DB) { testenv.Must(db.Exec(write, next())) }},
			{"50% writes", func(db *sql.DB) {
				if rand.N(2) == 0 {
					testenv.Must(db.Exec(write, next()))
				} else {
					a.scan(db.QueryRow(read, next()))
				}
			}},
		} {
			plain, cached := pooled(d.Open(b)), pooled(d.OpenCached(b, onRedis(b)...))
			timed(1, 2*time.Second, func() { work.do(cached) })
			// Turns are short, because a standing open is given up when writes pause.
			t := raceFor(15*time.Millisecond, 101, 1, func() { work.do(plain) }, func() { work.do(cached) })
			out.row(s.Name, work.name, t[0], t[1], t[1].over(t[0]))
			done(plain, cached)
		}
	}
}

// zipf draws accounts so that a few are popular. It is for one goroutine.
func zipf() func() int64 {
	z := rand.NewZipf(rand.New(rand.NewPCG(rand.Uint64(), 1)), 1.1, 1, accounts-1)
	return func() int64 { return int64(z.Uint64()) + 1 }
}
