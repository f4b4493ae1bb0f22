// Package bench times the cache beside its baselines. Each benchmark runs once and prints a table, whose ratios
// come from contenders that take turns within the run.
package bench

import (
	"database/sql"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/cachedsql/cachedsql"
	_ "github.com/cachedsql/cachedsql/cachedmysql"
	_ "github.com/cachedsql/cachedsql/cachedpgx"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(jobVariable); job != "" {
		work(job)
		return
	}
	testenv.Main(m)
}

const accounts = 10_000

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func servers(b *testing.B) []*testenv.Server {
	return []*testenv.Server{testenv.MariaDB(b), testenv.PostgreSQL(b)}
}

func allServers(b *testing.B) []*testenv.Server { return append(servers(b), testenv.SQLite(b)) }

// seeded returns a database with a five-column table of accounts.
func seeded(b *testing.B, s *testenv.Server) *testenv.Database {
	d := s.NewDatabase(b)
	rows := make([]string, accounts)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, 'Account %d', 'account%d@example.com', %d, %d.5)", i+1, i, i, 1000+i, i%100)
	}
	d.Exec(b,
		"CREATE TABLE account (id INTEGER PRIMARY KEY, name VARCHAR(40), email VARCHAR(80), balance BIGINT, score DOUBLE PRECISION)",
		"INSERT INTO account VALUES "+strings.Join(rows, ","))
	return d
}

func onRedis(b *testing.B, more ...string) []string {
	return testenv.OnRedis(b, append(more, "cache_ttl=10m")...)
}

// pooled keeps a handle from dialling during a run, which would flatter the cache.
func pooled(db *sql.DB) *sql.DB {
	db.SetMaxOpenConns(32)
	db.SetMaxIdleConns(32)
	return db
}

// roomy gives each goroutine a connection. Once some have to queue for one, database/sql falls into a slower way of
// handing them on, by chance, and that would be what is measured. It is for handles that need no real connection.
func roomy(db *sql.DB) *sql.DB {
	db.SetMaxOpenConns(256)
	db.SetMaxIdleConns(256)
	return db
}

// done closes handles, so that collecting their rows does not fall into later turns.
func done(handles ...*sql.DB) {
	for _, db := range handles {
		check(db.Close())
	}
}

func stats(db *sql.DB) cachedsql.Stats {
	cache, _ := cachedsql.From(db)
	return cache.Stats()
}

// watchHits returns a function that gives the share of the handles' reads since that were hits.
func watchHits(handles ...*sql.DB) func() string {
	count := func() (hits, reads uint64) {
		for _, db := range handles {
			s := stats(db)
			hits, reads = hits+s.Hits, reads+s.Calls()-s.Writes
		}
		return hits, reads
	}
	hitsBefore, readsBefore := count()
	return func() string {
		hits, reads := count()
		return percent(hits-hitsBefore, reads-readsBefore)
	}
}

// A timing is the median of a contender's turns. With several goroutines, time is the inverse of throughput.
type timing struct {
	nanos, allocs float64
}

func (t timing) String() string {
	switch {
	case t.nanos < 1e4:
		return fmt.Sprintf("%.2f µs", t.nanos/1e3)
	case t.nanos < 1e7:
		return fmt.Sprintf("%.0f µs", t.nanos/1e3)
	}
	return fmt.Sprintf("%.0f ms", t.nanos/1e6)
}

func (t timing) over(other timing) string { return fmt.Sprintf("%.2fx", t.nanos/other.nanos) }

// race gives the contenders turns, after one that does not count.
func race(goroutines int, contenders ...func()) []timing {
	return raceFor(40*time.Millisecond, 15, goroutines, contenders...)
}

func raceFor(turn time.Duration, turns, goroutines int, contenders ...func()) []timing {
	all := make([][]timing, len(contenders))
	for range 1 + turns {
		for i, f := range contenders {
			all[i] = append(all[i], timed(goroutines, turn, f))
		}
	}
	medians := make([]timing, len(contenders))
	for i, timings := range all {
		slices.SortFunc(timings[1:], func(a, b timing) int { return int(a.nanos - b.nanos) })
		medians[i] = timings[1+turns/2]
	}
	return medians
}

func timed(goroutines int, length time.Duration, f func()) timing {
	var before, after runtime.MemStats
	var calls atomic.Int64
	var stop atomic.Bool
	var running sync.WaitGroup
	runtime.ReadMemStats(&before)
	start := time.Now()
	time.AfterFunc(length, func() { stop.Store(true) })
	for range goroutines {
		running.Go(func() {
			n := int64(0)
			for ; !stop.Load(); n++ {
				f()
			}
			calls.Add(n)
		})
	}
	running.Wait()
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	n := float64(calls.Load())
	return timing{float64(took) / n, float64(after.Mallocs-before.Mallocs) / n}
}

type table struct{ w *tabwriter.Writer }

func newTable(b *testing.B, title string, headings ...any) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	b.Cleanup(func() {
		fmt.Printf("\n%s\n", title)
		check(t.w.Flush())
	})
	b.ReportMetric(0, "ns/op")
	t.row(headings...)
	return t
}

func (t table) row(cells ...any) {
	for _, cell := range cells {
		testenv.Must(fmt.Fprint(t.w, cell, "\t"))
	}
	testenv.Must(fmt.Fprintln(t.w))
}

func percent(part, whole uint64) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}
