// Package faults shows that no failure of Redis, a process, the network or the database gives a stale row or
// an error of the cache's making, and that hits come back afterwards.
//
// Each scenario runs on real servers and processes beside an observer without a cache, and Porcupine checks
// what they all saw. Those under load meet a fault at a random point; scripted ones put it where one
// safeguard alone stands between it and a stale row.
package faults

import (
	"flag"
	"log"
	"net/url"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9/logging"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

const (
	// recovery is how soon after the end of a fault hits must be back.
	recovery = 5 * time.Second
	// openLife is how long a write whose outcome is unknown keeps its tables uncached.
	openLife = 30 * time.Second

	logKey = "cachedsql:log"
)

// places limits the scenarios that run at once. They mostly wait, so that is more than there are cores.
var places = make(chan struct{}, 6)

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "1000"); err != nil {
		log.Fatal(err)
	}
	logging.Disable()
	if err := mysql.SetLogger(&mysql.NopLogger{}); err != nil {
		log.Fatal(err)
	}
	history.MeasureStalls()
	peer.Main(m)
}

// checkRecovery checks that hits were back in time after a fault that ended at from. A stall of the machine is a fault
// too. After a long one the time starts again, and a short one suspends caching until the log has answered promptly.
func checkRecovery(t *testing.T, from, back, limit time.Duration) {
	t.Helper()
	const suspension = 500 * time.Millisecond
	deadline := from + limit
	for _, stall := range history.Stalls(from, history.ShortStall) {
		switch {
		case stall.End-stall.Length > back:
		case stall.Length >= history.LongStall:
			deadline = max(deadline, stall.End+limit)
		default:
			deadline += stall.Length + suspension
		}
	}
	t.Logf("hits were back after %v, of %v allowed", (back - from).Round(time.Millisecond), (deadline - from).Round(time.Millisecond))
	if back > deadline {
		t.Error("hits came back too late")
	}
}

// parallel runs a scenario beside the others, once a place is free. Those that sit out an open's life call t.Parallel
// instead, so as not to hold up the rest.
func parallel(t *testing.T) {
	t.Parallel()
	places <- struct{}{}
	t.Cleanup(func() { <-places })
}

// onBoth runs a scenario on MariaDB and on PostgreSQL, whose locks differ.
func onBoth(t *testing.T, play func(*testing.T, *testenv.Database)) {
	t.Parallel()
	for name, database := range map[string]func(testing.TB) *testenv.Database{"mariadb": mariaDB, "postgres": postgres} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			play(t, database(t))
		})
	}
}

func mariaDB(t testing.TB) *testenv.Database  { return testenv.MariaDB(t).NewDatabase(t) }
func postgres(t testing.TB) *testenv.Database { return testenv.PostgreSQL(t).NewDatabase(t) }

// standalone starts one private Redis server.
func standalone(t testing.TB) (node *testenv.RedisNode, redisURL string) {
	d := testenv.StartDeployment(t, testenv.RedisLayout{})
	return d.Primaries[0], d.URL()
}

// proxied replaces a way to a Redis server that can fail for some processes only.
func proxied(t testing.TB, node *testenv.RedisNode) (proxy *testenv.Proxy, redisURL string) {
	proxy = testenv.NewProxy(t, node.Addr)
	return proxy, "redis://" + proxy.Addr
}

// dsn replaces the DSN that uses a Redis URL, or none if that is empty.
func dsn(d *testenv.Database, redisURL string, params ...string) string {
	if redisURL != "" {
		params = append(params, "cache_redis="+url.QueryEscape(redisURL))
	}
	return d.With(params...)
}

// await bounds every wait for something that must happen.
var await = testenv.Within(time.Minute)

// opens counts the open writes in a server's log, and those of them that are standing opens.
func opens(t testing.TB, node *testenv.RedisNode) (all, standing int) {
	const standingFlag = 16 + 19 // past the position, the time and the rest of the record's header
	fields, err := node.Admin.HGetAll(t.Context(), logKey).Result()
	if err != nil {
		t.Fatal(err)
	}
	for name, record := range fields {
		if name[0] == 'o' {
			all++
			standing += int(record[standingFlag] & 1)
		}
	}
	return all, standing
}

func awaitStanding(t testing.TB, node *testenv.RedisNode) {
	t.Helper()
	await(t, "the log has a standing open", func() bool { _, standing := opens(t, node); return standing > 0 })
}
