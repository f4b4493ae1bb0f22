package history

import (
	"cmp"
	"context"
	"database/sql"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

const (
	readersPerProcess = 2 // so that they share fills and exchanges
	burst             = 6
	progressEvery     = 5 * time.Millisecond
	keepEvery         = 50 * time.Millisecond
)

// instructions is what a process is told.
type instructions struct {
	Process
	ID      int
	Journal string
	SQL     statements
}

var loadTask = peer.NewTask("history", runLoad)

// load is the work inside one process.
type load struct {
	instructions
	table   *table
	journal journalWriter

	mu     sync.Mutex
	totals progress
}

// runLoad works until stop ends. Operations do not run under stop, so those in flight end well.
func runLoad(stop context.Context, db *sql.DB, o instructions) error {
	file, err := os.Create(o.Journal)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(readersPerProcess + 1)
	l := &load{instructions: o, table: &table{db: db, sql: o.SQL, prepared: o.Prepared}, journal: journalWriter{file}}
	var workers sync.WaitGroup
	if o.Role&Writer != 0 {
		workers.Go(func() { l.write(stop, l.random(0)) })
	}
	for i := 1; i <= readersPerProcess && o.Role&Reader != 0; i++ {
		workers.Go(func() { l.read(stop, l.random(i)) })
	}
	for ; stop.Err() == nil; time.Sleep(progressEvery) {
		l.reportProgress()
	}
	workers.Wait()
	l.reportProgress()
	return file.Close()
}

func (l *load) random(worker int) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(l.ID), uint64(worker)))
}

func rest(random *rand.Rand, mean time.Duration) {
	time.Sleep(time.Duration(random.Int64N(int64(2 * mean))))
}

func (l *load) reportProgress() {
	var stats cachedsql.Stats
	if cache, ok := cachedsql.From(l.table.db); ok {
		stats = cache.Stats()
	}
	l.mu.Lock()
	p := l.totals
	l.mu.Unlock()
	p.At = Now()
	p.Hits, p.Unavailable = stats.Hits, stats.BypassReasons[string(bypass.LogUnavailable)]
	l.journal.add(entry{Progress: &p})
}

// measure runs one call, counts it, and returns when it began and ended.
func (l *load) measure(write bool, call func(context.Context) error) (from, to time.Duration, ok bool) {
	from = Now()
	err := call(context.Background())
	to = Now()
	// PostgreSQL locks rows in the order that it finds them, so writers can deadlock on the plain driver too.
	if err != nil && !strings.Contains(err.Error(), "SQLSTATE 40P01") {
		l.journal.add(entry{Failure: &Failure{At: to, Err: err.Error()}})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if write {
		l.totals.WorstWrite = max(l.totals.WorstWrite, to-from)
	} else {
		l.totals.WorstRead = max(l.totals.WorstRead, to-from)
		if err == nil {
			l.totals.Reads++
		}
	}
	return from, to, err == nil
}

// read records only the first and the last of a series of equal answers, and one now and then in
// between. A value is never written twice, so the others add nothing but work for the checker.
func (l *load) read(stop context.Context, random *rand.Rand) {
	type series struct{ kept, last *operation }
	var seen [len(selections)]series
	keep := func(s *series) {
		if s.kept != s.last {
			s.kept = s.last
			l.journal.add(entry{Op: s.last})
		}
	}
	for n := 1; stop.Err() == nil; n++ {
		if n%burst == 0 {
			rest(random, cmp.Or(l.ReadPause, 300*time.Microsecond))
		}
		which := random.IntN(len(selections))
		op, ok := &operation{Process: l.Name, Rows: selections[which].rows}, false
		op.Call, op.Return, ok = l.measure(false, func(ctx context.Context) (err error) {
			op.Values, err = l.table.read(ctx, selections[which])
			return err
		})
		if !ok {
			time.Sleep(progressEvery) // an outage would otherwise fill the journal
			continue
		}
		s := &seen[which]
		changed := s.last == nil || s.last.Values != op.Values
		if changed {
			keep(s)
		}
		s.last = op
		if changed || op.Call-s.kept.Call > keepEvery {
			keep(s)
		}
	}
	for i := range seen {
		keep(&seen[i])
	}
}

// write journals each write before sending it, so that its outcome is unknown until shown otherwise.
func (l *load) write(stop context.Context, random *rand.Rand) {
	for value := int64(l.ID) * 1e9; stop.Err() == nil; value++ {
		rest(random, cmp.Or(l.WritePause, 15*time.Millisecond))
		rows, change := l.table.pickWrite(random, value)
		if rows != 0 {
			l.journal.add(entry{Op: &operation{Process: l.Name, Write: true, Rows: rows, Values: state{}.with(rows, value), Call: Now()}})
		}
		if _, to, ok := l.measure(true, change); ok && rows != 0 {
			l.journal.add(entry{Done: &outcome{to}})
		}
	}
}
