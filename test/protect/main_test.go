// Package protect tests what keeps load off the database: coalescing, reloads, stale reads, fragments and stores.
package protect

import (
	"context"
	"crypto/rand"
	"database/sql"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

var full = flag.Bool("full", false, "run the load tests at full length, and check their timings too")

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	peer.Main(m)
}

const (
	items     = 300
	slowQuery = 200 * time.Millisecond
)

// A site is a database with the table item, whose row n starts with the value 10n, and what its processes share.
type site struct {
	*testing.T
	direct  *testenv.Database
	savings *testenv.Savings
	// gate and redisURL are unset for SQLite.
	gate             *gate
	redisURL, prefix string
}

func newSite(t *testing.T, server *testenv.Server) *site {
	s := &site{T: t, direct: server.NewDatabase(t), prefix: rand.Text(), savings: testenv.NewSavings(t)}
	s.savings.Faults = func() uint64 { return 0 }
	rows := make([]string, items)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, %d)", i+1, 10*(i+1))
	}
	s.direct.Exec(t, "CREATE TABLE item (id integer PRIMARY KEY, v integer)", "INSERT INTO item VALUES "+strings.Join(rows, ","))
	if s.direct.Addr != "" {
		s.gate = newGate(t, s.direct.Addr)
		s.redisURL = testenv.Redis(t).URL
	}
	return s
}

func onPostgreSQL(t *testing.T) *site {
	t.Parallel()
	return newSite(t, testenv.PostgreSQL(t))
}

func onSQLite(t *testing.T) *site { return newSite(t, testenv.SQLite(t)) }

// dsn has the drivers send each query's text, in one round trip, for the gate to see. Polling is off because it
// would take the site's own first rows for a write.
func (s *site) dsn() string {
	if s.gate == nil {
		return s.direct.DSN
	}
	params := []string{"interpolateParams=true", "cache_prefix=" + s.prefix, "cache_no_polling=true"}
	if s.direct.Cached == "cachedpgx" {
		params[0] = "default_query_exec_mode=simple_protocol"
	}
	if s.redisURL != "" {
		params = append(params, "cache_redis="+s.redisURL)
	}
	return s.direct.At(s.gate.addr).With(params...)
}

// An app is a handle. With Redis, it shares nothing in memory with any other, as if it had its own process.
type app struct {
	*site
	*cachedsql.Cache
	db *sql.DB
}

// open returns a handle that has had a hit on the last item.
func (s *site) open(opts cachedsql.Options) *app {
	s.Helper()
	a := &app{site: s}
	a.db, a.Cache = cachetest.Open(s, s.direct.Cached, s.dsn(), opts)
	s.countFaults(a.Stats)
	s.until("the handle caches", func() bool { return isHit(a.read(cachedsql.WithTTL(s.Context(), time.Minute), warmUp, 10*items)) })
	return a
}

// start is open for an operating-system process.
func (s *site) start() *peer.Peer {
	p := peer.Start(s.T, s.direct.Cached, s.dsn())
	s.caching(p)
	return p
}

func (s *site) caching(peers ...*peer.Peer) {
	for _, p := range peers {
		before := p.Stats().Hits
		s.until("the process caches", func() bool { return p.Query(warmUp).Err == "" && p.Stats().Hits > before })
	}
}

var warmUp = fmt.Sprint("SELECT v AS warm FROM item WHERE id = ", items)

// item is the query of one value. It has the comment that the gate looks for.
func item(id int) string { return fmt.Sprint("SELECT ", gateMark, " v FROM item WHERE id = ", id) }

func (a *app) value(ctx context.Context, query string) (v int, err error) {
	return v, a.db.QueryRowContext(ctx, query).Scan(&v)
}

// read checks a query's value, and says where it came from.
func (a *app) read(ctx context.Context, query string, want int) (outcome cachedsql.Outcome) {
	a.Helper()
	got, err := a.value(cachedsql.WithObserver(ctx, func(e cachedsql.Event) { outcome = e.Outcome }), query)
	if err != nil || got != want {
		a.Errorf("%s gave %d, %v (%v), want %d", query, got, err, outcome, want)
	}
	return outcome
}

// cache reads until the answer comes from memory.
func (a *app) cache(ctx context.Context, query string, want int) {
	a.Helper()
	a.until("the query is a hit", func() bool { return a.read(ctx, query, want) == cachedsql.MemoryHit })
}

func (a *app) update(id, v int) {
	a.Helper()
	if _, err := a.db.Exec(fmt.Sprintf("UPDATE item SET v = %d WHERE id = %d", v, id)); err != nil {
		a.Error(err)
	}
}

func isHit(o cachedsql.Outcome) bool { return o == cachedsql.MemoryHit || o == cachedsql.SharedHit }

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) until(what string, holds func() bool) {
	s.Helper()
	testenv.Within(30*time.Second)(s, what, holds)
}

// measure checks how much the cache saves, as [testenv.Savings.Check] does. Each round gets an item of its own.
func (s *site) measure(passes int, round func(id int) (shortfall string)) {
	s.Helper()
	s.savings.Check(passes, round)
}

// countFaults adds a handle's or a process's faults to the evidence that Redis was late. It must last as long as the test.
func (s *site) countFaults(stats func() cachedsql.Stats) {
	others := s.savings.Faults
	s.savings.Faults = func() uint64 { return others() + stats().Faults }
}

// unless describes a shortfall, or returns nothing if there is none.
func unless(good bool, format string, args ...any) string {
	if good {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// crowd starts n calls, and returns a function that waits for them.
func crowd(n int, call func(i int)) (wait func()) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { call(i) })
	}
	return wg.Wait
}
