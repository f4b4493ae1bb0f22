package faults

import (
	dbsql "database/sql"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

const readItem = "SELECT v FROM item WHERE id = 1"

// A script reads and writes one value step by step. Its history is checked when the test ends.
type script struct {
	t        *testing.T
	db       *testenv.Database
	plain    *dbsql.DB
	observer peer.Client
	// query reads the value.
	query string
	last  int

	mu  sync.Mutex
	ops []porcupine.Operation
}

// A step reads or writes a value. No value is written twice.
type step struct {
	write bool
	value int
}

var register = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(before, input, _ any) (bool, any) {
		s := input.(step)
		return s.write || s.value == before, s.value
	},
}

func newScript(t *testing.T, d *testenv.Database) *script {
	d.Exec(t, "CREATE TABLE item (id INT PRIMARY KEY, v INT NOT NULL)", "INSERT INTO item VALUES (1, 0)")
	plain := d.Open(t)
	s := &script{t: t, db: d, plain: plain, observer: peer.NewSession(plain), query: readItem}
	t.Cleanup(func() {
		if !porcupine.CheckOperations(register, s.ops) {
			t.Errorf("the history is not linearizable: %+v", s.ops[max(0, len(s.ops)-8):])
		}
	})
	return s
}

// start starts a process, and has it connect.
func (s *script) start(redisURL string, params ...string) *peer.Peer {
	p := peer.Start(s.t, s.db.Cached, dsn(s.db, redisURL, params...))
	s.must(p.Query("SELECT 1 FROM item WHERE id = 0 FOR UPDATE"))
	return p
}

func (s *script) must(r peer.Result) peer.Result {
	s.t.Helper()
	if r.Err != "" {
		s.t.Fatal(r.Err)
	}
	return r
}

func (s *script) record(what step, call time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ops = append(s.ops, porcupine.Operation{Input: what, Call: int64(call), Return: int64(history.Now())})
}

func (s *script) read(c peer.Client) int {
	s.t.Helper()
	call := history.Now()
	value, err := strconv.Atoi(s.must(c.Do(peer.Command{SQL: s.query})).Scalar())
	if err != nil {
		s.t.Fatal(err)
	}
	s.record(step{value: value}, call)
	return value
}

// hits reads once, and reports whether the cache answered.
func (s *script) hits(c peer.Client) bool {
	s.t.Helper()
	before := c.Stats().Hits
	s.read(c)
	return c.Stats().Hits > before
}

func (s *script) awaitHit(c peer.Client) {
	s.t.Helper()
	await(s.t, "a read hits", func() bool {
		s.read(c)
		return s.hits(c)
	})
}

// hitsAgain expects a hit within the given time.
func (s *script) hitsAgain(c peer.Client, within time.Duration) {
	s.t.Helper()
	from := history.Now()
	s.awaitHit(c)
	checkRecovery(s.t, from, history.Now(), within)
}

// recovers expects hits to come back within the given time, and then to go on for longer than one watch of the fence
// lasts. Nothing may be writing.
func (s *script) recovers(c peer.Client, within time.Duration) {
	s.t.Helper()
	// The poller may take a recent write for an outside one, or find its list lost. Either costs a miss.
	const span, pollerMisses = 1200 * time.Millisecond, 3
	s.hitsAgain(c, within)
	from, before := history.Now(), c.Stats()
	s.keepReading(c, span)
	after := c.Stats()
	lost := after.Misses + after.Bypasses - before.Misses - before.Bypasses
	unavailable := after.BypassReasons[string(bypass.LogUnavailable)] - before.BypassReasons[string(bypass.LogUnavailable)]
	// A stall of the Redis server alone is seen only by the cache, which counts it as a fault.
	stalled := len(history.Stalls(from-time.Second, history.ShortStall)) > 0 || after.Faults > before.Faults
	if !stalled && (lost > pollerMisses || unavailable > 0) {
		s.t.Errorf("after hits were back, %d reads did not hit, and %d of them found the log unavailable", lost, unavailable)
	}
}

// keepReading reads for a while, which gives a cache every chance to store what it must not.
func (s *script) keepReading(c peer.Client, span time.Duration) {
	s.t.Helper()
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(span / 30) {
		s.read(c)
	}
}

// next returns the statement of a new write, and a function that waits until the observer sees it. The write
// counts as in progress between the two calls.
func (s *script) next() (statement string, awaitVisible func()) {
	s.last++
	value, call := s.last, history.Now()
	return fmt.Sprintf("UPDATE item SET v = %d WHERE id = 1", value), func() {
		s.t.Helper()
		await(s.t, "the write is visible", func() bool { return s.read(s.observer) == value })
		s.record(step{true, value}, call)
	}
}

func (s *script) write(c peer.Client) {
	s.t.Helper()
	statement, awaitVisible := s.next()
	s.must(c.Do(peer.Command{Op: peer.Exec, SQL: statement}))
	awaitVisible()
}

// blocked has send start a write that waits in the database for a row lock. The result lets it commit.
func (s *script) blocked(send func(statement string)) (commit func()) {
	s.t.Helper()
	lock, err := s.plain.BeginTx(s.t.Context(), nil)
	if err == nil {
		_, err = lock.Exec("UPDATE item SET v = v WHERE id = 1")
	}
	if err != nil {
		s.t.Fatal(err)
	}
	statement, awaitVisible := s.next()
	go send(statement)

	waiting := "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info = ?"
	if s.db.Family == sql.PostgreSQL {
		waiting = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query = $1"
	}
	await(s.t, "the write is blocked", func() bool {
		return s.must(s.observer.Do(peer.Command{SQL: waiting, Args: []any{statement}})).Scalar() == "1"
	})
	return func() {
		s.t.Helper()
		if err := lock.Rollback(); err != nil {
			s.t.Fatal(err)
		}
		awaitVisible()
	}
}

// blockedIn is blocked for a write by a process. The write's result arrives on done.
func (s *script) blockedIn(p *peer.Peer) (commit func(), done <-chan peer.Result) {
	s.t.Helper()
	result := make(chan peer.Result, 1)
	return s.blocked(func(statement string) { result <- p.Exec(statement) }), result
}
