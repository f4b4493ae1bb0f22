package bench

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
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
	db := pooled(testenv.Must(sql.Open(j.Driver, j.DSN)))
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
					testenv.Must(db.Exec(j.Write, next()))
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
			cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(testenv.Must(json.Marshal(j)))), os.Stderr
			check(json.Unmarshal(testenv.Must(cmd.Output()), &outcomes[i]))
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

// pairs runs each load in two processes, in turns, and returns the median outcome of each.
func pairs(loads ...func() job) []outcome {
	const turns = 3
	all := make([][]outcome, len(loads))
	for range turns {
		for i, load := range loads {
			all[i] = append(all[i], load().start(2)())
		}
	}
	medians := make([]outcome, len(loads))
	for i, outcomes := range all {
		slices.SortFunc(outcomes, func(a, b outcome) int { return int(a.Calls) - int(b.Calls) })
		medians[i] = outcomes[turns/2]
	}
	return medians
}

func (o outcome) over(other outcome) string {
	return fmt.Sprintf("%.2fx", float64(o.Calls)/float64(other.Calls))
}
