package bench

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

const jobVariable = "CACHEDSQL_BENCH_JOB"

// A job is a load of reads and writes by key, for one OS process. It is counted from From to Until.
type job struct {
	Driver, DSN, Read, Write string
	Goroutines               int
	WriteShare               float64
	From, Until              time.Time
	// Pause, if set, comes between reads, which are then all of one row.
	Pause time.Duration
	// FloorShare of the reads go to the floor driver instead.
	FloorShare float64
}

type outcome struct{ Calls, Hits, Reads uint64 }

func newJob(d *testenv.Database, params []string, goroutines int, writeShare float64, length time.Duration) job {
	const warmUp = 2 * time.Second
	j := job{
		Driver: d.Plain, DSN: d.DSN, Read: d.Rebind(byKey), Write: d.Rebind(deposit), Goroutines: goroutines,
		WriteShare: writeShare, From: time.Now().Add(warmUp), Until: time.Now().Add(warmUp + length),
	}
	if params != nil {
		j.Driver, j.DSN = d.Cached, d.With(params...)
	}
	return j
}

// work is the main function of a job's process.
func work(encoded string) {
	var j job
	check(json.Unmarshal([]byte(encoded), &j))
	db := pooled(must(sql.Open(j.Driver, j.DSN)))
	var floor *sql.DB
	if j.FloorShare > 0 {
		floor = floorOf(db, j.Read, 1)
	}
	calls := make([]struct {
		atomic.Uint64
		_ [56]byte // Keeps the counters on cache lines of their own.
	}, j.Goroutines)
	var stop atomic.Bool
	var running sync.WaitGroup
	for i := range calls {
		running.Go(func() {
			var a account
			// The rarest rows would otherwise stay cold well past the warm-up.
			for id := i + 1; id <= accounts && j.WriteShare > 0; id += len(calls) {
				a.scan(db.QueryRow(j.Read, id))
			}
			for next := zipf(); !stop.Load(); calls[i].Add(1) {
				switch {
				case j.Pause > 0:
					a.scan(db.QueryRow(j.Read, 1))
					time.Sleep(j.Pause)
				case rand.Float64() < j.WriteShare:
					must(db.Exec(j.Write, next()))
				case rand.Float64() < j.FloorShare:
					a.scan(floor.QueryRow(j.Read, next()))
				default:
					a.scan(db.QueryRow(j.Read, next()))
				}
			}
		})
	}
	at := func(when time.Time) (o outcome) {
		time.Sleep(time.Until(when))
		for i := range calls {
			o.Calls += calls[i].Load()
		}
		if cache, ok := cachedsql.From(db); ok {
			s := cache.Stats()
			o.Hits, o.Reads = s.Hits, s.Hits+s.Misses+s.Bypasses
		}
		return o
	}
	first, last := at(j.From), at(j.Until)
	stop.Store(true)
	running.Wait()
	check(db.Close())
	check(json.NewEncoder(os.Stdout).Encode(outcome{last.Calls - first.Calls, last.Hits - first.Hits, last.Reads - first.Reads}))
}

// start runs the job in that many processes, and returns a function that waits for their sum.
func (j job) start(processes int) func() outcome {
	outcomes := make([]outcome, processes)
	var running sync.WaitGroup
	for i := range outcomes {
		running.Go(func() {
			cmd := exec.Command(os.Args[0])
			cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(must(json.Marshal(j)))), os.Stderr
			check(json.Unmarshal(must(cmd.Output()), &outcomes[i]))
		})
	}
	return func() (sum outcome) {
		running.Wait()
		for _, o := range outcomes {
			sum = outcome{sum.Calls + o.Calls, sum.Hits + o.Hits, sum.Reads + o.Reads}
		}
		return sum
	}
}

// BenchmarkMixed is the load that table tags alone cannot serve. The ideal is a cache that costs nothing, and misses once
// in each process for each write.
func BenchmarkMixed(b *testing.B) {
	const seconds = 4
	out := newTable(b, "Two processes of 16 goroutines, Zipf over 10,000 rows", "database", "writes", "plain/s", "cached/s", "gain", "hit share", "ideal gain")
	for _, s := range servers(b) {
		d := seeded(b, s)
		for _, share := range []float64{0.01, 0.05, 0.15, 0.5} {
			plain := newJob(d, nil, 16, share, seconds*time.Second).start(2)()
			cached := newJob(d, onRedis(b), 16, share, seconds*time.Second).start(2)()
			ideal := newJob(d, nil, 16, share, seconds*time.Second)
			ideal.FloorShare = 1 - 2*share/(1-share)
			gain := func(o outcome) string { return fmt.Sprintf("%.2fx", float64(o.Calls)/float64(plain.Calls)) }
			out.row(s.Name, fmt.Sprint(100*share, "%"), plain.Calls/seconds, cached.Calls/seconds,
				gain(cached), percent(cached.Hits, cached.Reads), gain(ideal.start(2)()))
		}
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
					must(db.Exec(write, next()))
					took += time.Since(start)
				}
				return timing{nanos: float64(took) / float64(c.count)}
			}
			alone, beside := run(true, false), run(true, true)
			out.row(s.Name, c.name, run(false, false), alone, run(false, true), beside, beside.over(alone))
		}
	}
}
