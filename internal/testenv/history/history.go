// Package history runs readers and writers in several processes on a few rows, records what each of
// them saw, and checks that one database without a cache could have given the same answers.
//
// A test starts a [Run], disturbs it as it likes, and checks the [Report]. Its TestMain must call [peer.Main].
package history

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

// Role says what a process does.
type Role uint8

// The roles.
const (
	Reader Role = 1 << iota
	Writer
	Both = Reader | Writer
)

// Process describes one participant.
type Process struct {
	Name        string // unique in the run
	Driver, DSN string
	Role        Role
	Prepared    bool          // use sql.Stmt outside transactions
	ReadPause   time.Duration // the mean rest between bursts of reads; 300 µs if zero
	WritePause  time.Duration // the mean rest between writes; 15 ms if zero
}

// Observer returns a reader without a cache. It pins down when each write took effect.
func Observer(d *testenv.Database) Process {
	return Process{Name: "observer", Driver: d.Plain, DSN: d.DSN, Role: Reader, ReadPause: 2 * time.Millisecond}
}

// Run is a load in progress. Use it from the test's goroutine.
type Run struct {
	t       testing.TB
	db      *testenv.Database
	dir     string
	members map[string]*member
}

type member struct {
	peer    *peer.Peer
	journal journalReader
}

// Start makes the table "register" in d and starts the processes.
func Start(t testing.TB, d *testenv.Database, processes ...Process) *Run {
	t.Helper()
	MeasureStalls()
	d.Exec(t, "CREATE TABLE register (id INT PRIMARY KEY, half INT NOT NULL, v BIGINT NOT NULL)")
	for id := range rowCount {
		d.Exec(t, fmt.Sprintf("INSERT INTO register VALUES (%d, %d, 0)", id, id/halfSize))
	}
	r := &Run{t: t, db: d, dir: t.TempDir(), members: map[string]*member{}}
	for _, p := range processes {
		r.Add(p)
	}
	return r
}

// Add starts one more process.
func (r *Run) Add(p Process) {
	r.t.Helper()
	if r.members[p.Name] != nil {
		r.t.Fatalf("history: two processes are named %q", p.Name)
	}
	id := len(r.members) + 1
	path := filepath.Join(r.dir, fmt.Sprint(id))
	m := &member{peer: peer.Start(r.t, p.Driver, p.DSN), journal: journalReader{path: path}}
	r.members[p.Name] = m
	if err := loadTask.Start(m.peer, instructions{Process: p, ID: id, Journal: path, SQL: statementsFor(r.db)}); err != nil {
		r.t.Fatalf("history: starting %s: %v", p.Name, err)
	}
}

// Peer returns the named process, to be killed, frozen or asked for its statistics.
func (r *Run) Peer(name string) *peer.Peer { return r.members[name].peer }

// Report returns what has happened so far.
func (r *Run) Report() Report {
	r.t.Helper()
	report := Report{}
	for name, m := range r.members {
		if err := m.journal.catchUp(); err != nil {
			r.t.Fatalf("history: the journal of %s: %v", name, err)
		}
		report[name] = m.journal.summary
	}
	return report
}

// Await lets the load run until done is true. After a minute it checks the history and fails the test.
func (r *Run) Await(what string, done func(Report) bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(r.Report()); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Finish()
			r.t.Fatalf("history: timed out waiting until %s", what)
		}
	}
}

// ExpectSteadyCaching fails the test if a process has lost the log more than once, or for long, since a reading of
// [Now], unless a stall can explain that. Counts of hits alone would not show a cache that keeps dropping out and coming
// back. One short loss is allowed, because a stall of the Redis server alone cannot be measured from here.
func (r *Run) ExpectSteadyCaching(since time.Duration) {
	r.t.Helper()
	// A stall can take this long to have its effect, by way of the fence.
	earliest := since - time.Second
	const shortLoss = time.Second
	report := r.Report()
	stalled := len(Stalls(earliest, ShortStall)) > 0
	for _, s := range report {
		stalled = stalled || s.LastStall > earliest
	}
	for name, s := range report {
		first, _ := slices.BinarySearch(s.UnavailableTimes, since)
		lost := s.UnavailableTimes[first:]
		switch {
		case len(lost) == 0:
		case stalled || lost[len(lost)-1]-lost[0] < shortLoss:
			r.t.Logf("%s lost the log for a moment, or on a machine that stalled", name)
		default:
			r.t.Errorf("%s found the log unavailable from %v to %v after caching had begun, with no fault or stall",
				name, lost[0]-since, lost[len(lost)-1]-since)
		}
	}
}

// Finish lets the operations in flight end, closes the processes, and fails the test unless the
// history is linearizable.
func (r *Run) Finish() Report {
	r.t.Helper()
	var closing sync.WaitGroup
	for _, m := range r.members {
		closing.Go(m.peer.Close)
	}
	closing.Wait()
	report := r.Report()
	r.t.Log(report)
	var ops []operation
	for _, m := range r.members {
		ops = append(ops, m.journal.ops...)
	}
	if err := check(ops); err != nil {
		r.t.Error(err)
	}
	return report
}

// FinishWithoutFailures is [Run.Finish] for a run in which no operation may have failed.
func (r *Run) FinishWithoutFailures() Report {
	r.t.Helper()
	report := r.Finish()
	for name, s := range report {
		if len(s.Failures) > 0 {
			r.t.Errorf("%s: %d operations failed, first with: %s", name, len(s.Failures), s.Failures[0].Err)
		}
	}
	return report
}
