package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

const mixedSeconds = 2

// BenchmarkMixed is the load that table tags alone cannot serve. The ideal is a cache that costs nothing, and misses once
// in each process for each write.
func BenchmarkMixed(b *testing.B) {
	out := newTable(b, "Two processes of 16 goroutines, Zipf over 10,000 rows",
		"database", "writes", "plain/s", "cached/s", "gain", "hit share", "ideal gain")
	for _, s := range servers(b) {
		d := seeded(b, s)
		for _, share := range []float64{0.01, 0.05, 0.15, 0.5} {
			plain := func() job { return newJob(d, nil, 16, share, mixedSeconds*time.Second) }
			o := pairs(plain, func() job { return newJob(d, onRedis(b), 16, share, mixedSeconds*time.Second) })
			ideal := plain()
			ideal.FloorShare = 1 - 2*share/(1-share)
			out.row(s.Name, fmt.Sprint(100*share, "%"), o[0].Calls/mixedSeconds, o[1].Calls/mixedSeconds,
				o[1].over(o[0]), percent(o[1].Hits, o[1].Reads), ideal.start(2)().over(o[0]))
		}
	}
}

// BenchmarkPolling is the mixed load with and without polling for outside writes.
func BenchmarkPolling(b *testing.B) {
	out := newTable(b, "The mixed load with 1% writes", "database", "no polling/s", "polling/s", "ratio", "hit share without", "with")
	for _, s := range servers(b) {
		d := seeded(b, s)
		load := func(params ...string) func() job {
			return func() job { return newJob(d, onRedis(b, params...), 16, 0.01, mixedSeconds*time.Second) }
		}
		o := pairs(load("cache_no_polling=true"), load())
		out.row(s.Name, o[0].Calls/mixedSeconds, o[1].Calls/mixedSeconds, o[1].over(o[0]),
			percent(o[0].Hits, o[0].Reads), percent(o[1].Hits, o[1].Reads))
	}
}

// BenchmarkWrites times writes to a table that is being cached.
func BenchmarkWrites(b *testing.B) {
	out := newTable(b, "Writes to a cached table; the reader is another process that reads without pause",
		"database", "writes", "plain", "cached", "plain beside reader", "cached beside reader", "beside/alone")
	for _, s := range servers(b) {
		d := seeded(b, s)
		write, next := d.Rebind(deposit), zipf()
		for _, c := range []struct {
			name  string
			count int
			pause time.Duration
		}{{"200, 10 ms apart", 200, 10 * time.Millisecond}, {"10,000 in a row", 10_000, 0}} {
			run := func(cached, beside bool) timing {
				var params []string
				db := d.Open(b)
				if cached {
					params = onRedis(b)
					db = d.OpenCached(b, params...)
				}
				if beside {
					reader := newJob(d, params, 1, 0, 4*time.Second)
					defer reader.start(1)()
					time.Sleep(time.Until(reader.From))
				}
				var a account
				var took time.Duration
				for range c.count {
					if c.pause > 0 || took == 0 {
						a.scan(db.QueryRow(d.Rebind(byKey), 1))
						time.Sleep(c.pause)
					}
					start := time.Now()
					testenv.Must(db.Exec(write, next()))
					took += time.Since(start)
				}
				return timing{nanos: float64(took) / float64(c.count)}
			}
			alone, beside := run(true, false), run(true, true)
			out.row(s.Name, c.name, run(false, false), alone, run(false, true), beside, beside.over(alone))
		}
	}
}
